"""Playing videos and bags as a live source."""

import time
from contextlib import closing, contextmanager
from itertools import islice

import cv2
import numpy as np
import pytest
from bag_helpers import KINDS, START, record, record_images
from helpers import difference, dive, ffmpeg
from stream_helpers import until
from test_bags_video import RAW, blueos, packets_of, played

from p2uie_edge import P2uieError
from p2uie_edge.io.bags.bag import Bag
from p2uie_edge.io.playback import Playback
from p2uie_edge.io.video.pixels import as_bgr


@contextmanager
def playing(path, **options):
    playback = Playback(path, **options)
    try:
        yield playback, playback.frames()
    finally:
        playback.stopped.set()


def counting_clip(path, *options, seconds=8):
    """At 10 Hz, with a key frame every 3 s. A frame's level is 16 plus twice its number."""
    source = f"color=s=64x48:r=10:d={seconds},format=yuv420p,geq=lum=16+2*N:cb=128:cr=128"
    ffmpeg("-f", "lavfi", "-i", source, "-g", 30, "-sc_threshold", 0, "-qp", 1, *options, path)
    return path


def number(timed):
    return round((timed.frame.to_ndarray()[:48].mean() - 16) / 2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
def test_a_seek_gives_the_frame_at_that_position(tmp_path, name):
    with playing(counting_clip(tmp_path / name)) as (playback, frames):
        assert [number(timed) for timed in islice(frames, 3)] == [0, 1, 2]
        playback.pause(True)
        # A bare stream does not state its length, so only what has been played can be reached.
        for position in (0.1, 0) if name == "a.h264" else (5.5, 0.25, 7.9, 3.0, 0):
            playback.seek(position)
            assert number(next(frames)) == int(position * 10)
            assert playback.position == pytest.approx(position, abs=0.06)
            playback.repeat()
            assert number(next(frames)) == int(position * 10)


def test_it_keeps_the_files_pace_and_pauses_at_the_end_unless_it_loops(tmp_path):
    clip = counting_clip(tmp_path / "a.mp4", seconds=0.5)
    with playing(clip) as (playback, frames):
        started = time.monotonic()
        assert [number(timed) for timed in islice(frames, 5)] == [0, 1, 2, 3, 4]
        assert time.monotonic() - started >= 0.4
        playback.repeat()
        assert number(next(frames)) == 4
        assert playback.paused
        playback.pause(False)
        assert number(next(frames)) == 0
    with playing(clip, loop=True) as (playback, frames):
        shown = list(islice(frames, 7))
    assert [number(timed) for timed in shown] == [0, 1, 2, 3, 4, 0, 1]
    assert min(np.diff([timed.time for timed in shown])) > 0


def test_a_video_is_shown_as_a_player_shows_it(tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), dive())
    ffmpeg("-i", tmp_path / "in.png", "-vf", "setsar=2", "-pix_fmt", "yuv420p", "-crf", 1, tmp_path / "wide.mp4")
    ffmpeg("-i", tmp_path / "wide.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    ffmpeg("-i", tmp_path / "turned.mp4", "-vf", "scale=90:320", tmp_path / "shown.png")
    with playing(tmp_path / "turned.mp4") as (_, frames):
        assert difference(as_bgr(next(frames).frame), cv2.imread(str(tmp_path / "shown.png"))).mean() < 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_plays_and_seeks(tmp_path, kind):
    cameras = "/left/image_raw", "/right/image_raw/compressed"
    bag = record(tmp_path / "bag", kind, cameras, range(0, 90, 3))
    with pytest.raises(P2uieError, match="--topic /left/image_raw"):
        Playback(bag)
    for topic in cameras:
        with playing(bag, topic=topic) as (playback, frames):
            assert playback.rate == 10
            next(frames)
            playback.pause(True)
            until(lambda: playback.duration == pytest.approx(2.9))
            for index in 60, 9, 87:
                playback.seek(index / 30 + 0.02)
                shown = as_bgr(next(frames).frame)
                assert np.argmin([difference(shown, dive(index=i)).mean() for i in range(0, 90, 3)]) == index // 3


def test_twelve_bits_in_a_bag_are_not_black(tmp_path):
    grey = cv2.cvtColor(dive(), cv2.COLOR_BGR2GRAY)
    bag = record_images(tmp_path / "bag", [("/cam", START, grey.astype(np.uint16) * 16 + 5, "mono16")])
    with playing(bag) as (_, frames):
        assert difference(as_bgr(next(frames).frame)[..., 1], grey).mean() < 2


def test_what_cannot_be_played_is_named(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), dive())
    (tmp_path / "a.mp4").write_text("no video")
    for name, cause in {"a.png": "a photo cannot", "a.mp4": "not a readable video", "b.mp4": "no such file"}.items():
        with pytest.raises(P2uieError, match=cause):
            Playback(tmp_path / name)
    with playing(clip := counting_clip(tmp_path / "b.mp4")) as (playback, frames):
        next(frames)
        clip.unlink()
        playback.seek(4)
        playback.repeat()
        next(frames)
        assert "no such file" in playback.problem


@pytest.mark.parametrize("container", ["mcap", "ts"])
@pytest.mark.parametrize("format", ["h264", "h265"])
def test_a_seek_between_key_frames_shows_a_whole_picture(tmp_path, format, container):
    packets = packets_of(tmp_path, format)
    expected = played(stream := tmp_path / f"stream.{RAW[format]}", packets)
    if container == "ts":
        ffmpeg("-r", 30, "-i", stream, "-c", "copy", path := tmp_path / "a.ts")
    else:
        path = blueos(tmp_path, packets, format)
    with playing(path) as (playback, frames):
        next(frames)
        playback.pause(True)
        until(lambda: playback.duration > 1.25)
        for index in 25, 39, 7:
            playback.seek(index / 30)
            assert difference(as_bgr(next(frames).frame), expected[index]).mean() < 3
        assert not playback.damage


@pytest.mark.parametrize("kind", KINDS)
def test_a_bags_index_spares_reading_from_the_start(tmp_path, kind):
    with closing(Bag(record(tmp_path / "bag", kind, frames=range(90)))) as bag:
        every = [message.time for message in bag.messages("/cam/image_raw")]
        later = [message.time for message in bag.messages("/cam/image_raw", since=every[70])]
        assert 20 <= len(later) < 50
        assert later == every[-len(later) :]
        assert max(message.time for message in bag.messages(None, 2**63 - 1)) == every[-1] + 1
        assert not bag.damage
