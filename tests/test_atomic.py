"""Claiming an output's name, and publishing files and folders whole."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from p2uie_edge import P2uieError
from p2uie_edge.atomic import atomic, exclusive

HOLD = """
import pathlib, sys
from p2uie_edge.atomic import atomic, exclusive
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
        for spelling in f"out/{name}", f"new/../out/{name}", f"folder/{name}", "link.mkv", f"out/{name.upper()}":
            with pytest.raises(P2uieError, match=f"(?i){name}: another run"), exclusive(tmp_path / spelling):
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


def fill(folder, text, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("spelling", ["model", "link"])
def test_replacing_a_folder_keeps_what_it_did_not_write(tmp_path, spelling):
    fill(tmp_path / "model", "old", "weights", "unet/weights", "stale", "notes.json", "unet/notes", "photos/a.jpg")
    (tmp_path / "link").symlink_to("model")
    with atomic(tmp_path / spelling, lambda folder: [folder / "stale"]) as partial:
        fill(partial, "new", "weights", "unet/weights")
    kept = dict.fromkeys(["notes.json", "unet/notes", "photos/a.jpg"], "old")
    assert contents(tmp_path / "model") == kept | {"weights": "new", "unet/weights": "new"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "model"]


@pytest.mark.parametrize("renames_done", [1, 2])
def test_a_kill_while_a_folder_is_replaced_loses_nothing(tmp_path, renames_done):
    fill(tmp_path / ".model.replaced", "old", "weights", "notes")
    fill(tmp_path / ("model" if renames_done == 2 else ".model.partial"), "new", "weights")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "model"):
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"model/notes": "old", "model/weights": "new" if renames_done == 2 else "old"}


def test_a_second_writer_leaves_the_first_one_alone(tmp_path):
    with atomic(tmp_path / "a.mp4") as partial:
        partial.write_text("first")
        with pytest.raises(P2uieError, match="another run"), atomic(tmp_path / "a.mp4"):
            pass
    assert contents(tmp_path) == {"a.mp4": "first"}


def test_a_claimed_name_is_written_by_its_holder_alone(tmp_path):
    def write(text):
        with atomic(tmp_path / "a") as partial:
            partial.write_text(text)

    with exclusive(tmp_path / "a"), ThreadPoolExecutor(1) as pool:
        write("mine")
        assert isinstance(pool.submit(write, "theirs").exception(), P2uieError)
    assert contents(tmp_path) == {"a": "mine"}


# No Windows is at hand. This has its locking call, its refusal to remove an open file, and no fcntl.
AS_ON_WINDOWS = """
import fcntl, os, pathlib, sys, types
import p2uie_edge.atomic

def locking(descriptor, mode, length, flock=fcntl.flock, flags=fcntl.LOCK_EX | fcntl.LOCK_NB):
    try:
        flock(descriptor, flags)
    except BlockingIOError:
        raise PermissionError from None

def unlink(path, missing_ok=False, unlink=pathlib.Path.unlink):
    if any(link.resolve() == path for link in pathlib.Path("/proc/self/fd").iterdir()):
        raise PermissionError
    unlink(path, missing_ok)

sys.modules |= {"fcntl": None, "msvcrt": types.SimpleNamespace(locking=locking, LK_NBLCK=2)}
sys.platform, pathlib.Path.unlink = "win32", unlink
del sys.modules["p2uie_edge.atomic"]
from p2uie_edge.atomic import atomic

with atomic(pathlib.Path(sys.argv[1])) as partial:
    partial.write_text("first")
    try:
        with atomic(pathlib.Path(sys.argv[1])):
            pass
    except ValueError as error:
        print(error)
"""


def test_names_are_claimed_with_the_calls_that_windows_has(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", AS_ON_WINDOWS, tmp_path / "a.jpg"], text=True)
    assert "another run is writing it" in printed
    assert contents(tmp_path) == {"a.jpg": "first"}
