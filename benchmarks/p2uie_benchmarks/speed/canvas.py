"""Latency from a camera to the canvas of `p2uie view`, in a real browser on this machine."""

from __future__ import annotations

import logging
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from p2uie_benchmarks.speed import latency
from p2uie_benchmarks.speed.latency import BITS, BLOCK
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.timing import CAMERA_HZ
from p2uie_benchmarks.speed.workload import Subject, Workload
from p2uie_edge import P2uieError
from p2uie_edge.io.streams.outputs import Relay
from p2uie_edge.io.video.pixels import planar, planes_of
from p2uie_edge.io.video.reader import Timed, VideoReader

START_UP = 30  # seconds for the page to be served
# After each drawing, this reads the frame's number back from the canvas itself.
_READ_NUMBERS = f"""
window.drawn = [];
const draw = CanvasRenderingContext2D.prototype.drawImage;
CanvasRenderingContext2D.prototype.drawImage = function (...values) {{
  draw.apply(this, values);
  const {{ data }} = this.getImageData(0, {BLOCK // 2}, {BITS * BLOCK}, 1);
  let number = 0;
  for (let bit = 0; bit < {BITS}; bit++) number |= (data[4 * (bit * {BLOCK} + {BLOCK // 2}) + 1] > 125) << bit;
  drawn.push([number, performance.now() / 1000]);
}};
"""
log = logging.getLogger(__name__)


def view(workload: Workload) -> Iterator[Row]:
    for size in workload.sizes:
        frames = _camera_frames(workload, size)
        rows = [_watched("view", subject, frames, workload, []) for subject in workload.subjects]
        if latency.has_gstreamer():
            yield from against(latency.time_relay("GStreamer relay", frames, workload, latency.gstreamer_command), rows)
        else:
            log.warning("The baseline is left out; `p2uie bench --interface stream` says what it needs.")
            yield from rows


def station(workload: Workload) -> Iterator[Row]:
    """The same with a relay and both recordings. It ends with a kill, and counts the frames that each file gives."""
    files = {"recorded_frames": workload.scratch / "enhanced.mp4", "raw_frames": workload.scratch / "raw.mkv"}
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        relay = f"rtp://127.0.0.1:{receiver.getsockname()[1]}"
        outputs = ["-o", relay, "-o", str(files["recorded_frames"]), "--raw", str(files["raw_frames"])]
        for size in workload.sizes:
            for subject in workload.subjects:
                result = _watched("station", subject, _camera_frames(workload, size), workload, outputs)
                yield result | {name: _count_and_remove(path) for name, path in files.items()}


def _camera_frames(workload: Workload, size: tuple[int, int]) -> list[av.VideoFrame]:
    return [planar(av.VideoFrame.from_ndarray(frame, "bgr24")) for frame in workload.frames(size)]


def _count_and_remove(path: Path) -> int:
    with closing(VideoReader(path)) as reader:
        count = sum(1 for _ in reader.frames())
    path.unlink()
    return count


@contextmanager
def _page(link: str, width: int, height: int) -> Iterator[Any]:
    from playwright.sync_api import Error, sync_playwright

    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        raise P2uieError("timing the page needs a browser: sudo apt install chromium")
    with sync_playwright() as playwright:
        # Its window is never shown, and it may look up no name.
        arguments = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.add_init_script(_READ_NUMBERS)
        for _ in range(10 * START_UP):
            with suppress(Error):
                page.goto(link)
                break
            time.sleep(0.1)
        else:
            raise P2uieError("p2uie view served no page")
        # The note says that the model is loading, whether or not there is a camera yet.
        page.wait_for_selector("#source:not(:empty)", state="attached")
        page.wait_for_selector("#note", state="hidden", timeout=0)
        yield page


def _clock_offset(page: Any) -> float:
    """From the page's clock to ours. A late answer makes it too large, so the least is taken."""
    return min(-page.evaluate("performance.now() / 1000") + time.perf_counter() for _ in range(20))


def _watched(interface: str, subject: Subject, frames: list[av.VideoFrame], workload: Workload, more: list[str]) -> Row:
    source, size, arrived = latency.free_address(), (frames[0].width, frames[0].height), dict[int, float]()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "p2uie_edge", "view", source, "--port", str(port), "--no-browser"]

    def send(index: int) -> None:
        frame = frames[index % len(frames)]
        frame.make_writable()
        for bit in range(BITS):
            planes_of(frame)[0][:BLOCK, bit * BLOCK : (bit + 1) * BLOCK] = 235 if index >> bit & 1 else 16
        camera.write(Timed(frame, Fraction(index, CAMERA_HZ), Fraction(1, CAMERA_HZ)))

    with (
        ThreadPoolExecutor(1) as pool,
        latency.child_process(*command, *subject.options(), *more) as pid,
        _page(f"http://127.0.0.1:{port}/", *size) as page,
        closing(Relay(source)) as camera,
    ):
        offset = _clock_offset(page)
        measuring = pool.submit(latency.measure_latency, send, arrived, workload.seconds or 10, pid)
        while not measuring.done():
            for number, drawn in page.evaluate("drawn.splice(0)"):
                arrived.setdefault(number, drawn + offset)
            time.sleep(0.2)
        latencies, figures = measuring.result()
        if problem := page.text_content("#note") or page.text_content("#problems"):
            raise P2uieError(f"the page says: {problem}")
    return row(interface, subject.model, size, latencies, **figures) | subject.labels()
