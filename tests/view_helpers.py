"""A running `p2uie view`, with a plain client and a real browser to look at it."""

import asyncio
import base64
import json
import os
import shutil
import signal
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np
from helpers import P2UIE, need
from stream_helpers import running
from tornado.httpclient import HTTPRequest
from tornado.websocket import websocket_connect

LAPTOP = {"viewport": {"width": 1280, "height": 720}}
TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}


@contextmanager
def station(folder, *arguments, port=0):
    """The process, with its `links`. Unless the test ended it, Ctrl-C must end it cleanly."""
    with running(*P2UIE, "view", "--no-browser", "--port", port, "--folder", folder, *arguments) as child:
        child.links, child.printed = [], ""
        for line in child.stdout:
            child.printed += line
            if line.startswith("  http"):
                child.links.append(line.strip())
            elif child.links:
                break
        assert child.links, child.printed
        child.link = child.links[0]
        yield child
        if child.poll() is None:
            os.kill(child.pid, signal.SIGINT)
            child.printed += child.stdout.read()
            assert child.wait(60) == 0, child.printed
        assert "Traceback" not in child.printed, child.printed


def decode(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


class Frame(NamedTuple):
    header: dict
    pictures: list


class Client:
    """Speaks the page's protocol."""

    def __init__(self, link, **headers):
        async def connect():
            address = link.replace("http", "ws", 1).replace("/?", "/socket?") + ("" if "?" in link else "socket")
            return await websocket_connect(HTTPRequest(address, headers=headers))

        self._loop, self.frames = asyncio.new_event_loop(), []
        self._socket = self._loop.run_until_complete(connect())

    def write(self, text):
        async def write():
            await self._socket.write_message(text, binary=isinstance(text, bytes))

        self._loop.run_until_complete(write())

    def send(self, action, **fields):
        self.write(json.dumps({"action": action, "clock": 0} | fields))

    def read(self):
        """An answer, a Frame, or None if the server has closed the connection."""

        async def read():
            return await asyncio.wait_for(self._socket.read_message(), 120)

        message = self._loop.run_until_complete(read())
        if not isinstance(message, bytes):
            return message and json.loads(message)
        end = 4 + int.from_bytes(message[:4], "big")
        header = json.loads(message[4:end])
        starts = np.cumsum([end, *header["lengths"]])[:-1]
        self.frames.append(Frame(header, [decode(message[start:]) for start in starts]))
        return self.frames[-1]

    def ask(self, action, **fields):
        self.send(action, **fields)
        while isinstance(answer := self.read(), Frame):
            pass
        return answer

    def status(self):
        return self.ask("status")["status"]

    def frame(self):
        self.send("frame")
        return self.read()

    def view(self, visible=True, wipe=False, tracking=False, width=2000):
        self.send("view", visible=visible, wipe=wipe, tracking=tracking, width=width)


@contextmanager
def chromium():
    """Every name under .test leads to this machine, and no other name leads anywhere."""
    from playwright.sync_api import expect, sync_playwright

    need(shutil.which("chromium"), "chromium is not installed")
    expect.set_options(timeout=120_000)  # the first run compiles kernels
    names = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[names, "--disable-gpu"])


@contextmanager
def opened(browser, link, screen=LAPTOP, own_clock=False):
    """A page that must raise no error, and ask nothing of any other address."""
    page, errors, addresses = browser.new_page(**screen), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    if own_clock:
        page.clock.install()
    page.goto(link)
    yield page
    page.close()
    assert not errors
    assert all(address.startswith(link.partition("?")[0]) for address in addresses)


def canvas(page):
    return decode(base64.b64decode(page.evaluate("document.querySelector('canvas').toDataURL()").partition(",")[2]))
