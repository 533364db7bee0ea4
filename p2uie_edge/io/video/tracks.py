"""Opens an output, and carries across all but the cameras: audio, subtitles, telemetry, depth maps, cover art."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Discard, Stream

from p2uie_edge.io.files import suffix
from p2uie_edge.io.video import CONTAINERS
from p2uie_edge.io.video.cameras import is_cover_art
from p2uie_edge.io.video.reader import Timeline, fraction, open_video
from p2uie_edge.io.video.tags import lasting_tags

# FFmpeg writes more than this, but common players then give silence or noise. Matroska holds anything.
_EVERYWHERE = "aac", "ac3", "mp3"
_PLAYABLE_AUDIO = {
    "mp4": (*_EVERYWHERE, "eac3", "alac"),
    "mov": (*_EVERYWHERE, "eac3", "alac", "pcm_*"),
    "avi": (*_EVERYWHERE, "mp2", "pcm_*", "adpcm_*"),
    "mpegts": (*_EVERYWHERE, "eac3", "mp2", "aac_latm", "dts", "opus"),
}
_AAC_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}  # by channels
_TS_CODECS = "h264", "hevc", "mpeg2video", "klv", "dvb_subtitle"  # it takes any other as data that no player reads
# FFmpeg counts as unofficial MP4's boxes for 360 and stereo video, and a raw depth track in Matroska.
_MP4_OPTIONS = {"strict": "unofficial", "movie_timescale": "90000"}
_MUXER_OPTIONS = {
    "mp4": _MP4_OPTIONS,
    "mov": _MP4_OPTIONS,
    "matroska": {"strict": "unofficial"},
    "mpegts": {"mpegts_copyts": "1"},
}
_STANDARD_MP4_TAGS = "creation_time", "location", "title", "artist", "comment", "date", "copyright", "timecode"
_HEADER_BYTES = 1 << 16  # a Matroska file lists its tracks within these


def open_output(path: Path, tags: dict[str, str]) -> OutputContainer:
    kind = CONTAINERS[suffix(path)]
    options = dict(_MUXER_OPTIONS.get(kind, {}))
    if kind in ("mp4", "mov"):
        # Makers' own keys, such as an iPhone's location, have no standard box.
        custom = any(not key.lower().startswith(_STANDARD_MP4_TAGS) for key in tags)
        options["movflags"] = "+faststart+use_metadata_tags" if custom else "+faststart"
    container = av.open(str(path.absolute()), "w", kind, container_options=options)
    container.metadata.update(tags)
    return container


def codec_name(stream: Stream) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else getattr(stream, "name", None) or ""


def is_chapter_track(stream: Stream) -> bool:
    """MP4 lists its chapters in a text track, which FFmpeg reads by itself and the muxer makes anew."""
    return codec_name(stream) == "bin_data" and stream.discard == Discard.all


def _copy_of(stream: Stream, container: OutputContainer) -> Stream:
    copy = container.add_stream_from_template(stream, opaque=True)
    if codec_name(stream) == "rawvideo":  # only the tag says what its pixels are
        copy.codec_context.codec_tag = stream.codec_context.codec_tag  # type: ignore[union-attr]
    return copy


def _can_copy(stream: Stream, kind: str) -> bool:
    codec = codec_name(stream)
    if stream.type == "audio":
        if not any(fnmatch(codec, playable) for playable in _PLAYABLE_AUDIO.get(kind, "*")):
            return False
    elif kind == "mpegts" and stream.container.format.name != "mpegts" and codec not in _TS_CODECS:
        return False
    if is_cover_art(stream):
        return kind == "mp4" and codec in ("mjpeg", "png", "bmp")
    if stream.type == "data" and kind not in ("mp4", "mov", "mpegts"):
        return False
    if stream.type == "attachment":
        return kind == "matroska"
    try:  # many tracks are refused only when the header is written
        with av.open(io.BytesIO(), "w", kind, container_options=_MUXER_OPTIONS.get(kind)) as trial:
            _copy_of(stream, trial)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True


def _audio_channels(stream: Stream) -> int:
    return stream.codec_context.channels if isinstance(stream, av.AudioStream) and stream.codec_context else 0


def _is_webvtt(stream: Stream, path: Path) -> bool:
    """FFmpeg knows WebVTT by WebM's name for it, and not by Matroska's, which mkvmerge writes."""
    if stream.type != "subtitle" or stream.codec_context:
        return False
    with path.open("rb") as file:
        named = file.read(_HEADER_BYTES).count(b"S_TEXT/WEBVTT")
    return named == sum(not other.codec_context for other in stream.container.streams.subtitles)


def _attach_cover(stream: Stream, path: Path, container: OutputContainer) -> Stream:
    """In Matroska, cover art is an attached file. Copied as a track, it would be a video of one frame."""
    with open_video(path) as again:
        picture = bytes(next(again.demux(again.streams[stream.index])))
    subtype = codec_name(stream).replace("mjpeg", "jpeg")
    name = stream.metadata.get("filename", f"cover.{subtype.replace('jpeg', 'jpg')}")
    return container.add_attachment(name, f"image/{subtype}", picture)


@dataclass
class _Track:
    output: Stream
    converted: bool = False
    timeline: Timeline = field(default_factory=Timeline)
    last_dts: int | None = None

    def retime(self, packet: av.Packet[Any]) -> None:
        tick = fraction(packet.time_base)
        if packet.dts is None and packet.pts is not None:  # Matroska's first frames, where they are reordered
            return
        delay = 0 if packet.pts is None or packet.dts is None else packet.pts - packet.dts
        time = self.timeline.place(None if packet.dts is None else packet.dts * tick, (packet.duration or 0) * tick)
        dts = round(time / tick)
        packet.dts = self.last_dts = dts if self.last_dts is None else max(dts, self.last_dts + 1)
        packet.pts = packet.dts + delay


class Tracks:
    """What the output cannot hold is left out here, and named by `losses`."""

    def __init__(self, path: Path, container: OutputContainer) -> None:
        self.damage = ""
        self._path, self._container = path, container
        self._tracks: dict[int, _Track] = {}

    def add(self, stream: Stream) -> None:
        container, kind = self._container, self._container.format.name
        if stream.type == "data" and "timecode" in stream.metadata:
            container.metadata["timecode"] = stream.metadata["timecode"]  # the muxer makes this track anew
            return
        if is_chapter_track(stream):
            return
        if is_cover_art(stream) and kind == "matroska":
            _attach_cover(stream, self._path, container).metadata.update(lasting_tags(stream.metadata))
            return
        if _can_copy(stream, kind):
            track = _Track(_copy_of(stream, container))
        elif kind == "matroska" and _is_webvtt(stream, self._path):
            track = _Track(container.add_mux_stream("webvtt", time_base=stream.time_base))
        elif (channels := _audio_channels(stream)) in _AAC_LAYOUTS:
            layout, bit_rate = _AAC_LAYOUTS[channels], 96_000 * channels
            track = _Track(container.add_stream("aac", 48_000, layout=layout, bit_rate=bit_rate), converted=True)
        else:
            return
        track.output.metadata.update(lasting_tags(stream.metadata))
        track.output.disposition = stream.disposition
        self._tracks[stream.index] = track

    def write(self, packet: av.Packet[Any]) -> None:
        if not (track := self._tracks.get(packet.stream.index)):  # type: ignore[union-attr]
            return
        track.retime(packet)
        if not track.converted:
            packet.stream = track.output
            self._container.mux(packet)
            return
        try:
            frames = packet.decode()
        except av.FFmpegError:
            self.damage = "some audio could not be decoded"
            return
        for frame in frames:
            self._container.mux(track.output.encode(frame))  # type: ignore[attr-defined]

    def flush(self) -> None:
        for track in self._tracks.values():
            if track.converted:
                self._container.mux(track.output.encode(None))  # type: ignore[attr-defined]
