"""p2uie enhance, on a live source."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from p2uie_edge.cli.options import counted
from p2uie_edge.enhancer import Enhancer
from p2uie_edge.errors import P2uieError
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.streams import Sink, Source
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.pipelines.live import relay
from p2uie_edge.pipelines.video import enhanced


def parse_bitrate(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kKmM]?)(?:bps|bit/s)?\s*", text)
    rate = float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2].lower()] if match else 0
    if not 50e3 <= rate <= 500e6:
        raise P2uieError(f"a bitrate is from 50k to 500M, written like 4M or 800k, not {text!r}")
    return round(rate)


def run_live(
    address: str,
    output: str,
    make_enhancer: Callable[[], Enhancer],
    compare: bool,
    bitrate: str | None,
    duration: float | None,
    overwrite: bool,
) -> None:
    source = Source(address)
    if address.startswith("/") and not Path(address.partition("?")[0]).exists():
        raise P2uieError(f"{source.name}: no such camera")
    sink = Sink(output, parse_bitrate(bitrate) if bitrate else None, overwrite)
    with closing(sink), FailsafeEnhancer(make_enhancer, video=True) as failsafe:
        if not sink.relay:  # a pilot wants any picture now; a recording wants every frame enhanced
            failsafe.load_finished.wait()
            if failsafe.problem:
                raise SystemExit(1)

        def process(timed: Timed) -> Timed:
            return enhanced(timed, lambda frame, time: failsafe([frame], time)[0], compare)

        print(f"Enhancing {source.name} to {sink.name}. Ctrl-C stops.", flush=True)
        counts = relay(source, sink, process, duration)
        if not counts.written:
            raise P2uieError(f"{source.name}: no frame arrived ({source.problem})")
        print(f"Wrote {counted(counts.written, 'frame')} to {sink.name}; {counts.dropped} dropped to keep up.")
        if failsafe.problem and failsafe.load_finished.is_set():
            raise P2uieError(f"frames passed through unchanged, because {failsafe.problem}")
