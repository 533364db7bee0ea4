"""Video that is not plain SDR: HDR, transparency, and sensors' bit depths."""

import re
import subprocess

import numpy as np
import pytest
from helpers import difference, dive, ffmpeg, p2uie, probe
from videos import SMALL, X265, enhanced, pictures, short, video, with_box

from p2uie_edge.frames import as_picture
from p2uie_edge.io.sampling import all_frames
from p2uie_edge.io.video.pixels import as_bgr
from p2uie_edge.io.video.reader import first_frame

HDR_TAGS = "-color_primaries", "bt2020", "-colorspace", "bt2020nc", "-color_trc"
SDR = "pin=bt709:tin=bt709:min=bt709:rin=tv"
FROM_HLG = "zscale=t=bt709:p=bt709:m=bt709:npl=203,format=yuv444p16le"


def sdr_clip(path):
    tags = "-color_primaries", "bt709", "-colorspace", "bt709", "-color_trc", "bt709"
    return short(path, "-c:v", "ffv1", *tags, filters=f"{SMALL}:out_color_matrix=bt709,format=yuv420p10le")


def as_hdr(source, path, curve):
    filters = f"zscale={SDR}:p=bt2020:m=bt2020nc:t={curve}:npl=203"
    ffmpeg("-i", source, "-vf", filters, *X265, "-preset", "ultrafast", "-crf", 5, *HDR_TAGS, curve, path)
    return path


def test_hlg_stays_hlg_and_looks_as_the_same_scene_does_in_sdr(tmp_path):
    sdr = sdr_clip(tmp_path / "sdr.mkv")
    source = as_hdr(sdr, tmp_path / "a.mov", "arib-std-b67")
    output = tmp_path / "out.mov"
    assert p2uie("enhance", source, "-o", output).stderr == ""  # nor does x265 speak
    for key in "codec_name", "pix_fmt", "color_transfer", "color_primaries", "color_space":
        assert video(output)[key] == video(source)[key]
    expected = pictures(enhanced(sdr, "sdr-out.mkv"))
    assert difference(expected, pictures(sdr)).mean() > 15
    assert difference(pictures(output, filters=FROM_HLG), expected).mean() < 7  # 13 if it is taken for SDR


def test_hlg_keeps_highlights_and_colours_that_sdr_lacks(tmp_path):
    bright = "geq='if(lt(Y,32),720+X,p(X,Y))':'if(lt(Y,16),512,p(X,Y))':'if(lt(Y,16),512,p(X,Y))'"
    filters = f"{SMALL},format=yuv420p10le,{bright}"
    source = short(tmp_path / "a.mkv", "-c:v", "ffv1", *HDR_TAGS, "arib-std-b67", filters=filters)
    unchanged = pictures(enhanced(source, "same.mkv", strength=0))
    assert difference(unchanged.mean(axis=(0, 1)), pictures(source).mean(axis=(0, 1))).max() < 2
    after = pictures(enhanced(source))[0, 4:28].mean(axis=(0, 2))
    assert after[150] > after[10] + 20


def test_hlg_is_published_as_sdr(tmp_path):
    sdr = sdr_clip(tmp_path / "sdr.mkv")
    frame = first_frame(as_hdr(sdr, tmp_path / "a.mov", "arib-std-b67"), 0)
    assert difference(as_bgr(frame)[..., ::-1], pictures(sdr)[0]).mean() < 7


def test_hlg_is_sampled_as_sdr(tmp_path):
    sdr = sdr_clip(tmp_path / "sdr.mkv")
    sample, *_ = all_frames([as_hdr(sdr, tmp_path / "a.mov", "arib-std-b67")])
    assert difference(as_picture(sample.frame), pictures(sdr)[0]).mean() < 7


