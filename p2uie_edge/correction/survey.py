"""One Correction for a whole survey, so that a point on the sea bed has one colour in every photo."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2uie_edge.atomic import atomic
from p2uie_edge.correction import LUMA, Correction
from p2uie_edge.correction.fit import fit_matrix
from p2uie_edge.errors import P2uieError, reason

FORMAT = 1
MAX_COLOUR_GAIN = 0.9  # colour differences grow at most this fast, relative to contrast


@dataclass(frozen=True)
class Balance:
    correction: Correction
    bits: int | None  # the depth that its 16-bit photos were read at; None if there were none

    @property
    def numbers(self) -> dict[str, list[float]]:
        return {"matrix": self.correction.matrix.tolist(), "offset": self.correction.grid[0, 0, 3:].tolist()}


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
    with atomic(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **balance.numbers, "bits": balance.bits}) + "\n")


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
        return Balance(_uniform(matrix, offset), bits and int(bits))
    except json.JSONDecodeError as error:
        raise P2uieError(f"{path}: not a saved colour balance (it is not valid JSON: {error})") from error
    except KeyError as error:
        raise P2uieError(f"{path}: not a saved colour balance (it has no {error})") from error
    except (OSError, ValueError, TypeError) as error:
        raise P2uieError(f"{path}: not a saved colour balance ({reason(error)})") from error
