"""From a live source, through the enhancer, to a sink."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from p2uie_edge.io.streams import Sink, Source
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.threads import Mailbox

RECORDING_BACKLOG = 15  # frames; a recording can afford some delay, where a pilot cannot


@dataclass(frozen=True)
class FrameCounts:
    written: int
    dropped: int


def relay(source: Source, sink: Sink, process: Callable[[Timed], Timed], duration: float | None) -> FrameCounts:
    """Runs until Ctrl-C or for `duration` seconds."""
    mailbox: Mailbox[Timed] = Mailbox(1 if sink.relay else RECORDING_BACKLOG)

    def receive() -> None:
        with closing(mailbox):
            for timed in source.frames():
                mailbox.put(timed)

    def send() -> int:
        written = 0
        with closing(sink):
            while timed := mailbox.get():
                sink.write(process(replace(timed, frame=sink.fit(timed.frame))), source.rate)
                written += 1
        return written

    with ThreadPoolExecutor(2) as pool:
        receiving, sending = pool.submit(receive), pool.submit(send)
        sending.add_done_callback(lambda _: source.stopped.set())
        with suppress(KeyboardInterrupt):  # the usual way to stop
            source.stopped.wait(duration)
        source.stopped.set()
        mailbox.close()
    receiving.result()
    return FrameCounts(sending.result(), mailbox.dropped)
