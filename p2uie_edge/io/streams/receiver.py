"""What a Source's child process runs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from multiprocessing.connection import Connection

from p2uie_edge.errors import reason
from p2uie_edge.io.addresses import is_rtp
from p2uie_edge.io.streams.packets import Packet

RECONNECT = 0.1  # seconds between tries


def _connections(address: str) -> Iterator[Packet | str | None]:
    """Packets and problems, without end. None comes between one connection and the next."""
    if is_rtp(address):  # which needs no FFmpeg, and so starts sooner
        from p2uie_edge.io.streams.rtp import read
    else:
        from p2uie_edge.io.streams.demuxer import read  # type: ignore[assignment]
    while True:
        try:
            yield from read(address)
            yield "the stream ended"
        except Exception as error:
            yield reason(error)
        yield None
        time.sleep(RECONNECT)


def receive(parent: Connection, address: str) -> None:
    """Sends each Packet, or a sentence that says why there is none."""
    numbers = count(time.monotonic_ns())  # unlike those of an earlier process
    connection = next(numbers)
    for item in _connections(address):
        if item is None:
            connection = next(numbers)
        else:
            parent.send(replace(item, connection=connection) if isinstance(item, Packet) else item)
