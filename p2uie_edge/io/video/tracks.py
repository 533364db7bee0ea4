"""Carries a recording's other tracks across: sound, subtitles, telemetry."""

from __future__ import annotations

import io
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Stream

from p2uie_edge.io.video.reader import Timeline, fraction


def _fits(stream: Stream, container_format: str) -> bool:
    """Many tracks are refused only when the header is written, so try it."""
    if stream.type == "data" and container_format not in ("mp4", "mov", "mpegts"):
        return False
    try:
        with av.open(io.BytesIO(), "w", container_format) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    # MPEG-TS takes anything as private data, which no player then reads.
    codec = stream.codec_context.name if stream.codec_context else stream.name
    return container_format != "mpegts" or stream.container.format.name == "mpegts" or codec in _TS_CODECS


_TS_CODECS = {"aac", "ac3", "eac3", "mp2", "mp3float", "opus", "klv", "dvbsub"}


def _describe(stream: Stream) -> str:
    name = stream.metadata.get("handler_name", "").strip() or stream.name or "unknown"
    return f"{stream.type} track {stream.index} ({name})"


class Tracks:
    def __init__(self, streams: list[Stream], container: OutputContainer) -> None:
        self.notes: list[str] = []
        self._container = container
        self._copies: dict[int, tuple[Stream, Timeline]] = {}
        self._encoders: dict[int, av.AudioStream] = {}
        self._last: dict[int, int] = {}
        kind = container.format.name
        for stream in streams:
            new: Stream
            if stream.type == "data" and "timecode" in stream.metadata:
                container.metadata["timecode"] = stream.metadata["timecode"]  # the muxer makes this track anew
                continue
            if _fits(stream, kind):
                new = container.add_stream_from_template(stream, opaque=True)
                self._copies[stream.index] = new, Timeline()
            elif isinstance(stream, av.AudioStream) and stream.codec_context:
                channels = stream.codec_context.channels
                new = container.add_stream("aac", 48_000, layout=f"{channels}c", bit_rate=96_000 * channels)
                self._encoders[stream.index] = new
                self.notes.append(f"{kind} cannot hold {_describe(stream)} as it is, so it was converted to AAC")
            else:
                self.notes.append(f"{kind} cannot hold {_describe(stream)}, so it was left out")
                continue
            new.metadata.update(stream.metadata)
            new.disposition = stream.disposition

    def write(self, packet: av.Packet[Any]) -> None:
        index = packet.stream.index
        if index in self._encoders:
            for sound in packet.decode():
                self._container.mux(self._encoders[index].encode(sound))
        elif index in self._copies:
            packet.stream, timeline = self._copies[index]
            tick, lead = fraction(packet.time_base), 0
            if packet.pts is not None and packet.dts is not None:
                lead = packet.pts - packet.dts
            time = timeline.place(None if packet.dts is None else packet.dts * tick, (packet.duration or 0) * tick)
            dts = round(time / tick)
            packet.dts = self._last[index] = max(dts, self._last.get(index, dts - 1) + 1)
            packet.pts = packet.dts + lead
            self._container.mux(packet)

    def flush(self) -> None:
        for encoder in self._encoders.values():
            self._container.mux(encoder.encode(None))
