"""Where a live picture goes: relays and recordings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from p2uie_edge.atomic import exclusive
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.addresses import endpoint, redact_url
from p2uie_edge.io.files import is_live, suffix
from p2uie_edge.io.streams.source import TICK
from p2uie_edge.io.video import CONTAINERS
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter

RELAY_BITRATE = 6_000_000


class Output(ABC):
    """It opens at the first `write`. After a `write` that raised, the next one tries again."""

    name: str  # safe to show
    kind: str  # "relay", "recording" or "raw"
    backlog: int  # how many frames may wait for it

    @abstractmethod
    def write(self, item: Any) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class _Encoding(Output):
    """It keeps the first frame's size."""

    def __init__(self, bitrate: int | None, options: dict[str, str]) -> None:
        self._options = {"tune": "zerolatency"} | options
        if bitrate:
            self._options |= {"b": str(bitrate), "maxrate": str(bitrate), "bufsize": str(bitrate // 4)}
        self._writer: VideoWriter | None = None
        self._resources = ExitStack()

    @abstractmethod
    def _open(self) -> OutputContainer: ...

    def write(self, timed: Timed) -> None:
        if not self._writer:
            self._first, self._start, rate = planar(timed.frame), timed.time, Fraction(1 / timed.duration)
            container = self._resources.enter_context(self._open())
            self._writer = VideoWriter(container, self._first, rate, TICK, self._options | {"g": str(round(rate))})
            self._resources.callback(self._writer.flush)
        self._writer.write(Timed(planar(timed.frame, self._first), timed.time - self._start, timed.duration))

    def close(self) -> None:
        self._resources.close()


class Relay(_Encoding):
    kind, backlog = "relay", 1

    def __init__(self, address: str, bitrate: int | None = None) -> None:
        super().__init__(bitrate or RELAY_BITRATE, {"preset": "ultrafast"})
        self.name = redact_url(address)
        self._host, self._port = endpoint(address)
        if not self._host:
            raise P2uieError(f"{self.name}: say which host to send to, as in rtp://192.168.2.1:5600")

    def _open(self) -> OutputContainer:
        url = f"rtp://{self._host}:{self._port}?pkt_size=1200&buffer_size={1 << 22}"
        return av.open(url, "w", "rtp", container_options={"payload_type": "96", "rtpflags": "skip_rtcp"})


class Recording(_Encoding):
    """Its name is claimed at once, against other runs, and held until `close`."""

    kind, backlog = "recording", 15

    def __init__(self, path: str | Path, bitrate: int | None = None, overwrite: bool = False) -> None:
        super().__init__(bitrate, {})
        self.name, self._overwrite = str(path), overwrite
        if CONTAINERS.get(suffix(Path(path))) in (None, "avi") or "://" in self.name or is_live(self.name):
            choices = "rtp://HOST:PORT, or to .mp4, .mov, .mkv or .ts"
            raise P2uieError(f"{redact_url(self.name)}: a live source goes to {choices}")
        with ExitStack() as resources:
            self._path = resources.enter_context(exclusive(Path(path)))
            self._check_path()
            self._resources = resources.pop_all()

    def _check_path(self) -> None:
        if self._path.is_dir():
            raise P2uieError(f"{self.name}: it is a folder, and a recording is a file")
        if self._path.exists() and not self._overwrite:
            raise P2uieError(f"{self.name}: it exists already; --overwrite replaces it")

    def _open(self) -> OutputContainer:
        self._check_path()  # another program may have written it while we waited for the camera
        # Written in whole fragments, straight to the disk, so that it plays up to a kill or a power loss.
        options = {"movflags": "+empty_moov+default_base_moof", "frag_duration": "500000", "cluster_time_limit": "500"}
        kind = CONTAINERS[suffix(Path(self.name))]
        return av.open(str(self._path), "w", kind, container_options=options | {"flush_packets": "1"})


def open_output(address: str, bitrate: int | None = None, overwrite: bool = False) -> Output:
    return Relay(address, bitrate) if address.startswith(("rtp:", "udp:")) else Recording(address, bitrate, overwrite)
