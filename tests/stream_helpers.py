"""Cameras and viewers for the tests of live streams."""

import functools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from helpers import ROOT, ffmpeg, isolated, need, tool

from p2uie_edge import Enhancer
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import as_bgr
from p2uie_edge.pipelines.live import LiveSession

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


def gstreamer(pipeline):
    need(shutil.which("gst-launch-1.0"), "GStreamer is not installed")
    registry = ROOT / ".gstreamer_cache/registry.bin"  # each test has a cache of its own, and would rebuild it
    return ["env", f"GST_REGISTRY={registry}", "gst-launch-1.0", "-q", *pipeline.split()]


class Coding(NamedTuple):
    encoder: str  # FFmpeg's options
    payloader: str  # GStreamer's elements, as BlueOS has them


CODINGS = {
    "h264": Coding("libx264 -preset ultrafast -tune zerolatency -g 15", "h264parse ! rtph264pay config-interval=10"),
    "hevc": Coding(
        "libx265 -preset ultrafast -x265-params log-level=none:keyint=15:bframes=0",
        "h265parse ! rtph265pay config-interval=10",
    ),
    "mjpeg": Coding("mjpeg -huffman default -pix_fmt yuvj420p -q:v 4", "rtpjpegpay"),
}


def footage(folder, codec, frames=45, options=""):
    """What a camera would send, in a file."""
    path = folder / f"{codec}.mov"
    coding = f"-vf scale=320:176 -r 30 -c:v {CODINGS[codec].encoder} {options}"
    ffmpeg("-stream_loop", -1, "-i", DEMO_CLIP, "-frames:v", frames, *coding.split(), path)
    return path


def payloaded(path, options=""):
    return f"filesrc location={path} ! qtdemux ! {CODINGS[path.stem].payloader} pt=96 {options}"


def send(path, port=5600):
    """All of `footage`, at its own pace."""
    subprocess.run(gstreamer(f"{payloaded(path)} ! udpsink host=127.0.0.1 port={port}"), check=True)


def checksums(path):
    """Of each frame, as FFmpeg's own program decodes it."""
    lines = ffmpeg("-i", path, "-fps_mode", "passthrough", "-f", "framemd5", "-").decode().splitlines()
    return [line.split()[-1] for line in lines if not line.startswith("#")]


def is_bound(port):
    return f":{port:04X} " in Path("/proc/net/udp").read_text()


@contextmanager
def session(address, *outputs):
    """A running LiveSession, with its model loaded."""
    with FailsafeEnhancer(Enhancer, video=True) as failsafe:
        failsafe.load_finished.wait()
        with closing(LiveSession(Source(address), failsafe, outputs)) as live:
            live.start()
            until(lambda: not live.source.listens_on or is_bound(live.source.listens_on[1]))
            yield live


@contextmanager
def rtsp_server(folder):
    """MediaMTX on 127.0.0.1:8554. Anyone may read; publishing needs pilot:secret."""
    tool("mediamtx", "--version")
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": "127.0.0.1:8554",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "read"}]},
            {"user": "pilot", "pass": "secret", "permissions": [{"action": "publish"}]},
        ],
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with running("mediamtx", folder / "mediamtx.yml") as server:
        assert any("listener opened" in line for line in server.stdout)
        yield
