"""One balance for a whole survey, so that a point on the sea bed has one colour in every photo."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from p2uie_edge.atomic import atomic
from p2uie_edge.correction import LUMA, THUMBNAIL, Correction
from p2uie_edge.correction.fit import fit_matrix
from p2uie_edge.correction.lamps import Lighting
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.frames import Frame

FORMAT = 2  # it adds the lighting. A balance that has none is still written as format 1.
MAX_COLOUR_GAIN = 0.9  # colour differences grow at most this fast, relative to contrast


@dataclass(frozen=True)
class Balance:
    colour: Correction  # of one cell, for evenly lit photos
    bits: int | None  # the depth that its 16-bit photos were read at; None if there were none
    lighting: Lighting | None = None

    @property
    def numbers(self) -> dict[str, Any]:
        """What tells it from another balance."""
        numbers = {"matrix": self.colour.matrix.tolist(), "offset": self.colour.grid[0, 0, 3:].tolist()}
        if self.lighting:
            numbers["lighting"] = zlib.crc32(_to_json(asdict(self.lighting)).encode())
        return numbers

    def for_video(self) -> Correction:
        """Exposure is left alone, since evening it frame by frame would flicker."""
        if not self.lighting:
            return self.colour
        # The lamps' gains belong before the matrix, but a Correction has them after it. The offsets make up the
        # difference at the survey's mean colour.
        mean, gains, mix = self.lighting.mean, self.lighting.gains, self.colour.matrix.T
        offsets = self.colour.grid[..., 3:] + (gains * mean) @ mix - gains * (mean @ mix)
        return Correction(self.colour.matrix, np.dstack([gains, offsets]))

    def for_photo(self, frame: Frame) -> Correction:
        """`frame` is at full range."""
        exposure = self.lighting.exposure_gain(frame.thumbnail(THUMBNAIL, THUMBNAIL)) if self.lighting else 1.0
        return Correction(exposure * self.colour.matrix, self.for_video().grid)


def _to_json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, default=np.ndarray.tolist)


def _uniform(matrix: np.ndarray, offset: np.ndarray) -> Correction:
    return Correction(matrix.astype(np.float32), np.array([[[1, 1, 1, *offset]]], np.float32))


def fit_balance(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> Correction:
    """The single transform nearest to what the model did to these RGB thumbnails."""
    x, y = np.stack(before), np.stack(after)
    matrix = fit_matrix(x, y)
    # Overlapping photos differ a little in every colour. No such difference may grow faster than contrast does.
    detail = (x - x.mean(axis=(1, 2), keepdims=True)).reshape(-1, 3)
    gain = (detail @ matrix.T @ LUMA).std() / max((detail @ LUMA).std(), 1e-6)
    colour = matrix - np.outer(np.ones(3), LUMA @ matrix)
    left, singular_values, right = np.linalg.svd(colour)
    matrix = gain * np.outer(np.ones(3), LUMA) + (left * np.minimum(singular_values, MAX_COLOUR_GAIN * gain)) @ right
    return _uniform(matrix, y.mean(axis=(0, 1, 2)) - matrix @ x.mean(axis=(0, 1, 2)))


def save_balance(balance: Balance, path: Path) -> None:
    fields = {"format": 1, **balance.numbers, "bits": balance.bits}
    if balance.lighting:
        fields |= {"format": FORMAT, "lighting": asdict(balance.lighting)}
    with atomic(path) as partial:
        partial.write_text(_to_json(fields) + "\n")


def _lighting(fields: dict[str, Any]) -> Lighting:
    mean, gains = (np.asarray_chkfinite(fields[name], np.float32) for name in ("mean", "gains"))
    return Lighting(mean, gains, float(fields["level"]), float(fields["exposure_share"]))


def load_balance(path: Path) -> Balance:
    try:
        fields = json.loads(path.read_bytes())
        if int(fields["format"]) > FORMAT:
            raise ValueError(f"format {fields['format']} is newer than this release reads")
        matrix, offset = (np.asarray_chkfinite(fields[name], np.float32) for name in ("matrix", "offset"))
        if matrix.shape != (3, 3) or offset.shape != (3,):
            raise ValueError("it needs a 3x3 matrix and 3 offsets")
        bits = fields.get("bits", 16)  # the first files have no depth, and were measured on unshifted samples
        if bits not in (None, *range(8, 17)):
            raise ValueError(f"bits is a whole number from 8 to 16, not {bits!r}")
        lighting = _lighting(fields["lighting"]) if int(fields["format"]) > 1 else None
        return Balance(_uniform(matrix, offset), bits and int(bits), lighting)
    except json.JSONDecodeError as error:
        raise P2uieError(f"{path}: not a saved colour balance (it is not valid JSON: {error})") from error
    except KeyError as error:
        raise P2uieError(f"{path}: not a saved colour balance (it has no {error})") from error
    except (OSError, ValueError, TypeError) as error:
        raise P2uieError(f"{path}: not a saved colour balance ({reason(error)})") from error
