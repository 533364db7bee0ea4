"""Live streams. Each test runs again inside a private network, where it meets nothing but loopback."""

import os
import signal
import socket
import time
from contextlib import closing
from fractions import Fraction

import av
import pytest
from helpers import P2UIE, difference, dive_frames, p2uie, probe, read_frames
from stream_helpers import IN, OUT, camera, is_enhanced, private, running, until, watching

from p2uie_edge import P2uieError
from p2uie_edge.io.streams.outputs import open_output
from p2uie_edge.io.video.reader import Timed


@private
def test_rtp_to_rtp_and_the_picture_returns_after_a_drop():
    with running(*P2UIE, "enhance", IN, "-o", OUT, "--bitrate", "1M") as relay, watching(OUT) as seen:
        for pause in 0, 0.2, 3:
            time.sleep(pause)
            with camera():
                seen.clear()
                until(lambda: len(seen) > 20 and is_enhanced(seen[-1]))
        relay.send_signal(signal.SIGINT)
        assert relay.wait(30) == 0
        assert "dropped to keep up" in relay.stdout.read()


@private
def test_the_output_is_payload_96_at_the_bitrate_asked():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        camera(),
        running(*P2UIE, "enhance", IN, "-o", OUT, "--bitrate", "400k"),
    ):
        receiver.bind(("127.0.0.1", 5610))
        receiver.settimeout(60)
        packets = [receiver.recv(2000)]
        while sum(packet[1] >> 7 for packet in packets) < 120:  # the marker ends a frame
            packets.append(receiver.recv(2000))
    assert {packet[1] & 127 for packet in packets} == {96}
    assert (
        sum(packet[12] & 31 == 24 and packet[15] & 31 == 7 for packet in packets) >= 3
    )  # parameter sets, for late joiners
    assert 8 * sum(len(packet) - 12 for packet in packets) / 4 == pytest.approx(400e3, rel=0.3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@private
def test_a_recording_plays_up_to_a_kill(tmp_path, name):
    path = tmp_path / name
    with camera(), running(*P2UIE, "enhance", IN, "-o", path):
        until(lambda: path.exists() and path.stat().st_size > 200_000)
    frames = read_frames(path)
    assert len(frames) >= 14
    assert all(map(is_enhanced, frames))
    assert probe(path)["streams"][0]["codec_name"] == "h264"
    assert "--overwrite" in p2uie("enhance", IN, "-o", path, code=1).stderr


def serve_rtsp(listener, connections):
    """Just enough RTSP to pass a camera's packets on over TCP. It hangs up after two seconds."""
    description = b"v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
    for _ in range(connections):
        with (
            listener.accept()[0] as client,
            client.makefile("rb") as requests,
            socket.socket(type=socket.SOCK_DGRAM) as feed,
        ):
            method = b""
            while method != b"PLAY":
                lines = list(iter(requests.readline, b"\r\n"))
                method, sequence = lines[0].split()[0], next(line for line in lines if line.startswith(b"CSeq"))
                body = description * (method == b"DESCRIBE")
                session = b"Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n" * (method == b"SETUP")
                client.sendall(
                    b"RTSP/1.0 200 OK\r\n%s%sContent-Length: %d\r\n\r\n%s" % (sequence, session, len(body), body)
                )
            feed.bind(("127.0.0.1", 5600))
            deadline = time.monotonic() + 2
            while time.monotonic() < deadline:
                packet = feed.recv(2000)
                client.sendall(b"$\0" + len(packet).to_bytes(2, "big") + packet)


@private
def test_rtsp_reconnects_and_never_shows_its_password(caplog):
    caplog.set_level("INFO")
    with (
        socket.create_server(("127.0.0.1", 8554)) as listener,
        camera(),
        watching("rtsp://pilot:secret@127.0.0.1:8554/video") as seen,
    ):
        serve_rtsp(listener, 1)
        first = len(seen)
        serve_rtsp(listener, 1)
        assert len(seen) - 10 > first > 10
    small = [frame[::2, ::2].mean(axis=(0, 1)) for frame in dive_frames()]
    assert difference(small, seen[5].mean(axis=(0, 1))).max(axis=1).min() < 2
    assert "127.0.0.1:8554" in caplog.text
    assert "secret" not in caplog.text


@private
def test_a_silent_source_is_an_error_that_destroys_nothing_and_shows_no_password(tmp_path):
    assert "no frame arrived" in p2uie("enhance", IN, "-o", tmp_path / "a.mp4", "--duration", 1, code=1).stderr
    assert not list(tmp_path.glob("*.mp4"))
    (tmp_path / "a.mp4").write_text("the last dive")
    address = "rtsp://127.0.0.1:8554/user=admin&password=SECRET&channel=1"
    result = p2uie("enhance", address, "-o", tmp_path / "a.mp4", "--duration", 0.3, "--overwrite", code=1)
    assert "127.0.0.1:8554" in result.stderr
    assert "SECRET" not in result.stdout + result.stderr
    assert (tmp_path / "a.mp4").read_text() == "the last dive"


def record(sink):
    frame = av.VideoFrame.from_ndarray(dive_frames()[0], "bgr24")
    sink.write(Timed(frame, Fraction(0), Fraction(1, 30)))


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_recorders_never_share_a_file(tmp_path, overwrite):
    path = tmp_path / "a.mkv"
    with closing(open_output(str(path), None, False)) as first:
        with pytest.raises(P2uieError, match="another run is writing it"):
            open_output(f"{tmp_path}/../{tmp_path.name}/a.mkv", None, overwrite)
        record(first)
    assert len(read_frames(path)) == 1
    with pytest.raises(P2uieError, match="exists already"):
        open_output(str(path), None, False)
    open_output(str(path), None, True).close()
    assert os.listdir(tmp_path) == ["a.mkv"]


def test_a_file_that_appears_while_a_recorder_waits_is_kept(tmp_path):
    with closing(open_output(str(tmp_path / "a.mkv"), None, False)) as sink:
        (tmp_path / "a.mkv").write_text("copied here")
        with pytest.raises(P2uieError, match="exists already"):
            record(sink)
    assert (tmp_path / "a.mkv").read_text() == "copied here"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rtp://127.0.0.1", "-o", "a.mp4"], "has a port"),
        ([IN, "-o", "a.jpg"], "a live source goes to"),
        ([IN, "-o", OUT, "--bitrate", "4"], "written like 4M"),
        (["/dev/video987", "-o", "a.mp4"], "no such camera"),
    ],
)
def test_bad_live_options(tmp_path, arguments, message):
    assert message in p2uie("enhance", *arguments, code=1, cwd=tmp_path).stderr


@pytest.mark.parametrize("address", ["rtmp://a:SECRET@127.0.0.1/x.mkv", "rtp://a:SECRET@:5600", "rtp://a:SECRET"])
def test_a_refused_output_is_shown_without_its_password(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(P2uieError) as refusal:
        open_output(address, None, False)
    assert "SECRET" not in str(refusal.value)
    assert not os.listdir(tmp_path)
