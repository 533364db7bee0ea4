"""A camera's frames, over RTSP, RTP or V4L2."""

from __future__ import annotations

import io
import logging
import threading
import time
from collections.abc import Iterator
from fractions import Fraction
from urllib.parse import parse_qsl

import av
from av.container import InputContainer

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.addresses import endpoint, redact_url
from p2uie_edge.io.files import is_live
from p2uie_edge.io.video.reader import MAX_VIDEO_PIXELS, Timed, fraction

SILENCE = 1.0  # seconds without data, after which the connection is made anew
CONNECT = 5.0  # seconds for a connection to give its first picture
TICK = Fraction(1, 90_000)
log = logging.getLogger(__name__)


class Source:
    """Frames for as long as it is not stopped, through any number of drops."""

    def __init__(self, address: str) -> None:
        if not is_live(address):
            raise P2uieError(f"{redact_url(address)}: a live source is rtsp://..., rtp://HOST:PORT or /dev/videoN")
        if address.startswith(("rtp:", "udp:")):
            endpoint(address)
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
        host, port = endpoint(self._address)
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
