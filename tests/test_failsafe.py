import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import difference, dive

from p2uie_edge import Enhancer
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.threads import Mailbox

ENDS_WHILE_COMPILING = """
import atexit, sys, threading
from numba.core import event
from p2uie_edge import Enhancer
from p2uie_edge.failsafe import FailsafeEnhancer

class Watcher(event.Listener):
    def on_start(self, _): compiling.set()
    def on_end(self, _): pass

compiling = threading.Event()
event.register("numba:compile", Watcher())
with FailsafeEnhancer(Enhancer):
    compiling.wait()
    atexit.register(print, "Python shut down under the compiler")
    print("last words", end="")
    {}
"""


def test_the_newest_frame_wins():
    mailbox = Mailbox()
    for frame in range(5):
        mailbox.put(frame)
    assert (mailbox.get(), mailbox.dropped) == (4, 4)


def test_frames_pass_through_while_loading_and_after_a_failure(monkeypatch):
    go, frames = threading.Event(), [dive()]
    live = FailsafeEnhancer(lambda: go.wait() and Enhancer())
    assert (live(frames, 0) is frames, live.problem) == (True, "the model is loading")
    go.set()
    live.load_finished.wait()
    assert difference(live(frames, 1), frames).mean() > 10
    monkeypatch.setattr("p2uie_edge.failsafe.RETRY", 0)
    with monkeypatch.context() as patch:
        patch.setattr(live.enhancer._corrector.runner, "run", lambda image: {"grid": image * np.nan})
        assert live(frames, 2) is frames
        assert "not finite" in live.problem
    assert live(frames, 3) is not frames
    assert not live.problem


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("sys.exit('no frame arrived')", 1)])
def test_a_program_can_end_while_the_kernels_compile(tmp_path, ending, status):
    command = [sys.executable, "-c", ENDS_WHILE_COMPILING.format(ending)]
    result = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": tmp_path}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "last words")
    assert result.stderr == ("no frame arrived\n" if status else "")
