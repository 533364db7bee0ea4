"""Reads every readable frame and packet of a recording, and notices when some are missing."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.files import check_readable
from p2uie_edge.io.video.cameras import find_cameras
from p2uie_edge.io.video.decoder import DAMAGED, Decoder
from p2uie_edge.io.video.pixels import PQ, has_alpha, is_transparent, planar, planes_of
from p2uie_edge.io.video.sensor_depth import may_be_unshifted, shifted_up
from p2uie_edge.io.video.structure import CUT_OFF, Structure, read_structure

MAX_VIDEO_PIXELS = 8192 * 8192
CLOCK_RESET = 1  # seconds; a longer step back is a new clock, as where recordings were joined
LOOK_AHEAD = 16  # frames spread over a recording, which show its true bit depth and whether it uses its alpha
_TO_SDR = (
    "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:desat=0,"
    "zscale=t=bt709:m=bt709:r=tv,format=yuv420p10le"
)
_TO_LIMIT = "scale=8192:8192:force_original_aspect_ratio=decrease:force_divisible_by=2"
# Before 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


def fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, whose type depends on its release. It is 0 if unknown."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


@dataclass
class Timed:
    frame: av.VideoFrame
    time: Fraction
    duration: Fraction
    track: int = 0  # its index in the file


class Timeline:
    """One track's times, in seconds, with gaps filled in and clock resets joined up."""

    def __init__(self) -> None:
        self.resets = 0
        self._shift = Fraction(0)
        self._end: Fraction | None = None

    def place(self, time: Fraction | None, duration: Fraction) -> Fraction:
        if time is None:
            time = (self._end or 0) - self._shift
        if self._end is not None and time + self._shift < self._end - duration - CLOCK_RESET:
            self._shift = self._end - time
            self.resets += 1
        self._end = time + self._shift + duration
        return time + self._shift


def open_video(path: Path) -> InputContainer:
    # An absolute path cannot be taken for a URL.
    return av.open(str(path.absolute()), "r", options={"max_pixels": str(MAX_VIDEO_PIXELS)}, **_ANY_TAGS)


def _packets(container: InputContainer, *streams: av.VideoStream) -> Iterator[av.Packet[Any]]:
    # An empty one would tell the decoder that the video is over.
    return (packet for packet in container.demux(*streams) if packet.size)


def _frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    decoder = Decoder(stream, "SLICE")
    for packet in chain(_packets(container, stream), [None]):
        yield from decoder.decode(packet)


def first_frame(path: Path, track: int) -> av.VideoFrame | None:
    """As it is stored, which says more about a track than its header does."""
    with open_video(path) as container, suppress(av.FFmpegError):
        return next(_frames(container, container.streams[track]), None)  # type: ignore[arg-type]
    return None


def _refusal(path: Path, problem: str, filters: str) -> P2uieError:
    source = shlex.quote(str(path.absolute()))
    converted = shlex.quote(str(path.absolute().with_name(f"{path.stem}_converted.mkv")))
    command = f"ffmpeg -i {source} -map 0:V -map '0:a?' -vf {filters} -c:v libx264 -crf 14 -c:a flac {converted}"
    return P2uieError(f"{path}: {problem}; convert it with: {command}")


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_VIDEO_PIXELS:
        raise _refusal(path, f"its frames are past the limit of {MAX_VIDEO_PIXELS // 10**6} megapixels", _TO_LIMIT)


