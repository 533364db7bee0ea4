"""The colour picture on real surveys under lamps."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from p2uie_benchmarks.figures.methods import Figures, Method, files, gain, read, still
from p2uie_benchmarks.quality.features import grey, mean_inliers

LIGHT_GRID, MATCHED_SIZE, SIFT_FEATURES = (16, 12), (700, 560), 4000


def _light(photos: list[np.ndarray]) -> np.ndarray:
    """Averaged over a survey the sea bed cancels out, and the lamps' pattern is left."""
    return np.mean([cv2.resize(grey(photo), LIGHT_GRID, interpolation=cv2.INTER_AREA) for photo in photos], axis=0)


def _unevenness(light: np.ndarray) -> float:
    return np.percentile(light, 95) / np.percentile(light, 5)


def _neighbours_inliers(photos: list[np.ndarray]) -> list[float]:
    small = [cv2.resize(grey(photo), MATCHED_SIZE, interpolation=cv2.INTER_AREA) for photo in photos]
    return [mean_inliers(list(pair), cv2.SIFT.create(SIFT_FEATURES)) for pair in pairwise(small)]


def surveys(method: Method, dev: Path) -> Figures:
    """Each photo is enhanced by itself."""
    figures, before, after = Figures(), [], []
    for folder in files(dev / "surveys"):
        raw = [read(path) for path in files(folder)]
        light = _light(results := [still(method, photo) for photo in raw])
        figures |= {f"uneven_{folder.name}": _unevenness(light), f"level_{folder.name}": np.median(light)}
        before += _neighbours_inliers(raw)
        after += _neighbours_inliers(results)
    return figures | {"survey_matches": gain(before, after)}


def consistent(model: str, dev: Path) -> Figures:
    """The same surveys through `p2uie enhance --consistent`."""
    figures = {}
    for folder in files(dev / "surveys"):
        with tempfile.TemporaryDirectory() as scratch:
            command = "enhance", folder, "-o", scratch, "--consistent", "--model", model
            subprocess.run([sys.executable, "-m", "p2uie_edge", *command], check=True, stdout=subprocess.DEVNULL)
            results = [read(Path(scratch, path.name)) for path in files(folder)]
        figures[f"uneven_{folder.name}_consistent"] = _unevenness(_light(results))
    return figures
