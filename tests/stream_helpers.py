"""Cameras and viewers for the tests of live streams."""

import functools
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from helpers import ROOT, isolated, tool

from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import as_bgr

IN, OUT = "rtp://127.0.0.1:5600", "rtp://127.0.0.1:5610"


def private(test):
    @functools.wraps(test)
    def outer(**arguments):
        if os.environ.get("P2UIE_PRIVATE"):
            return test(**arguments)
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        command = isolated([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", name])
        result = subprocess.run(
            command, cwd=ROOT, env=os.environ | {"P2UIE_PRIVATE": "1"}, capture_output=True, text=True
        )
        assert "1 passed" in result.stdout, result.stdout + result.stderr

    return outer


@contextmanager
def running(*command):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def camera(address=IN):
    """As a BlueROV2 sends: RTP H.264, payload 96, a key frame twice a second."""
    tool("ffmpeg", "-version")
    coding = (
        "-vf scale=320:180 -c:v libx264 -preset ultrafast -tune zerolatency -g 15 -payload_type 96 -rtpflags skip_rtcp"
    )
    return running(
        "ffmpeg", "-v", "error", "-re", "-stream_loop", -1, "-i", DEMO_CLIP, *coding.split(), "-f", "rtp", address
    )


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def watching(address):
    source, seen = Source(address), []
    thread = threading.Thread(target=lambda: [seen.append(as_bgr(timed.frame)) for timed in source.frames()])
    thread.start()
    try:
        yield seen
    finally:
        source.stopped.set()
        thread.join()


def is_enhanced(frame):
    return frame[..., 2].mean() > 0.7 * frame[..., 1].mean()  # raw frames are under 0.6
