"""Delay through the RTP relay, beside GStreamer's. Both stay on this machine's loopback."""

from __future__ import annotations

import logging
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from functools import partial

import av
import numpy as np

from p2uie_benchmarks.speed.latency import Link, Send, child_process, feed_in_turns
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.timing import CAMERA_HZ, camera_clock
from p2uie_benchmarks.speed.workload import FULL_HD, Subject, Workload
from p2uie_edge import P2uieError
from p2uie_edge.io.addresses import endpoint
from p2uie_edge.io.streams.outputs import Relay
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import as_yuv
from p2uie_edge.io.video.reader import Timed

BITS, BLOCK = 16, 16  # a frame's number, in black and white blocks that survive coding and enhancing
DROPS = 0.5, 3  # seconds of silence: too short for the source to reconnect, and long enough
BASELINE = "GStreamer relay"
# It only decodes and encodes, with the relay's own settings, and with no queue, jitter buffer or clock to wait for.
GSTREAMER = """
    udpsrc address=127.0.0.1 port={} buffer-size=4194304 caps=application/x-rtp,encoding-name=H264,payload=96
    ! rtph264depay ! avdec_h264 thread-type=slice
    ! x264enc tune=zerolatency speed-preset=ultrafast bitrate=6000 vbv-buf-capacity=250 key-int-max=30
    ! rtph264pay config-interval=-1 mtu=1200 ! udpsink host=127.0.0.1 port={} sync=false
"""
Command = Callable[[str, str], list[str]]  # from the address to listen on, and the one to send to
log = logging.getLogger(__name__)


def free_address() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"rtp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def numbering_camera(address: str, frames: list[av.VideoFrame]) -> Iterator[Send]:
    """It starts with a key frame, and draws each frame's number in the top left corner."""

    def send(number: int) -> None:
        frame = frames[number % len(frames)]
        frame.make_writable()
        as_yuv(frame).planes[0][:BLOCK, : BITS * BLOCK] = np.repeat(16 + 219 * (number >> np.arange(BITS) & 1), BLOCK)
        relay.write(Timed(frame, Fraction(number, CAMERA_HZ), Fraction(1, CAMERA_HZ)))

    with closing(Relay(address)) as relay:
        yield send


@contextmanager
def relay_link(command: Command, frames: list[av.VideoFrame]) -> Iterator[Link]:
    input_address, output_address, arrived = free_address(), free_address(), dict[int, float]()
    viewer = Source(output_address)

    def watch() -> None:
        for timed in viewer.frames():
            bits = as_yuv(timed.frame).planes[0][BLOCK // 2, BLOCK // 2 : BITS * BLOCK : BLOCK] > 125
            arrived.setdefault(int(bits @ 2 ** np.arange(BITS)), time.perf_counter())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with child_process(*command(input_address, output_address)) as pid:
            yield Link(pid, partial(numbering_camera, input_address, frames), arrived)
    finally:
        viewer.stopped.set()
        watcher.join()


def baseline_commands() -> dict[str, Command]:
    """GStreamer's relay, if it is installed."""
    elements = "rtph264depay", "avdec_h264", "x264enc"
    if shutil.which("gst-inspect-1.0") and not any(
        subprocess.run(["gst-inspect-1.0", "--exists", element]).returncode for element in elements
    ):
        return {BASELINE: _gstreamer}
    log.warning("The baseline is left out. It needs: sudo apt install gstreamer1.0-{tools,libav,plugins-{good,ugly}}")
    return {}


def _gstreamer(source: str, output: str) -> list[str]:
    return ["gst-launch-1.0", "-q", *GSTREAMER.format(endpoint(source)[1], endpoint(output)[1]).split()]


def _enhancing(subject: Subject, source: str, output: str) -> list[str]:
    return [sys.executable, "-m", "p2uie_edge", "enhance", source, "-o", output, *subject.options()]


def _recovery_time(link: Link, pause: float) -> float:
    """Seconds from a restarted camera's first frame to a picture at the viewer."""
    time.sleep(pause)
    link.arrived.clear()
    with link.camera() as send:
        start = time.perf_counter()
        for number, _ in camera_clock(10 * CAMERA_HZ):
            send(number)
            if link.arrived:
                return min(link.arrived.copy().values()) - start
    raise P2uieError("the picture did not come back after a drop")


def stream(workload: Workload) -> Iterator[Row]:
    baselines = baseline_commands()
    contenders: list[tuple[str, Command, Row]] = [(name, command, {}) for name, command in baselines.items()]
    contenders += [(subject.model, partial(_enhancing, subject), subject.labels()) for subject in workload.subjects]
    for size in workload.sizes or [FULL_HD]:
        frames, rows = workload.video_frames(size), []
        with ExitStack() as running:
            links = [running.enter_context(relay_link(command, frames)) for _, command, _ in contenders]
            feed_in_turns(links, workload.seconds or 5)
            for (name, _, labels), link in zip(contenders, links, strict=True):
                delays, columns = link.results()
                columns["back_after_drop_ms"] = round(1e3 * max(_recovery_time(link, pause) for pause in DROPS))
                rows.append(row("stream", name, size, delays, **columns, **labels))
        yield from against(rows[0], rows[1:]) if baselines else rows
