"""Serves the page. The picture and every change go over one WebSocket, which no other site's page may open."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from p2uie_edge.errors import reason
from p2uie_edge.view.access import Access
from p2uie_edge.view.feed import Feed
from p2uie_edge.view.station import Station
from p2uie_edge.view.viewer import Viewer

PAGE = Path(__file__).with_name("page")
MOST_VIEWERS = 32
LONGEST_REQUEST = 4096  # bytes
PING = 15  # seconds; a viewer that has gone without a word is dropped after twice this
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
log = logging.getLogger(__name__)


class _Handler(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)


class _Guarded(_Handler):
    def prepare(self) -> None:
        token = self.request.query_arguments.get("token", [b""])[0]
        if not self.settings["access"].allows(self.request.headers.get("Host", ""), token):
            self.refuse(403, "Open the whole link that p2uie view printed.")

    def refuse(self, code: int, message: str) -> None:
        self.set_status(code)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(message)


class _Page(_Guarded):
    def get(self) -> None:
        self.finish((PAGE / "index.html").read_bytes())

    head = get


class _PageFile(_Handler, StaticFileHandler):
    """The page's scripts and styles. They are the same for everyone, and so need no token."""

    def get_content_type(self) -> str:
        return _TYPES[Path(self.path).suffix]


class _Socket(_Guarded, WebSocketHandler):
    """Tornado refuses the handshake if its Origin is not its Host, and browsers always state the Origin."""

    def initialize(self, station: Station, feed: Feed, disk: Executor) -> None:
        self._station, self._feed, self._disk = station, feed, disk
        self._viewer: Viewer | None = None

    def prepare(self) -> None:
        if len(self._feed.on_frame) >= MOST_VIEWERS:
            self.refuse(503, f"It has {MOST_VIEWERS} viewers already.")
        else:
            super().prepare()

    def open(self, *_: Any, **__: Any) -> None:
        self.set_nodelay(True)
        self._viewer = Viewer(self._station, self._feed, self._disk, self._send)
        self._viewer.sender.add_done_callback(self._sender_ended)

    def _sender_ended(self, sender: asyncio.Task[None]) -> None:
        if not sender.cancelled():
            self.log_exception(None, sender.exception(), None)
        self.close()  # the page connects again

    def log_exception(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and not isinstance(error, HTTPError):  # Tornado's own log is not shown, and would hold the token
            log.error("a viewer was dropped: %s", reason(error))

    async def on_message(self, message: str | bytes) -> None:
        """No further request is read until this one's answer has gone."""
        if self._viewer:
            await self._viewer.receive(message)

    def on_close(self) -> None:
        if self._viewer:
            self._viewer.close()

    async def _send(self, message: bytes | str) -> None:
        with suppress(WebSocketClosedError):
            await self.write_message(message, binary=isinstance(message, bytes))


async def serve(station: Station, access: Access, on_ready: Callable[[], None]) -> None:
    """Starts the station's session, and runs until it is cancelled."""
    feed = Feed(station)
    with ThreadPoolExecutor(1, "p2uie-disk") as disk, station.session.listen() as mailbox:
        routes: Any = [
            ("/", _Page),
            (r"/page/(\w+\.(?:js|css|svg))", _PageFile, {"path": str(PAGE)}),
            ("/socket", _Socket, {"station": station, "feed": feed, "disk": disk}),
        ]
        application = Application(
            routes, access=access, websocket_max_message_size=LONGEST_REQUEST, websocket_ping_interval=PING
        )
        server = HTTPServer(application, max_body_size=0, idle_connection_timeout=PING, body_timeout=PING)
        server.add_sockets(access.sockets)
        following = asyncio.create_task(feed.follow(mailbox))
        station.session.start()
        on_ready()
        try:
            while not following.done():
                station.apply_settings()
                await asyncio.wait([following], timeout=0.2)
            following.result()
        finally:
            server.stop()
