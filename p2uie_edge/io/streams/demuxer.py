"""RTSP and V4L2, which FFmpeg reads."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import av
from av.container import InputContainer

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.streams.packets import NO_DATA, SILENCE, Format, Packet

_QUICK_START = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}


def _open(address: str) -> InputContainer:
    if address.startswith("/"):
        device, _, query = address.partition("?")
        return av.open(device, "r", "v4l2", _QUICK_START | dict(parse_qsl(query)))
    options = _QUICK_START | {"max_delay": "50000", "rtsp_flags": "prefer_tcp"}
    return av.open(address, "r", "rtsp", options, timeout=(2 * SILENCE, SILENCE))


def _format(stream: av.VideoStream) -> Format:
    codec, rate = stream.codec_context, stream.average_rate
    hz = rate.numerator / rate.denominator if rate else 0
    if codec.name == "rawvideo":
        return Format(codec.name, b"", codec.width, codec.height, codec.pix_fmt or "", hz)
    return Format(codec.name, codec.extradata or b"", rate=hz)


def _copied(format: Format, packet: av.Packet[Any]) -> Packet:
    """A V4L2 packet is the driver's own memory, which closing unmaps. A bad buffer comes as an empty packet."""
    stamp = None if packet.pts is None else float(packet.pts * packet.time_base)
    return Packet(bytes(packet), format, packet.is_keyframe, stamp, time.monotonic())


def read(address: str) -> Iterator[Packet]:
    try:
        with _open(address) as container:
            if not container.streams.video:
                raise P2uieError("it sends no video")
            stream = container.streams.video[0]
            # With map, no variable holds one of FFmpeg's packets when the container closes.
            for packet in map(partial(_copied, _format(stream)), container.demux(stream)):
                if packet.data or packet.time is not None:  # PyAV ends a stream with one that has neither
                    yield packet
    except av.ExitError:
        raise P2uieError(NO_DATA) from None