class Camera:
    """One camera's track. Its frames come out `planar`, in the size and depth of the first."""

    def __init__(self, path: Path, stream: av.VideoStream, bits: int | None) -> None:
        _check_size(path, stream.codec_context.width, stream.codec_context.height)
        self.stream, self.decoder, self.timeline = stream, Decoder(stream), Timeline()
        self.rate = fraction(stream.guessed_rate or stream.average_rate or 25)
        self.tick = fraction(stream.time_base or 1)
        self.resized = False  # whether any frame so far differed in size from the first
        self.transparent = self.interlaced = False  # whether any frame so far was
        self._path, self._depth, self._alpha = path, BitDepth(bits), False
        self._first: av.VideoFrame | None = None

    def convert(self, frame: av.VideoFrame) -> av.VideoFrame:
        _check_size(self._path, frame.width, frame.height)  # the header may have given none
        if frame.color_trc == PQ:
            raise _refusal(self._path, "HDR video (PQ) is not supported", _TO_SDR)
        if not self._first:
            self._look_ahead(frame)
        out = planar(shifted_up(frame, self._depth), self._first, self._alpha)
        self._first = self._first or out
        self.resized |= (frame.width, frame.height) != (out.width, out.height)
        self.transparent = self.transparent or is_transparent(out)
        self.interlaced |= frame.interlaced_frame
        return out

    def timed(self, frame: av.VideoFrame) -> Timed:
        duration = frame.duration * self.tick or 1 / self.rate
        stamp = frame.dts if self.stream.container.format.name == "avi" else frame.pts  # AVI stores no display times
        time = self.timeline.place(None if stamp is None else stamp * self.tick, duration)
        return Timed(self.convert(frame), time, duration, self.stream.index)

    def _look_ahead(self, first: av.VideoFrame) -> None:
        """Settles what one frame cannot tell. A dive that starts in the dark would pass for fewer bits than it has."""
        if may_be_unshifted(first.format):
            for frame in self._samples():
                shifted_up(frame, self._depth)
        if has_alpha(first.format):
            for frame in chain([first], self._samples()):
                frame = planar(frame, alpha=True)
                self._alpha = self._alpha or bool(planes_of(frame)[3].any())  # always zero is only padding
                self.transparent = self.transparent or is_transparent(frame)
                if self._alpha and self.transparent:
                    return
            self.transparent = False

    def _samples(self) -> Iterator[av.VideoFrame]:
        with open_video(self._path) as container, suppress(av.FFmpegError):
            stream: av.VideoStream = container.streams[self.stream.index]  # type: ignore[assignment]
            start, duration = container.start_time or 0, container.duration or 0
            for sample in range(1, LOOK_AHEAD + 1):
                container.seek(start + duration * sample // LOOK_AHEAD)
                yield from islice(_frames(container, stream), 1)

    @property
    def has_frames(self) -> bool:
        return self._first is not None

    @property
    def damage(self) -> str:
        """Known once the last frame has been read."""
        is_avi = self.stream.container.format.name == "avi"  # FFmpeg searches past a damaged stretch of one
        if is_avi and self.decoder.packets < sum(entry.size > 0 for entry in self.stream.index_entries):
            return "some frames are missing"
        # Where recordings were joined, MPEG-TS's packet counter jumps with the clock, and nothing is lost.
        return self.decoder.damage or (DAMAGED if self.decoder.corrupt_packets > self.timeline.resets else "")


class VideoReader:
    def __init__(self, path: Path, bits: int | None = None) -> None:
        check_readable(path)
        self.path = path
        self.damage = ""  # known once the last frame has been read
        try:
            self.container = open_video(path)
        except av.FFmpegError as error:
            cut_off = self.structure.damage == CUT_OFF
            cause = "it was cut off before its index was written" if cut_off else reason(error)
            raise P2uieError(f"{path}: not a readable video ({cause})") from error
        try:
            streams = find_cameras(self.container)
            if not streams:
                raise P2uieError(f"{path}: it has no video track that can be decoded")
            self.cameras = {stream.index: Camera(path, stream, bits) for stream in streams}
        except P2uieError:
            self.close()
            raise
        self.stream = streams[0]

    @cached_property
    def structure(self) -> Structure:
        return read_structure(self.path)

    @property
    def expected_frames(self) -> int | None:
        """Of the first camera."""
        seconds = (self.container.duration or 0) / av.time_base
        return self.stream.frames or round(seconds * self.cameras[self.stream.index].rate) or None

    def close(self) -> None:
        self.container.close()

    def frames(self) -> Iterator[Timed]:
        """The first camera's."""
        return (item for item in self.read(only=self.stream.index) if isinstance(item, Timed))

    def no_frames(self) -> P2uieError:
        return P2uieError(f"{self.path}: not a readable video ({self.structure.damage or 'no frame could be decoded'})")

    def read(self, only: int | None = None) -> Iterator[Timed | av.Packet[Any]]:
        """The frames of every camera, or `only` of that track, in among the packets of the other tracks."""
        cameras = self.cameras if only is None else {only: self.cameras[only]}
        for packet in self._readable_packets():
            if camera := cameras.get(packet.stream.index):  # type: ignore[union-attr]
                yield from map(camera.timed, camera.decoder.decode(packet))
            else:
                yield packet
        for index, camera in cameras.items():
            yield from map(camera.timed, camera.decoder.decode(None))
            if camera.decoder.lost_at_end():
                with closing(VideoReader(self.path)) as again:
                    stream = again.cameras[index].stream
                    yield from map(camera.timed, camera.decoder.recover(again._readable_packets(stream), stream))
            self.damage = self.damage or camera.damage
        if not any(camera.has_frames for camera in cameras.values()):
            raise self.no_frames()
        self.damage = self.structure.damage or self.damage

    def _readable_packets(self, *streams: av.VideoStream) -> Iterator[av.Packet[Any]]:
        try:
            yield from _packets(self.container, *streams)
        except av.FFmpegError as error:
            self.damage = f"reading stopped early ({reason(error)})"
