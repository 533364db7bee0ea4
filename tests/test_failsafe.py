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
        patch.setattr(live.enhancer._picture.corrector.runner, "run", lambda image: {"grid": image * np.nan})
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


NOISY_FRAMES = """
import threading, numpy as np
from numba.core import event
from p2uie_edge import Enhancer
from p2uie_edge.controls import Controls
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.frames import Yuv

class Watcher(event.Listener):
    def on_start(self, _): threads.add(threading.current_thread().name)
    def on_end(self, _): pass

def play():
    for size, dtype, bits in ((360, 640), np.uint8, 8), ((720, 1280), np.uint16, 10):
        for _ in range(6):
            pixels = np.random.randint(2**bits // 4, 2**bits // 3, (3, *size), dtype)
            live([Yuv(tuple(pixels), size[1], (0.3, 0.1), bits, True) if VIDEO else np.dstack(pixels)], None)
            assert not live.problem
        assert live.enhancer._picture._denoisers[0]._averages

threads = set()
event.register("numba:compiler_lock", Watcher())  # it is taken to compile a kernel, and to load one from the cache
with FailsafeEnhancer(lambda: Enhancer(denoise=0), video=VIDEO) as live:
    live.load_finished.wait()
    live.controls = Controls(desnow=True, saturation=1.2)
    while not live.usable_controls().desnow:
        play()
    play()
assert threads == {"p2uie-load"}, threads
"""


@pytest.mark.parametrize("video", [False, True])
def test_no_live_frame_waits_for_a_kernel_whatever_is_turned_on(video):
    subprocess.run([sys.executable, "-c", f"VIDEO = {video}{NOISY_FRAMES}"], check=True)
