"""Several outputs at once, with real senders, viewers and servers on a private network."""

import io
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from helpers import P2UIE, difference, dive, p2uie, probe, read_frames, tool
from stream_helpers import (
    IN,
    OUT,
    camera,
    checksums,
    footage,
    gstreamer,
    is_bound,
    is_enhanced,
    private,
    rtsp_server,
    running,
    send,
    session,
    until,
    watching,
)  # fmt: skip

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.cli.live import open_outputs
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.streams.decoder import LiveDecoder
from p2uie_edge.io.streams.outputs import Publisher, RawRecording, Recording, Relay
from p2uie_edge.io.streams.packets import Format, Packet
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import as_bgr, planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.pipelines.live import LiveSession

RTP_VIEWER = "udpsrc address=127.0.0.1 port={} caps=application/x-rtp,encoding-name=H264,payload=96"


def viewed(source, width=320, height=176):
    """Ten frames as GStreamer shows them, which is what QGroundControl plays video with."""
    # A viewer that joins between key frames would draw the first ones on nothing.
    decode = "rtph264depay wait-for-keyframe=true ! h264parse ! avdec_h264 output-corrupt=false"
    decode += " ! videoconvert ! video/x-raw,format=BGR"
    with subprocess.Popen(gstreamer(f"{source} ! {decode} ! fdsink sync=false"), stdout=subprocess.PIPE) as viewer:
        data = viewer.stdout.read(10 * width * height * 3)
        viewer.kill()
    return np.frombuffer(data, np.uint8).reshape(10, height, width, 3)


def state(live, index):
    return live.status().outputs[index]


@private
def test_each_codec_is_found_relayed_and_recorded_twice(tmp_path):
    for codec, address in ("h264", IN), ("hevc", "udp265://127.0.0.1:5600"), ("hevc", IN), ("mjpeg", IN):
        path, raw, enhanced = footage(tmp_path, codec), tmp_path / "raw.mkv", tmp_path / "enhanced.mp4"
        outputs = Relay(OUT), Recording(enhanced, overwrite=True), RawRecording(raw, overwrite=True)
        with session(address, *outputs) as live:
            sender = threading.Thread(target=lambda path=path: (until(lambda: is_bound(5610)), send(path)))
            sender.start()
            assert all(map(is_enhanced, viewed(RTP_VIEWER.format(5610))))
            sender.join()
            until(lambda: live.status().frames + live.status().dropped == 45)
        assert checksums(raw) == checksums(path)
        assert len(checksums(enhanced)) == state(live, 1).written == live.status().frames - state(live, 1).dropped
        assert all(map(is_enhanced, read_frames(enhanced)))


@private
def test_a_source_takes_only_its_own_port_and_waits_for_it(caplog):
    with camera(), socket.socket(type=socket.SOCK_DGRAM) as viewer:
        viewer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as GStreamer does for QGroundControl
        viewer.bind(("0.0.0.0", 5600))
        with watching("rtp://:5600") as seen:
            until(lambda: "UDP port 5600 is in use" in caplog.text)
            viewer.close()
            until(lambda: seen)
            assert not is_bound(5601)
    until(lambda: not is_bound(5600))


@private
def test_a_multicast_camera_is_heard_and_a_stranger_on_its_port_is_not():
    tool("ip", "route", "add", "224.0.0.0/4", "dev", "lo")
    group = "rtp://239.1.1.1:5600"
    with watching(group) as seen, camera(group), closing(Relay(group)) as stranger:
        until(lambda: seen)
        for index in range(30):
            stranger.write(Timed(av.VideoFrame(64, 48), Fraction(index, 30), Fraction(1, 30)))
        count = len(seen)
        until(lambda: len(seen) > count + 10)
    assert {frame.shape for frame in seen} == {(180, 320, 3)}


def test_an_error_of_any_kind_is_reported_and_frames_go_on(monkeypatch, caplog):
    source, errors = Source(IN), [MemoryError("no memory"), RuntimeError("a fault")]
    picture = cv2.imencode(".jpg", dive())[1].tobytes()

    def receive(child):
        if errors:
            raise errors.pop()
        source.queue.backlog = 2
        for codec in "unknown", "mjpeg":
            source._accept(Packet(picture, Format(codec), True, None, time.monotonic()))
        source.stopped.wait()

    monkeypatch.setattr("p2uie_edge.io.streams.source.Child", lambda *_: io.BytesIO())
    monkeypatch.setattr("p2uie_edge.io.streams.source.SILENCE", 0.01)
    monkeypatch.setattr("p2uie_edge.io.streams.source.STALE", 1e12)  # so that a busy machine drops nothing
    monkeypatch.setattr(source, "_receive", receive)
    with closing(source.frames()) as frames:
        assert next(frames).frame.width == 160
    assert all(problem in caplog.text for problem in ("no memory", "a fault", "unknown"))


