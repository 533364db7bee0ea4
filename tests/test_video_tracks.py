"""Every camera is enhanced, and all else in a recording is kept or named."""

import cv2
import pytest
from helpers import difference, dive, enhance, ffmpeg, p2uie, probe, tool
from videos import TONE, X265, enhanced, pictures, short, times, track_bytes, video, with_box

SPHERICAL = "Spherical=true", "Stitched=true", "StitchingSoftware=x", "ProjectionType=equirectangular"


def joined(path, *parts, options=()):
    inputs = [argument for part in parts for argument in ("-i", part)]
    maps = [argument for index in range(len(parts)) for argument in ("-map", index)]
    ffmpeg(*inputs, *maps, "-c", "copy", *options, path)
    return path


def side_data(path):
    return {entry["side_data_type"]: entry for entry in video(path).get("side_data_list", [])}


@pytest.mark.parametrize("name", ["two.mp4", "two.mkv"])
def test_each_camera_is_enhanced_as_it_would_be_alone(tmp_path, capsys, name):
    lenses = short(tmp_path / "a.mp4", inputs=TONE), short(tmp_path / "b.mp4", filters="scale=128:72,hflip,hue=h=-50")
    output = enhanced(joined(tmp_path / name, *lenses, options=["-metadata:s:v:1", "title=Bow, with depth overlay"]))
    assert not capsys.readouterr().err
    for track, lens in enumerate(lenses):
        assert difference(pictures(output, track=track), pictures(enhanced(lens, f"{track}.mp4"))).mean() < 1.5
        assert difference(pictures(output, track=track), pictures(lens)).mean() > 8


@pytest.mark.parametrize(
    ("options", "title"),
    [
        (["-c:v", "ffv1", "-pix_fmt", "gray16le"], ""),
        (["-c:v", "rawvideo", "-pix_fmt", "gray"], "alpha"),
        (["-c:v", "libx264"], "Depth map"),
        (["-c:v", "mjpeg"], "thumbnails"),
    ],
)
def test_other_picture_tracks_are_copied_even_if_they_come_first(tmp_path, capsys, options, title):
    other, camera = short(tmp_path / "other.mkv", *options), short(tmp_path / "camera.mkv")
    source = joined(tmp_path / "a.mkv", other, camera, options=["-metadata:s:v:0", f"title={title}"])
    output = enhanced(source)
    assert "is not a camera's picture" in capsys.readouterr().err
    assert track_bytes(output, "v:1") == track_bytes(other, "v")
    assert probe(output)["streams"][1]["pix_fmt"] == video(other)["pix_fmt"]
    assert times(output, "v:1") == pytest.approx(times(source, "v:0"), abs=1e-3)
    assert difference(pictures(output), pictures(camera)).mean() > 10


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_cover_art_stays_cover_art(tmp_path, capsys, name):
    cover, clip = tmp_path / "cover.jpg", short(tmp_path / "clip.mp4")
    cv2.imwrite(str(cover), dive())
    if name == "a.mkv":
        source = joined(tmp_path / name, clip, options=["-attach", cover, "-metadata:s:t", "mimetype=image/jpeg"])
    else:
        source = joined(tmp_path / name, clip, cover, options=["-disposition:v:1", "attached_pic"])
    output = enhanced(source, "out.mkv" if name == "a.mkv" else "out.mp4")
    assert not capsys.readouterr().err
    assert [stream["disposition"]["attached_pic"] for stream in probe(output)["streams"]] == [0, 1]
    assert track_bytes(output, "v:1") == cover.read_bytes()
    assert len(probe(enhanced(source, "out.avi"))["streams"]) == 1
    assert "avi cannot hold cover art" in capsys.readouterr().err


@pytest.mark.parametrize("codec_id", [b"D_WEBVTT/SUBTITLES", b"S_TEXT/WEBVTT"])
def test_webvtt_is_kept_or_named(tmp_path, capsys, codec_id):
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n00:00.000 --> 00:00.150\nDepth 3 m\n")
    source = joined(tmp_path / "a.mkv", short(tmp_path / "a.mp4"), tmp_path / "a.vtt", options=["-write_crc32", 0])
    source.write_bytes(source.read_bytes().replace(b"D_WEBVTT/SUBTITLES", codec_id.ljust(18, b"\0")))
    text = ffmpeg("-i", enhanced(source), "-f", "srt", "-").decode()
    assert "00:00:00,000 --> 00:00:00,150" in text and "Depth 3 m" in text
    assert not capsys.readouterr().err
    enhanced(source, "out.mp4")
    assert "mp4 cannot hold subtitle track 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("codec", "channels", "target"),
    [("pcm_s16le", 2, "mp4"), ("pcm_s32le", 4, "mp4"), ("flac", 1, "mp4"), ("libvorbis", 2, "mov"), ("flac", 2, "avi")],
)
def test_audio_that_players_misread_is_converted(tmp_path, capsys, codec, channels, target):
    source = short(tmp_path / "a.mkv", "-c:a", codec, "-ac", channels, inputs=TONE)
    output = enhanced(source, f"out.{target}")
    assert "converted to AAC" in capsys.readouterr().err
    audio = probe(output)["streams"][1]
    assert (audio["codec_name"], audio["channels"]) == ("aac", channels)
    assert len(ffmpeg("-i", output, "-ac", 1, "-f", "u8", "-")) == pytest.approx(9600, abs=2100)


