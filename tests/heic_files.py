"""Builds a HEIC file as a phone lays it out (ISO 23008-12), around a picture that FFmpeg's x265 has coded."""

import struct

import cv2
from helpers import ffmpeg


def box(name, *parts):
    body = b"".join(parts)
    return struct.pack(">I4s", len(body) + 8, name) + body


def body_of(mp4, name):
    at = mp4.rindex(name)
    return mp4[at + 4 : at - 4 + int.from_bytes(mp4[at - 4 : at], "big")]


def write_heic(path, bgr, bits=8, quarter_turns=0, exif=b"", icc=b""):
    """`quarter_turns` are anticlockwise, and are left to the viewer."""
    png, mp4 = path.with_suffix(".png"), path.with_suffix(".mp4")
    cv2.imwrite(str(png), bgr)
    pixels = "-pix_fmt", "yuv420p" if bits == 8 else f"yuv420p{bits}le", "-vf", "scale=out_range=pc"
    colour = "-color_range", "pc", "-colorspace", "smpte170m"
    ffmpeg(
        "-i", png, *pixels, *colour, "-c:v", "libx265", "-x265-params", "qp=4:info=0:pools=none", "-tag:v", "hvc1", mp4
    )
    coded = mp4.read_bytes()
    png.unlink(), mp4.unlink()
    items = [(b"hvc1", body_of(coded, b"mdat"))] + ([(b"Exif", struct.pack(">I", 6) + exif)] if exif else [])
    version_0 = bytes(4)
    properties = [
        box(b"hvcC", body_of(coded, b"hvcC")),
        box(b"ispe", version_0, struct.pack(">II", bgr.shape[1], bgr.shape[0])),
        *([box(b"colr", b"prof", icc)] if icc else []),
        box(b"irot", bytes([quarter_turns])),
    ]

    def start_of_file(offset):
        places, kinds = [], []
        for number, (kind, data) in enumerate(items, 1):
            places.append(struct.pack(">HHHII", number, 0, 1, offset, len(data)))
            kinds.append(box(b"infe", b"\2\0\0\0", struct.pack(">HH4sx", number, 0, kind)))
            offset += len(data)
        uses = struct.pack(">IHB", 1, 1, len(properties)) + bytes(0x81 + i for i in range(len(properties)))
        return box(b"ftyp", b"heic", version_0, b"mif1heic") + box(
            b"meta",
            version_0,
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", version_0, b"\0\1"),
            box(b"iloc", version_0, b"\x44\0", struct.pack(">H", len(items)), *places),
            box(b"iinf", version_0, struct.pack(">H", len(items)), *kinds),
            box(b"iref", version_0, box(b"cdsc", b"\0\2\0\1\0\1")) if exif else b"",
            box(b"iprp", box(b"ipco", *properties), box(b"ipma", version_0, uses)),
        )

    path.write_bytes(start_of_file(len(start_of_file(0)) + 8) + box(b"mdat", *(data for _, data in items)))
