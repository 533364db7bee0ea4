"""p2uie enhance, on a live source."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from p2uie_edge.atomic import real_path
from p2uie_edge.cli.options import counted
from p2uie_edge.enhancer import Enhancer
from p2uie_edge.errors import P2uieError
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.addresses import redact_url
from p2uie_edge.io.files import is_live
from p2uie_edge.io.streams.outputs import Output, RawRecording, Relay, open_output
from p2uie_edge.io.streams.source import Source
from p2uie_edge.pipelines.live import FrameSource, LiveSession


def parse_bitrate(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kKmM]?)(?:bps|bit/s)?\s*", text)
    rate = float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2].lower()] if match else 0
    if not 50e3 <= rate <= 500e6:
        raise P2uieError(f"a bitrate is from 50k to 500M, written like 4M or 800k, not {text!r}")
    return round(rate)


def open_source(address: str) -> Source:
    """A source whose failure at the start is more likely a mistake than a drop."""
    source = Source(address)
    if address.startswith("/") and not Path(address.partition("?")[0]).exists():
        raise P2uieError(f"{source.name}: no such camera")
    return source


def _check_distinct(addresses: Sequence[str]) -> None:
    places = [address if is_live(address) else real_path(Path(address)) for address in addresses]
    for address, place in zip(addresses, places, strict=True):
        if places.count(place) > 1:
            raise P2uieError(f"{redact_url(address)}: it is given as an output twice")


def _loops_back(source: Source, relay: Relay) -> bool:
    if source.listens_on not in [(host, relay.port) for host in ("", "0.0.0.0", relay.host)]:
        return False
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((relay.host, 0))  # which only an address of this machine allows
        return True
    return False


def open_outputs(
    source: FrameSource, addresses: Sequence[str], raw: str | None, bitrate: str | None, overwrite: bool
) -> list[Output]:
    """From the options -o, --raw, --bitrate and --overwrite. If one is refused, none stays open."""
    if raw and not isinstance(source, Source):
        raise P2uieError("--raw is for a live source: a file holds the camera's own packets already")
    bits_per_second = parse_bitrate(bitrate) if bitrate else None
    _check_distinct([*addresses, raw] if raw else addresses)
    with ExitStack() as opened:
        outputs = [
            opened.enter_context(closing(open_output(address, bits_per_second, overwrite))) for address in addresses
        ]
        if raw:
            outputs.append(opened.enter_context(closing(RawRecording(raw, overwrite))))
        for output in outputs:
            if isinstance(source, Source) and isinstance(output, Relay) and _loops_back(source, output):
                raise P2uieError(f"{output.name}: that is where the source listens; send to another port")
        opened.pop_all()
    return outputs


def run_live(
    address: str,
    addresses: Sequence[str],
    raw: str | None,
    make_enhancer: Callable[[], Enhancer],
    compare: bool,
    bitrate: str | None,
    duration: float | None,
    overwrite: bool,
) -> None:
    source = open_source(address)
    outputs = open_outputs(source, addresses, raw, bitrate, overwrite)
    with (
        FailsafeEnhancer(make_enhancer, video=True) as failsafe,
        closing(LiveSession(source, failsafe, outputs, compare)) as session,
    ):
        # A pilot wants any picture now; a recording with no pilot wants every frame enhanced.
        kinds = {output.kind for output in outputs}
        if "recording" in kinds and "relay" not in kinds:
            failsafe.load_finished.wait()
            if failsafe.problem:
                raise SystemExit(1)
        print(f"Enhancing {source.name} to {', '.join(output.name for output in outputs)}. Ctrl-C stops.", flush=True)
        with suppress(KeyboardInterrupt):  # the usual way to stop
            session.start()
            source.stopped.wait(duration)
        session.close()
        status = session.status()
        if not status.frames:
            raise P2uieError(f"{source.name}: no frame arrived ({status.problem})")
        for output in status.outputs:
            dropped = output.dropped + (source.missing if output.kind == "raw" else status.dropped)
            names = " and ".join(str(Path(output.name).with_name(path.name)) for path in output.paths) or output.name
            print(f"Wrote {counted(output.written, 'frame')} to {names}; {dropped} lost or dropped to keep up.")
        if failures := [f"{output.name}: {output.problem}" for output in status.outputs if output.problem]:
            raise P2uieError("; ".join(failures))
        if failsafe.problem and failsafe.load_finished.is_set():
            raise P2uieError(f"frames passed through unchanged, because {failsafe.problem}")
