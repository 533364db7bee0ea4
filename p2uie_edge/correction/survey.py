"""One Correction for a whole survey, so that a point on the sea bed has one colour in every photo."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from p2uie_edge.atomic import atomic
from p2uie_edge.correction import LUMA, Correction
from p2uie_edge.correction.fit import fit_affine
from p2uie_edge.errors import P2uieError, reason

FORMAT = 1
MARGIN = 0.9  # colour differences grow at most this fast, relative to contrast


def _uniform(matrix: np.ndarray, offset: np.ndarray) -> Correction:
    return Correction(matrix.astype(np.float32), np.array([[[1, 1, 1, *offset]]], np.float32))


def balance(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> Correction:
    """The single transform nearest to what the model did to these RGB thumbnails."""
    x, y = np.stack(before), np.stack(after)
    matrix, _ = fit_affine(x, y)
    # Overlapping photos differ a little in every colour. No such difference may grow faster than contrast does.
    detail = (x - x.mean(axis=(1, 2), keepdims=True)).reshape(-1, 3)
    gain = (detail @ matrix.T @ LUMA).std() / max((detail @ LUMA).std(), 1e-6)
    colour = matrix - np.outer(np.ones(3), LUMA @ matrix)
    left, growth, right = np.linalg.svd(colour)
    matrix = gain * np.outer(np.ones(3), LUMA) + (left * np.minimum(growth, MARGIN * gain)) @ right
    return _uniform(matrix, y.mean(axis=(0, 1, 2)) - matrix @ x.mean(axis=(0, 1, 2)))


def save_balance(correction: Correction, path: Path) -> None:
    fields = {"format": FORMAT, "matrix": correction.matrix.tolist(), "offset": correction.grid[0, 0, 3:].tolist()}
    with atomic(path) as partial:
        partial.write_text(json.dumps(fields) + "\n")


def load_balance(path: Path) -> Correction:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise ValueError(f"format {fields['format']} is newer than this release reads")
        matrix, offset = (np.asarray_chkfinite(fields[name], np.float32) for name in ("matrix", "offset"))
        return _uniform(matrix, offset)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise P2uieError(f"{path}: not a saved colour balance ({reason(error)})") from error