def dolby_vision_rpu():
    """The least that a decoder accepts: profile 8, and a straight line for each of three curves."""
    header = "000010 00000010010 0001 0000 1 0 00 000011000 01 0 011 011 00101 0 000 0 1 0 0 1 1 1"
    bits = (header + "1 0000000000 1111111111" * 3 + "1 1" + f"1 1 0 1 {0:023} 010 {0:023}" * 3).replace(" ", "")
    bits += "0" * (-len(bits) % 8)
    body = int(bits, 2).to_bytes(len(bits) // 8, "big") + b"\xaa" * 4  # the checksum is not checked
    return b"\0\0\0\1\x7c\x01\x19" + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", body) + b"\x80"


def test_a_phones_dolby_vision_becomes_plain_hlg(tmp_path, capsys):
    raw, source = as_hdr(sdr_clip(tmp_path / "sdr.mkv"), tmp_path / "a.hevc", "arib-std-b67"), tmp_path / "a.mov"
    delimiter = b"\0\0\0\1\x46\x01"
    units = ffmpeg("-i", raw, "-c", "copy", "-bsf:v", "hevc_metadata=aud=insert", "-f", "hevc", "-").split(delimiter)
    raw.write_bytes(b"".join(delimiter + unit + dolby_vision_rpu() for unit in units[1:]))
    ffmpeg("-i", raw, "-c", "copy", "-tag:v", "hvc1", source)
    for box in b"dvvC\x01\x00\x10\x25\x40" + bytes(19), b"amve" + bytes.fromhex("002fe9a03d134042"):
        with_box(source, b"moov trak mdia minf stbl stsd hvc1".split(), box)

    def dolby_vision(path):
        return re.findall("DOVI configuration|Dolby Vision RPU", str(probe(path, "-show_streams", "-show_frames")))

    assert len(set(dolby_vision(source))) == 2
    for name in "out.mp4", "out.mkv", "out.mov":
        output = enhanced(source, name)
        assert "Dolby Vision metadata" in capsys.readouterr().err
        assert not dolby_vision(output)  # it describes the old pixels
        assert video(output)["color_transfer"] == "arib-std-b67"
    assert b"amve" in output.read_bytes()


def test_pq_is_refused_with_a_command_that_converts_it(tmp_path, capsys):
    sdr = sdr_clip(tmp_path / "sdr.mkv")
    assert not enhanced(as_hdr(sdr, tmp_path / "it's a $dive.mp4", "smpte2084"), code=1).exists()
    problem, _, command = capsys.readouterr().err.partition("convert it with: ")
    assert "HDR video (PQ)" in problem
    subprocess.run(command.splitlines()[0], shell=True, check=True, capture_output=True)
    converted = tmp_path / "it's a $dive_converted.mkv"
    assert difference(pictures(converted), pictures(sdr)).mean() < 6
    enhanced(converted)


def half_transparent(path, hidden, *options):
    frames = np.stack([np.dstack([dive(160, 96, index), np.full((96, 160), 255, np.uint8)]) for index in range(3)])
    frames[:, :, 80:] = *hidden, 0
    frames.tofile(path.with_suffix(".raw"))
    ffmpeg("-f", "rawvideo", "-pix_fmt", "bgra", "-s", "160x96", "-i", path.with_suffix(".raw"), *options, path)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mkv", ["-c:v", "ffv1"]), ("a.mov", ["-c:v", "prores_ks", "-pix_fmt", "yuva444p10le"])],
)
def test_transparent_pixels_neither_steer_nor_change(tmp_path, name, options):
    visible = []
    for hidden in (0, 0, 250), (40, 200, 40):
        source = half_transparent(tmp_path / name, hidden, *options)
        before, after = pictures(source, "rgba64le"), pictures(enhanced(source, overwrite=True), "rgba64le")
        assert difference(after[..., 3], before[..., 3]).max() < 1
        assert difference(after[:, :, 80:], before[:, :, 80:]).max() < 2.5
        assert difference(after[:, :, :80], before[:, :, :80]).mean() > 8
        visible.append(after[:, :, :80])
    assert difference(*visible).mean() < 0.1


