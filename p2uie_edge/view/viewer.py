"""One page's requests, and the frames that go to it.

A request is a JSON object: `action`, `clock` (the page's, in ms) and the fields that ACTIONS lists. A page is sent a
frame only for each "frame" that it has asked for, and always the newest, so a slow one builds up no backlog.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.view.feed import Feed, FeedFrame
from p2uie_edge.view.settings import checked_number, checked_switch
from p2uie_edge.view.station import Station

ACTIONS = {
    "frame": (), "status": (), "view": ("visible", "wipe", "tracking", "width"), "set": ("settings",),
    "snapshot": (), "record": ("on",), "pause": ("on",), "seek": ("position",),
}  # fmt: skip
MOST_IN_FLIGHT = 2  # frames
MOST_DISK_JOBS = 4  # snapshots and the like that one page may have waiting


@dataclass(frozen=True)
class View:
    """What one page looks at. It changes nothing for the others, or for the outputs."""

    visible: bool = True
    wipe: bool = False
    tracking: bool = False
    width: float = 1e5  # of its window, in pixels


def _parse(text: str | bytes) -> dict[str, Any]:
    try:
        request = json.loads(text)
        fields = ACTIONS[request["action"]]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise P2uieError(f"a request is a JSON object whose action is one of {', '.join(ACTIONS)}") from None
    if request.keys() != {"action", "clock", *fields}:
        raise P2uieError(f"{request['action']} takes {', '.join(['clock', *fields])}")
    checked_number("clock", request["clock"], 0, 1e15)
    return request


class Viewer:
    """`send` takes a message for the page, and is done when the network has taken it."""

    def __init__(
        self, station: Station, feed: Feed, disk: Executor, send: Callable[[bytes | str], Awaitable[None]]
    ) -> None:
        self._station, self._feed, self._disk, self._send = station, feed, disk, send
        self._view, self._wanted, self._clock_offset = View(), 0, 0.0
        self._last_number: int | None = None  # of the last frame sent, unless there has been a break since
        self._changed = asyncio.Event()
        self._disk_jobs: set[asyncio.Task[None]] = set()
        self.sender = asyncio.create_task(self._send_frames())
        feed.on_frame.add(self._changed.set)

    def close(self) -> None:
        self._feed.on_frame.discard(self._changed.set)
        self.sender.cancel()

    async def receive(self, text: str | bytes) -> None:
        try:
            request = _parse(text)
            answer = self._perform(request)
            # It is too small by the request's time on the way, so a frame never seems newer than it is.
            self._clock_offset = request["clock"] - 1e3 * time.monotonic()
        except P2uieError as error:
            answer = {"error": str(error)}
        self._changed.set()
        if answer:
            await self._send(json.dumps(answer))

    def _perform(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """The answer, if there is one now."""
        station, action = self._station, request["action"]
        if action == "frame":
            self._wanted = min(self._wanted + 1, MOST_IN_FLIGHT)
        elif action == "status":
            return {"status": station.status()}
        elif action == "view":
            switches = {name: checked_switch(name, request[name]) for name in ("visible", "wipe", "tracking")}
            self._view = View(**switches, width=checked_number("width", request["width"], 1, 1e5))
            self._last_number = None
        elif action == "set":
            station.change(request["settings"])
            return {"done": ""}
        elif action == "snapshot":
            self._start_disk_job(station.snapshot, self._feed.newest and self._feed.newest.pictures)
        elif action == "record":
            self._start_disk_job(station.record, checked_switch("on", request["on"]))
        elif not station.playback:
            raise P2uieError("a live picture cannot be paused or moved")
        elif action == "pause":
            station.playback.pause(checked_switch("on", request["on"]))
            return {"done": ""}
        else:
            station.playback.seek(checked_number("position", request["position"], 0, 1e10))
            return {"done": ""}
        return None

    def _start_disk_job(self, job: Callable[[Any], str], argument: Any) -> None:
        """It answers when it is done. The picture goes on meanwhile."""

        async def run() -> None:
            try:
                answer = {"done": await asyncio.wrap_future(self._disk.submit(job, argument))}
            except (P2uieError, OSError) as error:
                answer = {"error": f"Not saved: {reason(error)}"}
            await self._send(json.dumps(answer))

        if len(self._disk_jobs) >= MOST_DISK_JOBS:
            raise P2uieError("the disk is still busy with earlier requests")
        task = asyncio.create_task(run())
        self._disk_jobs.add(task)
        task.add_done_callback(self._disk_jobs.discard)

    async def _send_frames(self) -> None:
        sent = None
        while await self._changed.wait():
            self._changed.clear()
            frame, view = self._feed.newest, self._view
            if not (frame and self._wanted and view.visible):
                continue
            tracking = view.tracking and self._station.tracker() is not None
            if (frame.number, view, tracking) != sent:  # a paused picture is sent again if the view of it changes
                sent, self._wanted = (frame.number, view, tracking), self._wanted - 1
                await self._send(await self._message(frame, view, tracking))

    async def _message(self, frame: FeedFrame, view: View, tracking: bool) -> bytes:
        """The length of a JSON header in 4 bytes, the header, the picture, and for a wipe the camera's own."""
        skipped = 0 if self._last_number is None else max(frame.number - self._last_number - 1, 0)
        self._last_number = frame.number
        kinds = ["tracking" if tracking else "enhanced", *(["raw"] if view.wipe else [])]
        jpegs = await asyncio.gather(*(self._feed.jpeg(frame, kind, view.width) for kind in kinds))
        arrived = 1e3 * frame.pictures.arrived + self._clock_offset
        about = {"time": arrived, "skipped": skipped, "tracking": tracking, "lengths": list(map(len, jpegs))}
        header = json.dumps(about).encode()
        return b"".join([len(header).to_bytes(4, "big"), header, *jpegs])
