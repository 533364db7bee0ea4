"""Whether an adapted model is better than the shipped one, on frames that it never saw."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import JpegImagePlugin
from torch import Tensor

from p2uie_edge import Enhancer
from p2uie_edge.frames import Packed
from p2uie_edge.io.sampling import evenly
from p2uie_training.lite import targets

TOLERANCE = 0.1  # a change for the worse that is smaller than this share is not counted
LABELS = "levels from the target", "corners in the scene", "noise in open water"
TILE = 400  # pixels across, on the sheet


class HeldOutFrame(NamedTuple):
    pixels: np.ndarray
    water_probability: Tensor
    teacher_output: np.ndarray | None


class Figures(NamedTuple):
    error: float
    corners: float
    noise: float


class Verdict(NamedTuple):
    table: list[str]  # lines
    regressions: list[str]
    sheet: np.ndarray  # its columns are the frame, shipped and adapted


def is_sheet(path: Path) -> bool:
    """Whether this is a sheet as `adapt` saves it. Cameras and editors write other sizes, metadata or subsampling."""
    try:
        with JpegImagePlugin.JpegImageFile(path) as image:
            return image.width == 3 * TILE and list(image.app) == ["APP0"] and JpegImagePlugin.get_sampling(image) == 0
    except (OSError, SyntaxError):
        return False


def _target(pixels: np.ndarray, water: Tensor, style: targets.TargetStyle) -> np.ndarray:
    smooth = cv2.resize(cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_AREA), pixels.shape[1::-1])
    views, mask = torch.from_numpy(np.stack([smooth, pixels])).permute(0, 3, 1, 2)[:, None] / 255, water[None, None]
    return targets.enhance(views, mask, style)[1, 0].permute(1, 2, 0).numpy() * 255


def _measure(out: np.ndarray, wanted: np.ndarray, water: Tensor) -> Figures:
    grey, open_water = cv2.cvtColor(out, cv2.COLOR_RGB2GRAY), (water > 0.9).numpy()
    corners = np.array([point.pt for point in cv2.FastFeatureDetector.create(20).detect(grey)], int).reshape(-1, 2)
    noise = grey - cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 2)
    in_scene = int((~open_water[corners[:, 1], corners[:, 0]]).sum())
    return Figures(np.abs(out - wanted).mean(), in_scene, noise[open_water].std() if open_water.any() else 0.0)


def compare(tests: list[HeldOutFrame], shipped: Enhancer, adapted: Enhancer, style: targets.TargetStyle) -> Verdict:
    scores, rows, shown = [], [], evenly(tests, 6)
    for index, (pixels, water, teacher_output) in enumerate(tests):
        wanted = _target(pixels, water, style) if teacher_output is None else teacher_output.astype(np.float32)
        outs = [enhancer.still(Packed(pixels, rgb=True)).pixels for enhancer in (shipped, adapted)]
        scores.append([_measure(out, wanted, water) for out in outs])
        if index in shown:
            size = TILE, max(1, round(TILE * pixels.shape[0] / pixels.shape[1]))
            rows.append(np.hstack([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in (pixels, *outs)]))
    old, new = map(Figures._make, np.mean(scores, axis=0))
    findings = {
        "it is further from its target": new.error > old.error,
        "it shows fewer corners to track": new.corners < old.corners * (1 - TOLERANCE),
        "open water is noisier": new.noise > old.noise * (1 + TOLERANCE),
    }
    table = [f"{'On held-out frames':<26}{'shipped':>10}{'adapted':>10}"]
    table += [f"  {name:<24}{a:>10.1f}{b:>10.1f}" for name, a, b in zip(LABELS, old, new, strict=True)]
    return Verdict(table, [text for text, found in findings.items() if found], np.vstack(rows))
