"""The newest frame, and the JPEGs that viewers ask for. Each is made once, and only if one asks."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from p2uie_edge.frames import Yuv
from p2uie_edge.io.video.pixels import as_yuv
from p2uie_edge.pipelines.live import Pictures
from p2uie_edge.threads import Mailbox
from p2uie_edge.view.jpeg import encode_jpeg
from p2uie_edge.view.station import Station

QUALITY = 85
MOST_SHRINKING = 4


@dataclass
class FeedFrame:
    pictures: Pictures
    number: int  # counts the session's frames
    tracking: Awaitable[Yuv] | None = None
    jpegs: dict[tuple[str, int], asyncio.Task[bytes]] = field(default_factory=dict)  # by kind and shrinking


class Feed:
    """For the event loop's thread only."""

    def __init__(self, station: Station) -> None:
        self.newest: FeedFrame | None = None
        self.on_frame: set[Callable[[], None]] = set()  # one for each viewer
        self._station, self._loop = station, asyncio.get_running_loop()
        self._tracking_thread = ThreadPoolExecutor(1, "p2uie-tracking")  # one, since it takes frames in order

    async def follow(self, mailbox: Mailbox[Pictures]) -> None:
        """Runs until the mailbox is closed."""
        taken = 0
        with ThreadPoolExecutor(1, "p2uie-feed") as waiting, self._tracking_thread:
            try:
                while pictures := await self._loop.run_in_executor(waiting, mailbox.get):
                    taken += 1
                    self.newest = FeedFrame(pictures, taken + mailbox.dropped)
                    for wake in self.on_frame:
                        wake()
            finally:
                mailbox.close()

    def jpeg(self, frame: FeedFrame, kind: str, screen_width: float) -> Awaitable[bytes]:
        """`kind` is "raw", "enhanced" or "tracking". A frame is never shrunk to less than `screen_width`."""
        key = kind, min(max(int(frame.pictures.raw.width / screen_width), 1), MOST_SHRINKING)
        if key not in frame.jpegs:
            frame.jpegs[key] = asyncio.create_task(self._encode(frame, *key))
        return asyncio.shield(frame.jpegs[key])  # a viewer that leaves must not cancel it for the others

    async def _encode(self, frame: FeedFrame, kind: str, shrink_by: int) -> bytes:
        picture = as_yuv(frame.pictures.enhanced if kind == "enhanced" else frame.pictures.raw)
        if kind == "tracking" and (tracker := self._station.tracker()):
            raw, time = picture, float(frame.pictures.time)
            frame.tracking = frame.tracking or self._loop.run_in_executor(
                self._tracking_thread, lambda: tracker([raw], time)[0]
            )
            picture = await frame.tracking
        return await asyncio.to_thread(encode_jpeg, picture, QUALITY, shrink_by)
