"""FFmpeg's real V4L2 reader, on a fake driver."""

import logging
import threading
from contextlib import closing
from itertools import islice

import pytest
from helpers import ROOT, ffmpeg, probe, tool

from p2uie_edge.io.streams.outputs import RawRecording
from p2uie_edge.io.streams.source import Source


@pytest.fixture
def camera(tmp_path, monkeypatch):
    def plug_in(fault):
        tool("gcc", "-shared", "-fPIC", "-o", tmp_path / "driver.so", ROOT / "tests/fake_v4l2.c")
        (tmp_path / "video0").touch()
        for name, value in {
            "LD_PRELOAD": tmp_path / "driver.so",
            "STARTS": tmp_path / "starts",
            "FAULT": fault,
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr("p2uie_edge.io.streams.source.STALE", 1e12)  # so that a busy machine drops nothing
        source = Source("/dev/video0")
        source._address, source.queue.backlog = str(tmp_path / "video0"), 1000
        deadline.append(threading.Timer(60, source.stopped.set))
        deadline[0].start()
        return source

    deadline = []
    yield plug_in
    deadline[0].cancel()


def numbers(source, count):
    """Of the first frames, read only after the camera is closed."""
    with closing(source.frames()) as frames:
        kept = list(islice(frames, count))
    return [bytes(timed.frame.planes[0])[0] - 16 for timed in kept]


def test_frames_outlive_the_camera_and_can_be_recorded_raw(tmp_path, camera):
    source = camera("none")
    with closing(RawRecording(tmp_path / "raw.mkv")) as recording:
        source.on_packet = recording.write
        assert numbers(source, 30) == list(range(1, 31))
    assert probe(tmp_path / "raw.mkv")["streams"][0]["pix_fmt"] == "yuyv422"
    recorded = ffmpeg("-i", tmp_path / "raw.mkv", "-fps_mode", "passthrough", "-f", "rawvideo", "-")
    assert list(recorded[:: 2 * 64 * 48][:30]) == list(range(17, 47))


def test_a_bad_buffer_costs_one_frame_and_no_reopening(tmp_path, camera):
    source = camera("bad")
    assert numbers(source, 30) == [*range(1, 20), *range(21, 32)]
    assert (source.lost, (tmp_path / "starts").read_text()) == (1, "start\n")


@pytest.mark.parametrize(("fault", "problem"), [("hang", "no data arrives"), ("unplug", "No such device")])
def test_a_camera_that_hangs_or_is_unplugged_is_reported_and_reopened(tmp_path, camera, caplog, fault, problem):
    caplog.set_level(logging.WARNING)
    assert len(numbers(camera(fault), 30)) == 30
    assert f"/dev/video0: {problem}" in caplog.text
    assert (tmp_path / "starts").read_text() == 2 * "start\n"
