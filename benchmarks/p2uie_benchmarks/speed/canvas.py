"""Latency from a camera to the canvas of `p2uie view`, in a real browser on this machine."""

from __future__ import annotations

import shutil
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from p2uie_benchmarks.speed.latency import Link, child_process, feed_in_turns
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.stream import (
    BITS,
    BLOCK,
    Command,
    baseline_commands,
    free_address,
    numbering_camera,
    relay_link,
)
from p2uie_benchmarks.speed.workload import HD, Subject, Workload
from p2uie_edge import P2uieError
from p2uie_edge.io.video.reader import VideoReader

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


def view(workload: Workload) -> Iterator[Row]:
    baselines = baseline_commands()
    for size in workload.sizes or [HD]:
        for subject in workload.subjects:
            rows = _watched("view", subject, size, workload, baselines)
            yield from against(rows[0], rows[1:]) if baselines else rows


def station(workload: Workload) -> Iterator[Row]:
    """The same with a relay and both recordings. It ends with a kill, and counts the frames that each file gives."""
    files = {"recorded_frames": workload.scratch / "enhanced.mp4", "raw_frames": workload.scratch / "raw.mkv"}
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        relay = f"rtp://127.0.0.1:{receiver.getsockname()[1]}"
        outputs = ["-o", relay, "-o", str(files["recorded_frames"]), "--raw", str(files["raw_frames"])]
        for size in workload.sizes or [HD]:
            for subject in workload.subjects:
                (result,) = _watched("station", subject, size, workload, {}, outputs)
                yield result | {name: _count_and_remove(path) for name, path in files.items()}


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


def _watched(
    interface: str,
    subject: Subject,
    size: tuple[int, int],
    workload: Workload,
    baselines: dict[str, Command],
    options: Sequence[str] = (),
) -> list[Row]:
    """The rows of the `baselines`, and then the page's."""
    source, frames, rows = free_address(), workload.video_frames(size), []
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "p2uie_edge", "view", source, "--port", str(port), "--no-browser"]
    with ThreadPoolExecutor(1) as pool, ExitStack() as running:
        pid = running.enter_context(child_process(*command, *subject.options(), *options))
        page = running.enter_context(_page(f"http://127.0.0.1:{port}/", *size))
        links = [running.enter_context(relay_link(baseline, frames)) for baseline in baselines.values()]
        links.append(ours := Link(pid, partial(numbering_camera, source, frames), {}))
        offset = _clock_offset(page)
        feeding = pool.submit(feed_in_turns, links, workload.seconds or 10)
        while not feeding.done():
            time.sleep(0.2)
            for number, drawn in page.evaluate("drawn.splice(0)"):
                ours.arrived.setdefault(number, drawn + offset)
        feeding.result()
        if problem := page.text_content("#note") or page.text_content("#problems"):
            raise P2uieError(f"the page says: {problem}")
        for name, link in zip([*baselines, subject.model], links, strict=True):
            delays, columns = link.results()
            rows.append(row(interface, name, size, delays, **columns))
    rows[-1] |= subject.labels()
    return rows
