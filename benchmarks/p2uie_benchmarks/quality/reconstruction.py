"""A real structure-from-motion run, with COLMAP's defaults."""

from __future__ import annotations

import tempfile
from pathlib import Path

import cv2
import numpy as np

VIEWS = 24  # the most; every pair is matched
VIDEO_FRAMES = 90  # in a row, from which a video's views are taken


def reconstruct(frames: list[np.ndarray]) -> dict[str, float]:
    """Figures for the largest model. Track length and error are absent when there is none."""
    import pycolmap

    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        images, database = Path(scratch, "images"), Path(scratch, "database.db")
        images.mkdir()
        for index, frame in enumerate(frames[:: -(-len(frames) // VIEWS)]):
            cv2.imwrite(str(images / f"{index:04}.png"), frame)
        pycolmap.extract_features(database, images, camera_mode=pycolmap.CameraMode.SINGLE, device=pycolmap.Device.cpu)
        pycolmap.match_exhaustive(database, device=pycolmap.Device.cpu)
        models = pycolmap.incremental_mapping(database, images, scratch).values()
    if not (best := max(models, key=lambda model: model.num_reg_images(), default=None)):
        return {"registered": 0, "points": 0}
    return {
        "registered": best.num_reg_images(),
        "points": best.num_points3D(),
        "track_length": best.compute_mean_track_length(),
        "reprojection_px": best.compute_mean_reprojection_error(),
    }
