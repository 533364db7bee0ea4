"""Making and reading recordings with the system's own FFmpeg."""

import numpy as np
from helpers import enhance, ffmpeg, probe

from p2uie_edge.io.files import DEMO_CLIP

SMALL = "scale=160:96"
TONE = "-f", "lavfi", "-i", "sine=d=1:r=48000"
X265 = "-c:v", "libx265", "-x265-params", "log-level=none"


def make(path, *options, filters=SMALL, inputs=()):
    ffmpeg("-t", 1, "-i", DEMO_CLIP, *inputs, "-vf", filters, *options, path)
    return path


def enhanced(source, name=None, code=0, **options):
    output = source.with_name(name or f"out{source.suffix}")
    assert enhance(source, output=output, **options) == code
    return output


def times(path, track="v"):
    frames = probe(path, "-select_streams", track, "-show_entries", "frame=best_effort_timestamp_time")["frames"]
    return np.array([float(frame.get("best_effort_timestamp_time", "nan")) for frame in frames])


def video(path):
    return probe(path)["streams"][0]


def colours(path):
    flags = "-sws_flags", "accurate_rnd+full_chroma_int"
    pixels = ffmpeg("-i", path, "-frames:v", 10, *flags, "-f", "rawvideo", "-pix_fmt", "rgb48le", "-")
    return np.frombuffer(pixels, "<u2").reshape(-1, 3) / 257


def track_bytes(path, track):
    return ffmpeg("-i", path, "-map", f"0:{track}", "-c", "copy", "-f", "data", "-")


def pictures(path, layout="rgb48le", track=0, filters="null"):
    """Frames of a 16-bit packed layout, on a scale of 0 to 255."""
    stream = probe(path, "-select_streams", f"v:{track}", "-show_streams")["streams"][0]
    flags = "-sws_flags", "accurate_rnd+full_chroma_int", "-fps_mode", "passthrough", "-vf", filters
    pixels = ffmpeg("-i", path, "-map", f"0:v:{track}", *flags, "-f", "rawvideo", "-pix_fmt", layout, "-")
    shape = -1, stream["height"], stream["width"], 4 if "rgba" in layout else 3
    return np.frombuffer(pixels, "<u2").reshape(shape) / 257


def short(path, *options, filters=SMALL, inputs=()):
    """A fifth of a second."""
    return make(path, "-t", 0.2, *options, filters=filters, inputs=inputs)


def with_box(path, parents, box):
    """Puts `box` last in the innermost of `parents`. The file's index must come after its frames."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov") - 4
    for name in parents:
        at = data.index(name, at) - 4
        end = at + int.from_bytes(data[at : at + 4], "big")
        data[at : at + 4] = (end - at + len(box) + 4).to_bytes(4, "big")
    data[end:end] = (len(box) + 4).to_bytes(4, "big") + box
    path.write_bytes(data)
    return path
