"""Claiming an output's name, and publishing files and folders whole."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from p2uie_edge import P2uieError
from p2uie_edge.atomic import exclusive

HOLD = """
import pathlib, sys
from p2uie_edge.atomic import exclusive
with exclusive(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("name", ["a.mkv", "é" * 125 + ".mkv"], ids=["short", "254 bytes"])
def test_a_claim_holds_under_every_spelling_until_a_kill(tmp_path, name):
    (tmp_path / "folder").symlink_to("out")
    (tmp_path / "link.mkv").symlink_to(f"out/{name}")
    command = [sys.executable, "-c", HOLD, tmp_path / "out" / name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for spelling in f"out/{name}", f"new/../out/{name}", f"folder/{name}", "link.mkv":
            with pytest.raises(P2uieError, match=f"{name}: another run"), exclusive(tmp_path / spelling):
                pass
        with exclusive(tmp_path / "out" / name.replace(".mkv", ".mp4")):
            holder.kill()
    with exclusive(tmp_path / "link.mkv") as path:
        assert path == tmp_path / "out" / name
    assert not list((tmp_path / "out").iterdir())
    assert not (tmp_path / "new").exists()


def test_those_who_wait_take_turns(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count(_):
        with exclusive(counter, wait=True):
            value = int(counter.read_text())
            time.sleep(0.001)
            counter.write_text(str(value + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(100)))
    assert counter.read_text() == "100"
    assert list(tmp_path.iterdir()) == [counter]