@private
def test_the_manuals_relay_works_when_it_starts_before_the_viewer_and_frees_its_port_when_killed():
    with camera(), running(*P2UIE, "enhance", "rtp://:5600", "-o", "rtp://127.0.0.1:5601", "--purpose", "tracking"):
        until(lambda: is_bound(5600))
        until(
            lambda: np.ptp((frame := viewed(RTP_VIEWER.format(5601), height=180)[-1]), axis=2).max() < 6 < frame.std()
        )
    until(lambda: not is_bound(5600))


@private
def test_the_newest_frame_wins_when_decoding_is_starved_and_every_frame_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("p2uie_edge.io.streams.source.STALE", 1e12)  # the last frame must be shown
    path, source, received, shown = footage(tmp_path, "h264", frames=91), Source(IN), [], []
    source.on_packet = received.append
    sender = threading.Thread(target=lambda: (until(lambda: is_bound(5600)), send(path)))
    sender.start()
    with closing(source.frames()) as frames:
        for timed in frames:
            shown.append(round(timed.time * 30))
            if shown[-1] == 90:
                break
            until(lambda: len(received) >= min(91, 5 * len(shown)))  # five frames come for each that is decoded
    sender.join()
    assert len(received) == len(shown) + source.lost == 91
    assert len(shown) < 25


@private
def test_a_full_disk_and_a_lost_route_stop_nothing_else_and_both_outputs_come_back(tmp_path, caplog):
    (disk := tmp_path / "disk").mkdir()
    tool("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk)
    (disk / "a-2.mkv").write_text("another dive")
    outputs = Recording(disk / "a.mkv", overwrite=True), RawRecording(disk / "raw.mp4"), Relay(OUT)
    with camera(), session(IN, *outputs, Recording(tmp_path / "other.mkv")) as live, watching(OUT) as seen:
        until(lambda: min(output.written for output in live.status().outputs) > 35)
        assert subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True).returncode
        for rule in "add pref 10 lookup local", "del pref 0", "add pref 5 ipproto udp dport 5610 unreachable":
            tool("ip", "rule", *rule.split())
        until(lambda: [output.state for output in live.status().outputs] == [*["failing"] * 3, "writing"])
        before, written = {name: (disk / name).read_bytes() for name in ("a.mkv", "raw.mp4")}, state(live, 3).written
        until(lambda: state(live, 3).written > written + 40)
        assert "No space left" in state(live, 0).problem
        (disk / "filler").unlink()
        tool("ip", "rule", "del", "pref", 5)
        seen.clear()
        until(lambda: len(seen) > 20 and {output.state for output in live.status().outputs} == {"writing"})
    assert sorted(os.listdir(disk)) == ["a-2.mkv", "a-3.mkv", "a.mkv", "raw-2.mp4", "raw.mp4"]
    assert (disk / "a-2.mkv").read_text() == "another dive"
    for name, data in before.items():
        assert (disk / name).read_bytes() == data
        assert len(read_frames(disk / name)) >= 30
    assert checksums(disk / "a-3.mkv")
    assert checksums(disk / "raw-2.mp4")
    assert "goes on in a-3.mkv" in caplog.text
    assert all(state(live, index).dropped for index in range(3))


@private
def test_a_kill_leaves_every_recording_playable(tmp_path):
    paths = [tmp_path / name for name in ("a.mkv", "b.ts", "raw.mp4")]
    with camera(), running(*P2UIE, "enhance", IN, "-o", paths[0], "-o", paths[1], "--raw", paths[2]):
        until(lambda: all(path.exists() and len(read_frames(path, 30)) == 30 for path in paths))
    for path in paths:
        assert int(probe(path, "-count_frames", "-show_streams")["streams"][0]["nb_read_frames"]) >= 30
        assert {is_enhanced(frame) for frame in read_frames(path, 30)} == {path != paths[2]}


@private
def test_from_a_real_rtsp_server_and_back_to_it_through_a_restart(tmp_path, caplog):
    server, signed = "rtsp://127.0.0.1:8554", "rtsp://pilot:secret@127.0.0.1:8554"
    outputs = Publisher(f"{signed}/enhanced"), Publisher(f"{server}/refused"), RawRecording(tmp_path / "raw.mkv")
    with session(f"{server}/video_0", *outputs) as live:
        for index, codec in enumerate(["h264", "hevc", "mjpeg"]):
            path = footage(tmp_path, codec)
            play = (
                "ffmpeg",
                "-v",
                "error",
                "-re",
                "-stream_loop",
                -1,
                "-i",
                path,
                "-c",
                "copy",
                "-rtsp_transport",
                "tcp",
            )
            with rtsp_server(tmp_path), running(*play, "-f", "rtsp", f"{signed}/video_0"):
                written = state(live, 0).written
                until(lambda written=written: state(live, 0).written > written + 10)
                assert all(map(is_enhanced, viewed(f"rtspsrc location={server}/enhanced protocols=tcp latency=0")))
                until(lambda: "401" in state(live, 1).problem)
                until(lambda index=index: len(state(live, 2).paths) > index)
            until(lambda: live.status().problem)
    for codec, path in zip(["h264", "hevc", "mjpeg"], state(live, 2).paths, strict=True):
        assert probe(path)["streams"][0]["codec_name"] == codec
        assert len(set(checksums(path)) & set(checksums(tmp_path / f"{codec}.mov"))) >= 10
    assert "secret" not in caplog.text + repr(live.status())


