"""Recordings that are cut off or damaged, and ordinary ones that only look so."""

import random
from contextlib import closing

import av
import pytest
from helpers import ffmpeg, probe
from videos import SMALL, TONE, X265, enhanced, make, times

from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.video.reader import VideoReader

MJPEG, H264 = ("-c:v", "mjpeg", "-q:v", 2), ("-c:v", "libx264", "-preset", "veryfast", "-crf", 5)


def damage(path):
    with closing(VideoReader(path)) as reader:
        assert list(reader.frames())
    return reader.damage


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ["-movflags", "faststart"]),
        ("fragments.mp4", ["-movflags", "frag_keyframe+empty_moov", "-g", 5]),
        ("a.mkv", []),
        ("live.mkv", ["-live", 1]),
        ("a.ts", ["-c:v", "libx264"]),
        ("a.avi", ["-c:v", "mjpeg"]),
    ],
)
def test_a_recording_cut_off_gives_every_readable_frame(tmp_path, capsys, name, options):
    source = make(tmp_path / name, *options)
    enhanced(source, f"whole{source.suffix}")
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 4 // 5 | 1])
    output = enhanced(source, code=1)
    assert "cut off" in capsys.readouterr().err
    assert 30 > len(times(output)) >= len(times(source)) > 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("spoilt", [10, 24, 28, 29])
def test_a_damaged_frame_costs_no_other_and_is_reported(tmp_path, name, spoilt):
    source = make(tmp_path / name, "-g", 8)
    with av.open(source) as container:
        packet = [bytes(packet) for packet in container.demux()][spoilt]
    source.write_bytes(source.read_bytes().replace(packet, b"\xff" * 8 + packet[8:]))
    with closing(VideoReader(source)) as reader:
        reader.stream.codec_context.thread_count = 9  # as on eight cores
        assert [float(timed.time) for timed in reader.frames()] == pytest.approx(times(source), abs=1e-5)
    assert reader.damage


def test_an_mp4_without_its_index_says_so(tmp_path, capsys):
    source = make(tmp_path / "a.mp4")
    source.write_bytes(source.read_bytes()[:4000])
    assert not enhanced(source, code=1).exists()
    assert "cut off before its index" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mjpeg.avi", MJPEG),
        ("mjpeg.mov", MJPEG),
        ("raw.mjpeg", MJPEG),
        ("h264.mp4", H264),
        ("h264.ts", H264),
        ("hevc.mp4", [*X265, "-preset", "ultrafast", "-crf", 5]),
        ("ffv1.mkv", ["-c:v", "ffv1"]),
        ("mpeg4.avi", ["-q:v", 1]),
    ],
)
def test_damage_in_the_middle_is_reported(tmp_path, name, options):
    source = make(tmp_path / name, *options)
    whole = source.read_bytes()
    assert not damage(source)
    middle = probe(source, "-show_entries", "packet=pos,size")["packets"][10:20]
    largest = max(middle, key=lambda packet: int(packet["size"]))
    size = int(largest["size"])
    for spoilt in bytes(size // 4), bytes(3 * size), random.Random(0).randbytes(3 * size):
        source.write_bytes(whole)
        overwrite(source, int(largest["pos"]) + size // 2, spoilt)
        assert damage(source)


@pytest.mark.parametrize(("name", "options"), [("a.avi", []), ("a.mkv", ["-write_crc32", 0]), ("b.mkv", ["-live", 1])])
def test_whole_frames_that_vanish_are_reported(tmp_path, capsys, name, options):
    source = make(tmp_path / name, *MJPEG, *options)
    packets = probe(source, "-show_entries", "packet=pos,size")["packets"]
    start, end = (int(packet["pos"]) + int(packet["size"]) + 4 * ("mkv" in name) for packet in packets[10:14:3])
    overwrite(source, start, bytes(end - start))
    assert 10 < len(times(enhanced(source, "out.mp4", code=1))) < 30
    assert "readable frames written" in capsys.readouterr().err


def test_ordinary_oddities_are_not_damage(tmp_path):
    part = tmp_path / "part.ts"
    ffmpeg("-i", DEMO_CLIP, "-vf", SMALL, *H264, "-g", 20, part)
    (tmp_path / "joined.ts").write_bytes(part.read_bytes() * 2)
    (tmp_path / "between-key-frames.ts").write_bytes(part.read_bytes()[188 * 60 :])
    whole = make(tmp_path / "open-gop.mp4", *X265, "-preset", "ultrafast", "-g", 10, inputs=TONE)
    ffmpeg("-ss", 0.5, "-i", whole, "-c", "copy", tmp_path / "trimmed.mp4")
    ffmpeg("-ss", 0.5, "-i", whole, "-c", "copy", tmp_path / "trimmed.mkv")
    make(tmp_path / "dropped-frames.avi", *MJPEG, "-fps_mode", "passthrough", filters=f"{SMALL},select='mod(n,5)'")
    make(tmp_path / "black.avi", *MJPEG, filters="scale=640:360,geq=0:128:128")
    make(tmp_path / "padded.ts", "-c:v", "libx264", "-b:v", "2M", "-x264-params", "nal-hrd=cbr:vbv-bufsize=200")
    make(tmp_path / "b-frames.avi", "-bf", 2, inputs=TONE)
    assert {path.name: found for path in tmp_path.iterdir() if (found := damage(path))} == {}