@pytest.mark.parametrize("options", [[], X265], ids=["h264", "hevc"])
def test_a_360_video_keeps_its_projection(tmp_path, capsys, options):
    source = short(tmp_path / "a.mp4", *options)
    tool("exiftool", "-overwrite_original", *(f"-XMP-GSpherical:{tag}" for tag in SPHERICAL), source)
    for name in "out.mp4", "out.mkv":
        output = enhanced(source, name)
        assert side_data(output)["Spherical Mapping"]["projection"] == "equirectangular"
        assert difference(pictures(output), pictures(source)).mean() > 10
    assert not capsys.readouterr().err
    assert not side_data(enhanced(source, "compare.mp4", compare=True))  # where it would be false
    assert "spherical (360) projection" in capsys.readouterr().err


def test_a_stereo_layout_is_kept_only_where_it_is_true(tmp_path, capsys):
    source = short(tmp_path / "a.mkv", "-metadata:s:v", "stereo_mode=left_right")
    assert side_data(enhanced(source))["Stereo 3D"]["type"] == "side by side"
    assert not capsys.readouterr().err
    assert not side_data(enhanced(source, "compare.mkv", compare=True))
    assert "stereo 3D layout" in capsys.readouterr().err


def test_what_is_not_kept_is_named(tmp_path, capsys):
    tags = "-metadata", "make=Acme", "-metadata", "title=Reef", "-metadata:s:v", "language=fra"
    source = short(tmp_path / "a.mov", "-c:v", "prores_ks", "-profile:v", 4, "-pix_fmt", "yuv444p10le", *tags)
    with_box(source, [b"moov", b"udta"], b"LENSLKO1234567")
    source.write_bytes(source.read_bytes() + b"\0\0\0\x0cmakr1234" + b"\xff\x01gyroscope" * 100)
    output = enhanced(source, "out.avi")
    notes = capsys.readouterr().err
    for loss in "12-bit samples", "4:4:4 chroma", "make", "language", "(LENS, makr)", "1,100 bytes appended":
        assert loss in notes
    assert "title" not in notes and probe(output)["format"]["tags"]["title"] == "Reef"


def test_a_change_of_frame_size_is_named(tmp_path, capsys):
    parts = [short(tmp_path / f"{size}.h264", filters=f"scale={size}") for size in ("160x96", "128x72")]
    (tmp_path / "a.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert pictures(enhanced(tmp_path / "a.h264", "out.mp4")).shape == (12, 96, 160, 3)
    assert "changes of frame size" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi", "a.ts"])
def test_an_ordinary_recording_gets_no_note(tmp_path, capsys, name):
    about = (
        []
        if name in ("a.avi", "a.ts")
        else ["-metadata", "creation_time=2024-05-06T07:08:09Z", "-timecode", "01:02:03:04"]
    )
    enhanced(short(tmp_path / name, *about, inputs=TONE))
    assert not capsys.readouterr().err


def test_a_cameras_data_in_each_frame_is_kept(tmp_path, capsys):
    source = short(tmp_path / "a.mp4")
    data = source.read_bytes()
    at = data.index(b"x264 - core") - 16  # the encoder's own message, which follows a UUID
    source.write_bytes(data[:at] + b"A maker's UUID: depth=12" + data[at + 24 :])
    assert b"depth=12" in track_bytes(enhanced(source), "v")
    assert not capsys.readouterr().err


def test_the_backend_is_named_once_and_no_camera_remembers_the_last_file(tmp_path, monkeypatch):
    lens = short(tmp_path / "a.mp4")
    sources = [joined(tmp_path / name, lens, lens) for name in ("b.mp4", "c.mp4")]
    assert p2uie("enhance", *sources, "-o", tmp_path / "out").stdout.count("runs on the") == 1
    monkeypatch.setattr("p2uie_edge.io.video.writer.CRF", 0)  # lossless, since x264's choices vary from run to run
    assert enhance(*sources, output=tmp_path / "exact") == 0
    first, second = (pictures(tmp_path / "exact" / source.name, track=1) for source in sources)
    assert difference(first, second).max() == 0
