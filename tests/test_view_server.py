"""`p2uie view` as a command and as a server."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
from helpers import P2UIE, difference, dive, ffmpeg, p2uie, read_frames, tool
from stream_helpers import IN, OUT, camera, is_enhanced, private, running, until, watching
from tornado.httpclient import HTTPClientError
from view_helpers import Client, decode, station

from p2uie_edge.io.video.pixels import as_yuv, planar
from p2uie_edge.view.folder import Folder
from p2uie_edge.view.jpeg import encode_jpeg

BAD_SETTINGS = [
    None, [], "strength", {"strength": "0.5"}, {"strength": True}, {"strength": None}, {"strength": [0.5]},
    {"strength": float("nan")}, {"brightness": float("inf")}, {"brightness": 10**400}, {"saturation": -0.1},
    {"desnow": 1}, {"enabled": "false"}, {"strength": 0.5, "brightness": 9}, {"strength": 0.5, "folder": "elsewhere"},
]  # fmt: skip
BAD_REQUESTS = [
    *({"action": "set", "settings": settings} for settings in BAD_SETTINGS),
    *({"action": "seek", "position": position} for position in (float("nan"), -1, 1e300, "1", None)),
    {"action": "set"}, {"action": "quit"}, {"action": ["set"]}, {"action": "pause", "on": 0},
    {"action": "record", "on": "yes"}, {"action": "record", "on": True, "path": "a.mp4"},
    {"action": "snapshot", "name": "../a.jpg"}, {"action": "snapshot", "clock": float("nan")},
    {"action": "view", "visible": True, "wipe": True, "tracking": False, "width": 0},
]  # fmt: skip


def get(link, path=None, method="GET", **headers):
    url = urlsplit(link)
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request(method, path or f"/?{url.query}", headers=headers)
        return connection.getresponse().status


def test_bad_requests_are_refused_and_change_nothing(tmp_path):
    def state():
        status = client.status()
        return status["settings"], status["playback"], status["outputs"], status["command"]

    with station(tmp_path / "saved", "--strength", 0.8) as server:
        client = Client(server.link)
        client.frame()
        client.ask("pause", on=True)
        client.ask("seek", position=1)
        until(lambda: not client.status()["playback"]["seeking"] and client.status()["silence"] > 0.2)
        before = state()
        assert before[0]["strength"] == 0.8
        texts = [json.dumps({"clock": 0} | request) for request in BAD_REQUESTS]
        for text in *texts, "", "null", "[]", '"set"', "{", "[" * 4000, b"\xff\xfe\xfd":
            client.write(text)
            assert list(client.read()) == ["error"], text
        huge = Client(server.link)
        huge.write(json.dumps({"action": "set", "clock": 0, "settings": {"strength": 0.1}}) + " " * 5000)
        assert huge.read() is None
        assert get(server.link, method="POST") == 405
        for path in "/page/../server.py", "/page/%2e%2e/server.py", "/page/index.html", "/page/none.js":
            assert get(server.link, path) == 404
        assert state() == before
        assert not list(tmp_path.glob("saved/*"))

        # What a tunnel sends is let in, and a name that anyone could own is not.
        for host, code in {"localhost:9000": 200, "[::1]": 200, "127.0.0.1.other.test": 403, "other.test": 403}.items():
            assert get(server.link, Host=host) == code
        for origin in "http://other.test", "http://127.0.0.1:1", "null":
            with pytest.raises(HTTPClientError, match="403"):
                Client(server.link, Origin=origin)


@private
def test_beyond_loopback_the_token_is_needed(tmp_path, monkeypatch):
    tool("ip", "address", "add", "10.9.8.7/32", "dev", "lo", "label", "lo:1")
    with station(tmp_path, IN, port=8642) as server:
        assert server.links == ["http://127.0.0.1:8642/"]
        with pytest.raises(ConnectionRefusedError):
            get("http://10.9.8.7:8642/")
    tokens = []
    for host in "10.9.8.7", "0.0.0.0":
        with station(tmp_path, IN, "--host", host) as server:
            bare, _, token = server.link.partition("?token=")
            tokens.append(token)
            assert get(server.link) == 200
            assert token not in json.dumps(Client(server.link).status())
            for link in bare, f"{bare}?token=", server.link[:-1], f"{bare}?token=%ff%c3%a9":
                assert get(link) == get(link, Host="localhost") == 403
                with pytest.raises(HTTPClientError, match="403"):
                    Client(link)
            with pytest.raises(HTTPClientError, match="403"):
                Client(server.link, Origin="http://other.test")
    assert len(set(tokens)) == 2
    assert min(map(len, tokens)) >= 22
    monkeypatch.setenv("P2UIE_VIEW_TOKEN", "short")
    assert "at least 16" in p2uie("view", "--host", "0.0.0.0", code=1).stderr
    monkeypatch.setenv("P2UIE_VIEW_TOKEN", tokens[0])
    with station(tmp_path, IN, "--host", "10.9.8.7") as server:
        assert server.link.endswith(tokens[0])


@private
def test_viewers_change_nothing_for_each_other_or_for_the_outputs(tmp_path):
    recording = tmp_path / "dive.mkv"
    with camera(), watching(OUT) as relayed, station(tmp_path, IN, "-o", OUT, "-o", recording) as server:
        pilot, stalled, hidden = (Client(server.link) for _ in range(3))
        until(lambda: is_enhanced(pilot.frame().pictures[0]), 120)
        assert len(pilot.frames[-1].pictures) == 1
        assert "live picture" in pilot.ask("pause", on=True)["error"]
        hidden.view(visible=False)
        hidden.send("frame")
        stalled.frame()
        stalled.send("frame")
        pilot.view(wipe=True, tracking=True, width=160)
        until(lambda: pilot.frame().header["tracking"], 120)
        start = len(relayed)
        for _ in range(30):
            tracking, raw = pilot.frame().pictures
        assert tracking.shape == raw.shape == (90, 160, 3)
        assert np.ptp(tracking, axis=2).max() <= 2
        assert not is_enhanced(raw)
        until(lambda: len(relayed) > start + 10)

        hidden.status()
        stalled.status()
        assert (len(hidden.frames), len(stalled.frames)) == (0, 2)
        assert stalled.frame().header["skipped"] >= 28  # it goes on from the newest
        server.kill()
        server.wait()
    for frame in *relayed[start:], read_frames(recording, 10_000)[-1]:
        assert is_enhanced(frame)
        assert np.ptp(frame, axis=2).mean() > 5


@private
def test_no_password_reaches_the_page_or_the_terminal(tmp_path):
    with station(tmp_path, "rtsp://admin:hunter2@127.0.0.1:8554/hunter2?key=hunter2") as server:
        client = Client(server.link)
        until(lambda: "refused" in client.status()["problem"])
        client.ask("set", settings={"enabled": False})
        status = client.status()
    assert status["command"].startswith("p2uie view rtsp://127.0.0.1:8554/... --strength 0 ")
    assert status["redacted"]
    assert "hunter2" not in json.dumps(status) + server.printed


def test_the_browser_is_opened_and_a_port_in_use_is_named(tmp_path, monkeypatch):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    with running(*P2UIE, "view", "--port", 0, "--folder", tmp_path):
        until(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text())
        link = (tmp_path / "opened").read_text().strip()
        assert get(link) == 200
        port = urlsplit(link).port
        assert f"port {port} (Address already in use)" in p2uie("view", "--port", port, code=1).stderr


def test_saving_never_replaces_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda _: "now")
    for name in "now.jpg", "now.mp4":
        (tmp_path / name).write_text("old")
    (tmp_path / "now-2.jpg").symlink_to(tmp_path / "elsewhere")
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(Folder(tmp_path).save_snapshot, [bytes([number]) for number in range(20)]))
    assert [path.read_bytes()[0] for path in paths] == list(range(20))
    with closing(Folder(tmp_path).new_recording(None)) as one, closing(Folder(tmp_path).new_recording(None)) as two:
        assert [os.path.basename(recording.name) for recording in (one, two)] == ["now-2.mp4", "now-3.mp4"]
    assert (tmp_path / "now.jpg").read_text() == (tmp_path / "now.mp4").read_text() == "old"
    assert not (tmp_path / "elsewhere").exists()


@private
def test_a_full_disk_is_reported_and_the_picture_goes_on(tmp_path):
    tool("mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", tmp_path)
    with station(tmp_path) as server:
        client = Client(server.link)
        client.frame()
        assert "No space left" in client.ask("snapshot")["error"]
        assert not list(tmp_path.iterdir())
        client.ask("record", on=True)
        until(lambda: "No space left" in client.status()["outputs"][0]["problem"] and client.status()["free"] == 0)
        assert client.frame().header["time"] is not None
        assert "No space left" in client.ask("record", on=False)["error"]


@pytest.mark.parametrize(
    ("layout", "matrix", "levels"),
    [("yuv420p", "bt709", "tv"), ("yuv420p", "smpte170m", "pc"), ("yuv420p10le", "bt2020nc", "tv")],
)
def test_jpegs_keep_the_colours(tmp_path, layout, matrix, levels):
    colours = np.array([[[200, 120, 10], [20, 40, 220]], [[30, 210, 40], [250, 250, 250]]], np.uint8)
    picture = colours.repeat(32, 0).repeat(34, 1)
    (tmp_path / "in.raw").write_bytes(picture.tobytes())
    scale = f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={levels}:flags=accurate_rnd,format={layout}"
    tags = "-colorspace", matrix, "-color_range", levels, "-c:v", "ffv1"
    ffmpeg(
        "-f",
        "rawvideo",
        "-s",
        "68x64",
        "-pix_fmt",
        "bgr24",
        "-i",
        tmp_path / "in.raw",
        "-vf",
        scale,
        *tags,
        tmp_path / "a.mkv",
    )
    with av.open(tmp_path / "a.mkv") as video:
        frame = planar(next(video.decode()))
    assert difference(decode(encode_jpeg(as_yuv(frame), 100))[16::32, 17::34], colours).max() <= 3
    assert difference(decode(encode_jpeg(as_yuv(frame), 100, 2))[8::16, 8::17], colours).max() <= 3


def test_a_jpeg_may_have_an_odd_size():
    frame = planar(av.VideoFrame.from_ndarray(dive(161, 91), "bgr24"))
    assert difference(decode(encode_jpeg(as_yuv(frame), 100)), dive(161, 91)).mean() < 2


def test_a_stop_signal_finishes_the_pages_recording(tmp_path):
    with station(tmp_path) as server:
        client = Client(server.link)
        client.ask("record", on=True)
        until(lambda: client.frame() and client.status()["recording"] > 0.5)
        client.send("frame")
        server.terminate()
        assert server.wait(60) == 0
    (recording,) = tmp_path.glob("[!.]*")
    assert read_frames(recording)
    assert not list(tmp_path.glob(".p2uie*"))
