"""Live video: RTSP, RTP H.264 and V4L2 in; RTP H.264 or a crash-safe recording out."""

from __future__ import annotations

import io
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import av
from av.container import InputContainer, OutputContainer

from p2uie_edge.atomic import exclusive
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.addresses import redact_url
from p2uie_edge.io.files import is_live, suffix
from p2uie_edge.io.video import CONTAINERS
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import MAX_VIDEO_PIXELS, Timed, fraction
from p2uie_edge.io.video.writer import VideoWriter

SILENCE = 1.0  # seconds without data, after which the connection is made anew
CONNECT = 5.0  # seconds for a connection to give its first picture
TICK = Fraction(1, 90_000)
log = logging.getLogger(__name__)


def _endpoint(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(address)
        if url.port:
            return url.hostname or "", url.port
    except ValueError:
        pass
    raise P2uieError(f"{redact_url(address)}: an RTP address has a port, as in rtp://192.168.2.1:5600")


class Source:
    """Frames for as long as it is not stopped, through any number of drops."""

    def __init__(self, address: str) -> None:
        if not is_live(address):
            raise P2uieError(f"{redact_url(address)}: a live source is rtsp://..., rtp://HOST:PORT or /dev/videoN")
        if address.startswith(("rtp:", "udp:")):
            _endpoint(address)
        self._address, self.name = address, redact_url(address)  # only the name may be shown
        self.stopped = threading.Event()
        self.problem = "waiting for the first frame"  # empty while frames arrive
        self.rate = Fraction(30)

    def _connect(self) -> InputContainer:
        options = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0", "max_delay": "50000"}
        options["max_pixels"] = str(MAX_VIDEO_PIXELS)
        timeout = CONNECT, SILENCE
        if self._address.startswith("/"):
            device, _, query = self._address.partition("?")
            return av.open(device, "r", "v4l2", dict(parse_qsl(query)), timeout=timeout)
        if self._address.startswith("rtsp"):
            return av.open(
                self._address, "r", "rtsp", options | {"rtsp_flags": "prefer_tcp"}, timeout=(2 * SILENCE, SILENCE)
            )
        host, port = _endpoint(self._address)
        description = f"v=0\nc=IN IP4 {host or '0.0.0.0'}\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n"
        options |= {"protocol_whitelist": "file,udp,rtp", "buffer_size": str(1 << 23)} | (
            {"localaddr": host} if host else {}
        )
        return av.open(io.BytesIO(description.encode()), "r", "sdp", options, timeout=timeout)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        with self._connect() as container:
            if not container.streams.video:
                raise P2uieError(f"{self.name}: it sends no video")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "SLICE"  # frame threads would each add a frame of delay
            for packet in container.demux(stream):
                if self.stopped.is_set():
                    return
                try:
                    frames = packet.decode()
                except av.InvalidDataError:  # packets were lost, or the first key frame has not come yet
                    continue
                rate = fraction(stream.codec_context.framerate or stream.average_rate)
                self.rate = rate if 1 <= rate <= 240 else self.rate
                yield from frames

    def frames(self) -> Iterator[Timed]:
        """Times are seconds on this machine's clock since the start, spaced as the camera spaced them."""
        started, offset, last = time.monotonic(), 0.0, -1.0
        while not self.stopped.is_set():
            problem = "the stream ended"
            try:
                for frame in self._decoded():
                    now = time.monotonic() - started
                    stated = now if frame.pts is None else frame.time
                    if self.problem or abs(stated + offset - now) > SILENCE:
                        offset = now - stated
                    if self.problem:
                        log.info("%s: receiving %dx%d", self.name, frame.width, frame.height)
                    self.problem, last = "", max(stated + offset, last + 0.001)
                    yield Timed(frame, round(last / TICK) * TICK, 1 / self.rate)
            except av.FFmpegError as error:
                problem = "no data arrives" if isinstance(error, av.ExitError) else reason(error)
            if problem != self.problem and not self.stopped.is_set():
                log.warning("%s: %s; trying again", self.name, problem)
            self.problem = problem
            self.stopped.wait(0.1)


class Sink:
    """An RTP output or a recording. It opens at the first frame, and keeps that frame's size.

    A recording's name is claimed at once, against other runs, and held until `close`.
    """

    def __init__(self, address: str, bitrate: int | None, overwrite: bool) -> None:
        self._address, self.relay = address, address.startswith(("rtp:", "udp:"))
        self.name = redact_url(address) if self.relay or "://" in address else address
        self._bitrate, self._overwrite = bitrate or (6_000_000 if self.relay else None), overwrite
        self._writer: VideoWriter | None = None
        self._first: av.VideoFrame | None = None
        with ExitStack() as resources:
            if self.relay:
                if not _endpoint(address)[0]:
                    raise P2uieError(f"{self.name}: say which host to send to, as in rtp://192.168.2.1:5600")
            elif CONTAINERS.get(suffix(Path(address))) in (None, "avi") or "://" in address or is_live(address):
                choices = "rtp://HOST:PORT, or to .mp4, .mov, .mkv or .ts"
                raise P2uieError(f"{redact_url(address)}: a live source goes to {choices}")
            else:
                self._path = resources.enter_context(exclusive(Path(address)))
                self._check_path()
            self._resources = resources.pop_all()

    def _check_path(self) -> None:
        if self._path.is_dir():
            raise P2uieError(f"{self.name}: it is a folder, and a recording is a file")
        if self._path.exists() and not self._overwrite:
            raise P2uieError(f"{self.name}: it exists already; --overwrite replaces it")

    def fit(self, frame: av.VideoFrame) -> av.VideoFrame:
        """`frame` in the size and pixel format of the first."""
        frame = planar(frame, self._first)
        self._first = self._first or frame
        return frame

    def _open(self) -> OutputContainer:
        if self.relay:
            host, port = _endpoint(self._address)
            options = {"payload_type": "96", "rtpflags": "skip_rtcp"}
            return av.open(
                f"rtp://{host}:{port}?pkt_size=1200&buffer_size={1 << 22}", "w", "rtp", container_options=options
            )
        self._check_path()  # another program may have written it while we waited for the camera
        # Written in whole fragments, straight to the disk, so that it plays up to a kill or a power loss.
        options = {"movflags": "+empty_moov+default_base_moof", "frag_duration": "500000", "cluster_time_limit": "500"}
        kind = CONTAINERS[suffix(Path(self._address))]
        return av.open(str(self._path), "w", kind, container_options=options | {"flush_packets": "1"})

    def write(self, timed: Timed, rate: Fraction) -> None:
        if not self._writer:
            options = {"tune": "zerolatency", "g": str(round(rate))} | ({"preset": "ultrafast"} if self.relay else {})
            if self._bitrate:
                options |= {"b": str(self._bitrate), "maxrate": str(self._bitrate), "bufsize": str(self._bitrate // 4)}
            self._writer = VideoWriter(self._resources.enter_context(self._open()), timed.frame, rate, TICK, options)
            self._resources.callback(self._writer.flush)
            self._start = timed.time
        self._writer.write(Timed(timed.frame, timed.time - self._start, timed.duration))

    def close(self) -> None:
        self._resources.close()