def test_webms_alpha_is_kept_or_named(tmp_path, capsys):
    source = half_transparent(tmp_path / "a.webm", (0, 0, 0), "-pix_fmt", "yuva420p", "-deadline", "realtime")
    alpha = pictures(enhanced(source, "out.mkv"), "rgba64le")[..., 3]
    assert alpha[..., :76].min() > 250 and alpha[..., 84:].max() < 5
    assert not capsys.readouterr().err
    assert video(enhanced(source, "out.mp4"))["pix_fmt"] == "yuv420p"
    assert "transparency (alpha)" in capsys.readouterr().err


@pytest.mark.parametrize("alpha", [0, 255])
def test_an_unused_alpha_channel_is_ignored(tmp_path, capsys, alpha):
    source = short(tmp_path / "a.mkv", "-c:v", "ffv1", filters=f"{SMALL},format=bgra,lutrgb=a={alpha}")
    output = enhanced(source)
    assert (video(output)["codec_name"], video(output)["pix_fmt"]) == ("h264", "yuv420p")
    assert difference(pictures(output), pictures(source)).mean() > 10
    assert "transparency" not in capsys.readouterr().err


def sensor_clip(path, layout, bits, gains=(1, 1, 1)):
    """Low bits are noise, as a sensor's are."""
    frames = np.stack([dive(160, 96)[..., ::-1] / 256 * gain for gain in gains])
    if "gray" in layout:
        frames = frames[..., 1]
    elif "bayer" in layout:
        rows, columns = np.indices((96, 160))
        frames = frames[:, rows, columns, rows % 2 + columns % 2]
    samples = (frames + np.random.default_rng(0).random(frames.shape) / 256) * 2**bits
    samples.astype(">u2" if layout.endswith("be") else "<u2").tofile(path.with_suffix(".raw"))
    codec = "ffv1" if path.suffix == ".mkv" else "copy"
    ffmpeg("-f", "rawvideo", "-pix_fmt", layout, "-s", "160x96", "-i", path.with_suffix(".raw"), "-c:v", codec, path)
    return path


@pytest.mark.parametrize(
    ("suffix", "layout", "bits"),
    [(".mkv", "gray16le", 12), (".mkv", "rgb48le", 10), (".nut", "bayer_rggb16le", 12), (".nut", "gray16be", 14)],
)
def test_fewer_bits_in_16_look_as_16_do(tmp_path, suffix, layout, bits):
    full = pictures(enhanced(sensor_clip(tmp_path / f"full{suffix}", layout, 16), "full-out.mp4"))
    assert full.mean() > 60
    assert (
        difference(pictures(enhanced(sensor_clip(tmp_path / f"a{suffix}", layout, bits), "out.mp4")), full).mean() < 3
    )


def test_a_dark_start_is_not_taken_for_fewer_bits_and_bits_is_honoured(tmp_path):
    source = sensor_clip(tmp_path / "a.mkv", "gray16le", 12, gains=[0.2] * 20 + [1] * 20)
    levels = pictures(enhanced(source, strength=0)).mean(axis=(1, 2, 3))
    assert levels[0] == pytest.approx(levels[-1] / 5, abs=2)
    stated = pictures(enhanced(source, "stated.mkv", strength=0, bits=13)).mean(axis=(1, 2, 3))
    assert stated[-1] == pytest.approx(levels[-1] / 2, abs=2)


@pytest.mark.parametrize("top", [0, 1])
def test_10_bit_video_stays_interlaced(tmp_path, top):
    options = "-c:v", "prores_ks", "-flags", "+ildct"
    source = short(tmp_path / "a.mov", *options, filters=f"{SMALL},setfield={'tff' if top else 'bff'}")
    frames = probe(enhanced(source), "-show_entries", "frame=interlaced_frame,top_field_first,pix_fmt")["frames"]
    assert [(f["interlaced_frame"], f["top_field_first"], f["pix_fmt"]) for f in frames] == [
        (1, top, "yuv420p10le")
    ] * 6
