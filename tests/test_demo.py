import os
import pty
import subprocess

import numpy as np
import pytest
from helpers import P2UIE, difference, p2uie, read_frames

from p2uie_edge.pipelines.demo import CAPTION_HEIGHT, LAMP_LIT_CLIP


def test_demo_shows_a_bar_on_a_terminal_and_never_replaces_a_file(tmp_path):
    (tmp_path / "p2uie-demo.mp4").write_text("mine")
    ours, theirs = pty.openpty()
    child = subprocess.Popen(
        [*P2UIE, "demo"], cwd=tmp_path, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError):  # how a terminal says that its program has gone
        while True:
            screen += os.read(ours, 4096)
    assert child.wait() == 0
    assert all(text in screen.decode() for text in ("/90", "synthetic", str(tmp_path / "p2uie-demo-2.mp4")))
    assert (tmp_path / "p2uie-demo.mp4").read_text() == "mine"
    frames = read_frames(tmp_path / "p2uie-demo-2.mp4")
    assert len(frames) == 90
    raw, viewing, tracking = np.hsplit(frames[-1][CAPTION_HEIGHT:], 3)
    assert difference(raw, read_frames(LAMP_LIT_CLIP)[-1]).mean() < 4
    assert np.ptp(viewing.mean(axis=(0, 1))) < np.ptp(raw.mean(axis=(0, 1))) / 2  # the water's cast has gone
    assert np.ptp(tracking, axis=2).mean() < 2 < np.ptp(viewing, axis=2).mean()


@pytest.mark.parametrize(("name", "problem"), [("mine.mp4", "exists already"), ("mine.jpg", "a video is written as")])
def test_demo_refuses_an_output_that_is_taken(tmp_path, name, problem):
    (tmp_path / name).write_text("mine")
    assert problem in p2uie("demo", "-o", name, code=1, cwd=tmp_path).stderr
    assert (tmp_path / name).read_text() == "mine"
