"""What the child process runs that publishes to an RTSP server."""

from __future__ import annotations

from multiprocessing.connection import Connection

import av

from p2uie_edge.errors import reason
from p2uie_edge.io.streams.remuxer import Remuxer, Template

TIMEOUT = 2  # seconds for the server to answer or to take data


def publish(parent: Connection, address: str) -> None:
    """Answers each Packet with "" or a problem. After a problem, the next must be a key frame."""
    options = {"rtsp_transport": "tcp", "timeout": str(TIMEOUT * 10**6), "pkt_size": "1200"}
    while True:
        packet = parent.recv()
        try:
            with av.open(address, "w", "rtsp", container_options=options) as container:
                remuxer = Remuxer(container, Template(packet))
                while True:
                    remuxer.write(packet)
                    parent.send("")
                    packet = parent.recv()
        except av.FFmpegError as error:
            parent.send(reason(error))