@private
def test_a_server_that_never_answers_holds_up_nothing_and_fails_the_command(tmp_path):
    outputs = "-o", "rtsp://127.0.0.1:8554/a", "-o", OUT
    with (
        socket.create_server(("127.0.0.1", 8554)) as server,
        camera(),
        watching(OUT) as seen,
        running(*P2UIE, "enhance", IN, *outputs) as command,
        server.accept()[0] as client,
    ):
        assert client.recv(4096).startswith(b"OPTIONS")
        count = len(seen)
        until(lambda: len(seen) > count + 5)
        client.setblocking(False)
        with pytest.raises(BlockingIOError):  # it is still waiting for its answer
            client.recv(1)
        command.send_signal(signal.SIGINT)
        assert command.wait(30) == 1
        assert "p2uie: rtsp://127.0.0.1:8554/...: " in command.stdout.read()


def test_outputs_and_listeners_come_and_go_while_a_source_is_paused_and_wound_back(tmp_path):
    frame = planar(av.VideoFrame.from_ndarray(dive(), "bgr24"))
    original, asked = as_bgr(frame), threading.Semaphore(0)

    def frames():
        for seconds in 5, 5, 5, 1, 60, 2:
            asked.acquire()
            yield Timed(frame, Fraction(seconds), Fraction(1, 30))

    source = SimpleNamespace(name="a file", rate=Fraction(30), problem="", stopped=threading.Event(), frames=frames)
    with FailsafeEnhancer(Enhancer, video=True) as failsafe, closing(LiveSession(source, failsafe)) as live:
        failsafe.load_finished.wait()
        assert live.status().since_frame is None
        recording = Recording(tmp_path / "a.mkv")
        with live.listen() as listener, live.listen() as idle:
            live.start()
            for index in range(6):
                if index == 1:
                    live.add(recording)
                if index == 5:
                    assert live.remove(recording).written == 4
                asked.release()
                pictures = listener.get()
                assert not difference(as_bgr(pictures.raw), original).any()
                assert is_enhanced(as_bgr(pictures.enhanced))
    assert (idle.dropped, live.status().frames, live.status().dropped, live.status().outputs) == (5, 6, 0, ())
    times = [float(frame["pts_time"]) for frame in probe(tmp_path / "a.mkv", "-show_frames")["frames"]]
    assert len(times) == 4
    assert times == sorted(times)
    assert times[-1] < 50


@pytest.mark.parametrize(
    ("addresses", "raw", "message"),
    [
        (["a.mkv", "./a.mkv"], None, "given as an output twice"),
        (["a.mkv"], "a.mkv", "given as an output twice"),
        (["a.mkv", IN], None, "where the source listens"),
        (["a.mkv", "udp265://127.0.0.1:5610"], None, "a relay sends H.264"),
        (["a.mkv", "rtsp:///a"], None, "which server"),
        (["a.mkv"], "rtsp://a:SECRET@127.0.0.1/a.mkv", "is recorded as"),
    ],
)
def test_a_refused_output_leaves_no_other_behind(tmp_path, monkeypatch, addresses, raw, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(P2uieError, match=message) as refusal:
        open_outputs(Source(IN), addresses, raw, None, False)
    assert "SECRET" not in str(refusal.value)
    assert not os.listdir(tmp_path)


def test_files_have_one_output_and_no_raw_recording(tmp_path):
    assert "a.mp4, b.mp4" in p2uie("enhance", DEMO_CLIP, "-o", "a.mp4", "-o", "b.mp4", code=1, cwd=tmp_path).stderr
    assert "--raw" in p2uie("enhance", DEMO_CLIP, "--raw", "a.mp4", code=1, cwd=tmp_path).stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_joining_between_key_frames_shows_nothing_until_the_next(tmp_path, codec):
    with av.open(footage(tmp_path, codec, options=f"-f {codec}"), format=codec) as container:
        stream = container.streams.video[0]
        format = Format(codec, stream.codec_context.extradata)
        coded = [packet for packet in container.demux() if packet.size]
        packets = [Packet(bytes(p), format, p.is_keyframe, index / 30, index / 30) for index, p in enumerate(coded)]
    decoder, next_key = LiveDecoder(), next(packet for packet in packets[1:] if packet.key)
    shown = [origin.time for packet in packets[3:] for _, origin in decoder.decode(packet)]
    assert shown[0] == next_key.time > packets[3].time
