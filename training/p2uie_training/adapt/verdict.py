"""Whether an adapted model is better than the shipped one, on frames that it never saw."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from p2uie_edge import Enhancer
from p2uie_edge.frames import Packed
from p2uie_edge.io.sampling import evenly
from p2uie_training import targets

TOLERANCE = 0.1  # a change for the worse that is smaller than this share is not counted
TILE = 400  # pixels across, on the sheet
Test = tuple[np.ndarray, Tensor, np.ndarray | None]  # a frame, its open water, and the teacher's picture


@dataclass
class Verdict:
    figures: dict[str, tuple[float, float]]  # shipped, adapted
    worse: list[str]


def _target(pixels: np.ndarray, water: Tensor, look: targets.Look) -> np.ndarray:
    smooth = cv2.resize(cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_AREA), pixels.shape[1::-1])
    views, mask = torch.from_numpy(np.stack([smooth, pixels])).permute(0, 3, 1, 2)[:, None] / 255, water[None, None]
    return targets.enhance(views, mask, look)[1, 0].permute(1, 2, 0).numpy() * 255


def _measure(out: np.ndarray, wanted: np.ndarray, water: Tensor) -> tuple[float, float, float]:
    grey, sure = cv2.cvtColor(out, cv2.COLOR_RGB2GRAY), (water > 0.9).numpy()
    corners = np.array([point.pt for point in cv2.FastFeatureDetector.create(20).detect(grey)], int).reshape(-1, 2)
    grain = grey - cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 2)
    in_scene = int((~sure[corners[:, 1], corners[:, 0]]).sum())
    return float(np.abs(out - wanted).mean()), in_scene, float(grain[sure].std()) if sure.any() else 0.0


def judge(tests: list[Test], shipped: Enhancer, adapted: Enhancer, look: targets.Look) -> tuple[Verdict, np.ndarray]:
    """The verdict, and a sheet whose columns are the frame, the shipped model and the adapted one."""
    scores, rows, shown = [], [], evenly(tests, 6)
    for index, (pixels, water, lesson) in enumerate(tests):
        wanted = _target(pixels, water, look) if lesson is None else lesson.astype(np.float32)
        outs = [enhancer.still(Packed(pixels, rgb=True)).pixels for enhancer in (shipped, adapted)]
        scores.append([_measure(out, wanted, water) for out in outs])
        if index in shown:
            size = TILE, max(1, round(TILE * pixels.shape[0] / pixels.shape[1]))
            rows.append(np.hstack([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in (pixels, *outs)]))
    error, corners, noise = (tuple(pair) for pair in np.mean(scores, axis=0).T)
    findings = {
        "it is further from its target": error[1] > error[0],
        "it shows fewer corners to track": corners[1] < corners[0] * (1 - TOLERANCE),
        "open water is noisier": noise[1] > noise[0] * (1 + TOLERANCE),
    }
    figures = {"levels from the target": error, "corners in the scene": corners, "noise in open water": noise}
    return Verdict(figures, [text for text, found in findings.items() if found]), np.vstack(rows)
