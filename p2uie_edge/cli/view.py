"""p2uie view"""

from __future__ import annotations

import os
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import p2uie_edge
from p2uie_edge.cli import options
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.addresses import redact_url
from p2uie_edge.io.files import DEMO_CLIP, is_live

HOST, PORT = "127.0.0.1", 8642


def _shown(name: str) -> str:
    """A source or an output, as it can be pasted into a terminal in any folder."""
    return redact_url(name) if is_live(name) else os.path.abspath(name)


def _words(**values: Any) -> list[str]:
    return [word for name, value in values.items() if value for word in (f"--{name}", str(value))]


def _open_browser(link: str) -> None:
    import webbrowser

    # With no desktop, webbrowser would start a text browser in this terminal.
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


def main(
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", help="A live source, a video or a bag. Default: a synthetic clip.")
    ] = None,
    output: Annotated[
        list[str] | None, Option("--output", "-o", help="A relay or a recording. Repeat it for several.")
    ] = None,
    raw: Annotated[str | None, Option(metavar="FILE", help="Record the camera's own packets, untouched.")] = None,
    folder: Annotated[Path, Option(help="Where the page's snapshots and recordings go.")] = Path(),
    host: Annotated[str, Option(help="0.0.0.0 lets other devices in, if they have the printed link.")] = HOST,
    port: Annotated[int, Option(min=0, max=65535, help="Of the page. 0 takes any that is free.")] = PORT,
    browser: Annotated[bool, Option(help="Open the page in this machine's browser.")] = True,
    model: options.Model = "lite",
    backend: options.Backend = "auto",
    strength: options.Strength = 1.0,
    brightness: options.Brightness = 1.0,
    saturation: options.Saturation = 1.0,
    denoise: options.Denoise = 1.0,
    desnow: options.Desnow = False,
    topic: options.Topic = None,
    bitrate: Annotated[str | None, Option(help="Of relays and recordings, such as 4M or 800k.")] = None,
    threads: options.Threads = None,
) -> None:
    """See, tune, relay and record a live camera, a video or a bag, in a browser."""
    import asyncio

    from p2uie_edge.cli.enhance import check_addresses
    from p2uie_edge.cli.live import open_outputs, open_source, parse_bitrate
    from p2uie_edge.failsafe import FailsafeEnhancer
    from p2uie_edge.io.playback import Playback
    from p2uie_edge.pipelines.live import FrameSource, LiveSession
    from p2uie_edge.view.access import Access
    from p2uie_edge.view.folder import Folder
    from p2uie_edge.view.server import serve
    from p2uie_edge.view.settings import SharedControls
    from p2uie_edge.view.station import Arguments, Station

    settings, addresses = SharedControls(strength, brightness, saturation, denoise, desnow), output or []
    check_addresses([source] if source else [], [name for name in [*addresses, raw] if name and not is_live(name)])
    if topic and is_live(source or ""):
        raise P2uieError("--topic is for bags")

    def load() -> p2uie_edge.Enhancer:
        return p2uie_edge.Enhancer(model, backend, threads=threads, background=True, build=False)

    with ExitStack() as stack:
        access = stack.enter_context(closing(Access(host, port)))
        frames: FrameSource
        if source and is_live(source):
            frames = open_source(source)
        else:
            frames = Playback(Path(source or DEMO_CLIP), topic, loop=not source)
        stack.callback(frames.stopped.set)
        saves = Folder(folder)
        outputs = open_outputs(frames, addresses, raw, bitrate, overwrite=False)
        failsafe = stack.enter_context(FailsafeEnhancer(load, video=True))
        session = stack.enter_context(closing(LiveSession(frames, failsafe, outputs)))

        picture = _words(topic=topic, model=model != "lite" and model, backend=backend != "auto" and backend)
        rest = [word for address in addresses for word in ("-o", _shown(address))]
        rest += _words(raw=raw and _shown(raw), bitrate=bitrate, threads=threads, folder=folder.parts and saves.path)
        rest += _words(host=host != HOST and host, port=port != PORT and str(port))
        redacted = any(is_live(name) and redact_url(name) != name for name in [source or "", *addresses])
        arguments = Arguments(source and _shown(source), picture, rest, redacted)
        bits_per_second = parse_bitrate(bitrate) if bitrate else None
        station = stack.enter_context(Station(session, settings, saves, arguments, bits_per_second))

        def announce() -> None:
            links = access.links()
            print(f"Showing {frames.name} at", *links, sep="\n  ")
            print(f"Snapshots and recordings go to {saves.path}. Ctrl-C stops.", flush=True)
            if browser:
                _open_browser(links[0])

        with suppress(KeyboardInterrupt):  # the usual way to stop
            asyncio.run(serve(station, access, announce))
        session.close()
        if failures := [f"{item.name}: {item.problem}" for item in session.status().outputs if item.problem]:
            raise P2uieError("; ".join(failures))
