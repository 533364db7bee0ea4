"""Recordings as cameras write them, made and checked with the system's own FFmpeg."""

import numpy as np
import pytest
from helpers import difference, enhance, ffmpeg, probe
from videos import SMALL, TONE, X265, colours, enhanced, make, times, track_bytes, video

from p2uie_edge.io.files import DEMO_CLIP


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ["-r", "30000/1001"]),
        ("a.mov", ["-c:v", "mjpeg", "-c:a", "pcm_s16le"]),
        ("a.mkv", [*X265, "-c:a", "flac"]),
        ("a.avi", ["-c:v", "mjpeg", "-c:a", "pcm_s16le"]),
        ("a.ts", ["-c:v", "libx264", "-c:a", "aac"]),
        ("a.MTS", ["-c:v", "libx264", "-c:a", "ac3", "-f", "mpegts", "-mpegts_m2ts_mode", "1"]),
        ("late.mp4", ["-output_ts_offset", 7]),
        ("late.mkv", ["-output_ts_offset", 7]),
    ],
)
def test_frames_times_and_sound_are_kept(tmp_path, name, options):
    source = make(tmp_path / name, *options, inputs=TONE)
    output = enhanced(source)
    assert video(output)["codec_name"] == "h264"
    assert video(output)["pix_fmt"] in ("yuv420p", "yuvj420p")
    assert video(output)["r_frame_rate"] == video(source)["r_frame_rate"]
    for track in "va":
        assert times(output, track) == pytest.approx(times(source, track), abs=1e-3)
    assert track_bytes(output, "a") == track_bytes(source, "a")
    assert difference(colours(output), colours(source)).mean() > 10


@pytest.mark.parametrize("stamps", ["N*N/900", "floor(N/2)/15"], ids=["variable", "repeated"])
@pytest.mark.parametrize("target", ["out.mp4", "out.mkv"])
def test_uneven_timestamps_stay_in_step_with_the_sound(tmp_path, stamps, target):
    options = "-fps_mode", "passthrough", "-enc_time_base", "1:1000", "-bf", 0, "-c:a", "pcm_s16le"
    source = make(tmp_path / "a.mkv", *options, filters=f"{SMALL},settb=1/1000,setpts={stamps}/TB", inputs=TONE)
    output = enhanced(source, target)
    assert len(times(source)) == 30
    assert times(output) == pytest.approx(times(source), abs=2e-3)
    assert times(output, "a")[0] == pytest.approx(times(source, "a")[0], abs=0.03)


def test_joined_recordings_whose_clock_restarts_play_on(tmp_path):
    part = tmp_path / "part.ts"
    ffmpeg("-i", DEMO_CLIP, "-f", "lavfi", "-i", "sine=d=3", "-vf", SMALL, "-c:v", "libx264", "-c:a", "aac", part)
    (tmp_path / "a.ts").write_bytes(part.read_bytes() * 2)
    enhance(tmp_path / "a.ts", output=tmp_path / "out.mp4")
    assert np.diff(times(tmp_path / "out.mp4")) == pytest.approx(np.full(179, 1 / 30), abs=1e-3)
    assert times(tmp_path / "out.mp4", "a")[-1] == pytest.approx(times(tmp_path / "out.mp4")[-1], abs=0.15)


@pytest.mark.parametrize("name", ["a.h264", "b-frames.avi", "a.webm"])
def test_files_with_no_times_or_no_room_for_h264_become_mp4(tmp_path, name):
    source = make(tmp_path / name, *(["-deadline", "realtime"] if "webm" in name else ["-c:v", "libx264"]))
    assert np.diff(times(enhanced(source, "out.mp4"))) == pytest.approx(np.full(29, 1 / 30), abs=2e-3)


def test_subtitles_time_and_place_are_kept_or_named(tmp_path, capsys):
    (tmp_path / "a.srt").write_text("1\n00:00:00,100 --> 00:00:00,600\nDepth 12 m\n")
    about = "-metadata", "creation_time=2024-05-06T07:08:09Z", "-metadata", "location=+12.5000-061.2500/"
    source = make(
        tmp_path / "a.mp4", "-c:s", "mov_text", "-timecode", "01:02:03:04", *about, inputs=["-i", tmp_path / "a.srt"]
    )
    output = enhanced(source)
    for key in "creation_time", "location":
        assert probe(output)["format"]["tags"][key] == probe(source)["format"]["tags"][key]
    assert video(output)["tags"]["timecode"] == "01:02:03:04"
    assert ffmpeg("-i", output, "-f", "srt", "-") == ffmpeg("-i", source, "-f", "srt", "-")
    assert not capsys.readouterr().err
    enhanced(source, "out.avi")
    assert "avi cannot hold subtitle track 1" in capsys.readouterr().err


def test_sound_that_does_not_fit_is_converted_not_dropped(tmp_path, capsys):
    output = enhanced(make(tmp_path / "a.avi", "-c:a", "pcm_mulaw", inputs=TONE), "out.mp4")
    assert "converted to AAC" in capsys.readouterr().err
    assert float(probe(output)["streams"][1]["duration"]) == pytest.approx(1, abs=0.06)


def test_the_reef_clip_keeps_its_frames_levels_and_data_track(tmp_path, data):
    source, output = data / "dev/clips/coral_reef_1080p.mp4", tmp_path / "out.mp4"
    assert enhance(source, output=output, strength=0) == 0
    assert times(output) == pytest.approx(times(source), abs=1e-4)
    assert difference(colours(output).mean(axis=0), colours(source).mean(axis=0)).max() < 1
    assert track_bytes(output, "d") == track_bytes(source, "d") != b""


