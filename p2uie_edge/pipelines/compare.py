"""Before beside after."""

from __future__ import annotations

import numpy as np


def side_by_side(before: np.ndarray, after: np.ndarray, orientation: int = 1) -> np.ndarray:
    """Joined so that `before` is on the left once a viewer has applied the EXIF `orientation`."""
    halves = (after, before) if orientation in (2, 3, 6, 7) else (before, after)
    return np.concatenate(halves, axis=0 if orientation >= 5 else 1)
