"""Reads one photo, whatever its name says that it is. Pixels stay in their stored order, except in HEIC."""

from __future__ import annotations

import logging
import mmap
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.frames import MAX_PIXELS
from p2uie_edge.io.files import check_readable
from p2uie_edge.io.photo.header import Header
from p2uie_edge.io.photo.picture import Photo, Unsupported

# Format: how its files start, and the module with its `read_header`, `decode` and `encode`.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", "jpeg_file"),
    "PNG": (rb"\x89PNG", "png"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "tiff"),
    "PPM": (rb"P[2356][\s#]", "ppm"),
    "BMP": (rb"BM", "bmp"),
    "WEBP": (rb"RIFF....WEBP", "webp"),
    "HEIF": (rb"....ftyp(hei.|hev.|mif1|msf1)", "heif"),
}
_LARGE_FILE = 2**27  # bytes; from here on, the header is checked before the file is read into memory
_decoding = ContextVar("decoding", default=False)
# These log a file's harmless quirks. Their records are dropped only in a thread that is reading a photo for us.
for _library in "imagecodecs", "tifffile":
    logging.getLogger(_library).addFilter(lambda _: not _decoding.get())


def codec(format: str) -> ModuleType:
    """Loaded when it is first needed, since start-up is most of a single photo's time."""
    return import_module(f"{__package__}.{_FORMATS[format][1]}")


@contextmanager
def _own_messages() -> Iterator[None]:
    """Silences the libraries' logs, and turns their errors into ours."""
    token = _decoding.set(True)
    try:
        yield
    except (P2uieError, ImportError):
        raise
    except MemoryError as error:
        raise P2uieError("there is not enough memory to read it") from error
    except Exception as error:  # a corrupt header can make a decoder raise anything
        raise P2uieError(f"damaged photo ({reason(error)})") from error
    finally:
        _decoding.reset(token)


def read_header(data: bytes) -> Header:
    format = next((name for name, (start, _) in _FORMATS.items() if re.match(start, data[:16], re.S)), None)
    if not format:
        raise P2uieError("not a readable photo")
    with _own_messages():
        return codec(format).read_header(data)


def _checked_header(data: bytes) -> Header:
    header = read_header(data)
    width, height = header.size
    if width * height > MAX_PIXELS:
        cause = f"{width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels"
        raise Unsupported(cause, "vips dzsave {input} {stem} --tile-size 15000 --overlap 0 --depth one --suffix .png")
    return header


def decode_photo(file: BinaryIO) -> Photo:
    header = _checked_header(data := file.read())
    with _own_messages():
        return codec(header.format).decode(data, header)


def read_photo(path: Path) -> Photo:
    check_readable(path)
    try:
        with path.open("rb") as file:
            if path.stat().st_size > _LARGE_FILE:
                _checked_header(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))  # type: ignore[arg-type]
            return decode_photo(file)
    except Unsupported as error:
        whole = path.absolute()  # so that no name is taken for an option
        command = error.command.format(input=shlex.quote(str(whole)), stem=shlex.quote(str(whole.with_suffix(""))))
        raise P2uieError(f"{path}: {error}. Convert it with: {command}") from error
    except (P2uieError, OSError) as error:
        raise P2uieError(f"{path}: {reason(error)}") from error