def test_real_h265_with_sound(tmp_path, data):
    source = sorted(data.glob("dev/deep_sea/*"))[0]
    assert enhance(source, output=tmp_path / "out.mp4") == 0
    for track in "va":
        assert times(tmp_path / "out.mp4", track) == pytest.approx(times(source, track), abs=1e-3)


@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize(
    ("matrix", "primaries", "layout"),
    [("smpte170m", "smpte170m", "yuv422p"), ("bt709", "bt709", "yuv420p"), ("bt2020nc", "bt2020", "yuv420p10le")],
)
def test_colour_is_read_and_tagged_rightly(tmp_path, levels, matrix, primaries, layout):
    filters = f"{SMALL}:out_range={levels}:out_color_matrix={matrix.removesuffix('nc')},format={layout}"
    tags = "-colorspace", matrix, "-color_primaries", primaries, "-color_trc", "bt709", "-color_range", levels
    source = make(tmp_path / "a.mp4", *tags, "-crf", 5, filters=filters)
    output = enhanced(source, strength=0)
    for key in "color_space", "color_range", "color_primaries", "color_transfer", "width":
        assert video(output)[key] == video(source)[key]
    assert (video(output)["codec_name"], "10" in video(output)["pix_fmt"]) == (
        ("hevc", True) if "10" in layout else ("h264", False)
    )
    assert difference(colours(output).mean(axis=0), colours(source).mean(axis=0)).max() < 1
    # Read with a wrong matrix or range, the same scene would be enhanced differently.
    plain = enhanced(make(tmp_path / "plain.mp4", "-crf", 5), "plain-out.mp4")
    assert difference(colours(enhanced(source, "full.mp4")).mean(axis=0), colours(plain).mean(axis=0)).max() < 2.5


@pytest.mark.parametrize("layout", ["bgr0", "gray"])
def test_rgb_and_grey_sources_keep_their_levels(tmp_path, layout):
    source = make(tmp_path / "a.mkv", "-c:v", "ffv1", "-pix_fmt", layout)
    assert difference(colours(enhanced(source, strength=0)).mean(axis=0), colours(source).mean(axis=0)).max() < 1


def test_rotation_and_pixel_shape_are_carried_and_pixels_stay_as_stored(tmp_path):
    plain = make(tmp_path / "plain.mp4", filters=f"{SMALL},setsar=4/3")
    ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "a.mp4")
    before, after = video(tmp_path / "a.mp4"), video(enhanced(tmp_path / "a.mp4"))
    assert after["side_data_list"][0]["rotation"] == before["side_data_list"][0]["rotation"] != 0
    assert (after["width"], after["height"], after["sample_aspect_ratio"]) == (160, 96, "4:3")


@pytest.mark.parametrize("size", [(161, 97), (3840, 2160)])
def test_odd_sizes_and_4k_keep_their_size(tmp_path, size):
    source = make(tmp_path / "a.avi", "-c:v", "mjpeg", "-frames:v", 3, filters="scale={}:{}".format(*size))
    out = video(enhanced(source, "out.mp4"))
    assert (out["width"], out["height"], out["nb_frames"]) == (*size, "3")


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p"])
@pytest.mark.parametrize("top", [0, 1])
def test_interlaced_video_keeps_its_field_order(tmp_path, top, layout):
    source = make(tmp_path / "a.ts", "-c:v", "libx264", "-flags", "+ildct+ilme", "-top", top, "-pix_fmt", layout)
    frames = probe(enhanced(source), "-show_entries", "frame=interlaced_frame,top_field_first")["frames"]
    assert [(frame["interlaced_frame"], frame["top_field_first"]) for frame in frames] == [(1, top)] * 30


def test_compare_is_before_beside_after(tmp_path):
    source = make(tmp_path / "a.mp4")
    both = colours(enhanced(source, compare=True)).reshape(10, 96, 2, 160, 3)
    assert difference(both[:, :, 0].reshape(-1, 3), colours(source)).mean() < 3
    assert difference(both[:, :, 1], both[:, :, 0]).mean() > 10


def test_a_tag_that_is_not_utf8_does_not_stop_the_video(tmp_path):
    source = make(tmp_path / "a.avi", "-c:v", "mjpeg", "-metadata", "title=R#cif")
    source.write_bytes(source.read_bytes().replace(b"R#cif", "Récif".encode("latin-1")))
    assert len(times(enhanced(source))) == 30


def test_chapters_are_kept(tmp_path):
    (tmp_path / "a.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=5\ntitle=Descent\n")
    for name in "a.mp4", "a.mkv":
        output = enhanced(make(tmp_path / name, inputs=["-i", tmp_path / "a.txt"]))
        (chapter,) = probe(output, "-show_chapters")["chapters"]
        assert (chapter["tags"]["title"], chapter["end_time"]) == ("Descent", "0.500000")


@pytest.mark.parametrize("name", ["GL010001.LRV", "a.insv", "GS010001.360"])
def test_mp4_under_a_makers_extension(tmp_path, name):
    source = make(tmp_path / name, "-frames:v", 3, "-f", "mp4")
    assert enhance(source, output=None) == 0
    (output,) = tmp_path.glob("*_enhanced.mp4")
    assert len(times(output)) == 3


def test_frames_past_the_limit_are_refused(tmp_path, capsys):
    ffmpeg("-f", "lavfi", "-i", "color=s=8400x8200", "-frames:v", 1, "-c:v", "mjpeg", tmp_path / "a.avi")
    assert not enhanced(tmp_path / "a.avi", code=1).exists()
    assert "limit of 67 megapixels; convert it with: ffmpeg" in capsys.readouterr().err
