"""Whether an adapted model is better than the shipped one, on frames that it never saw.

No measure here looks at the targets that it was trained on.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import JpegImagePlugin

from p2uie_edge import Enhancer
from p2uie_edge.frames import Packed
from p2uie_edge.io.sampling import evenly

REAL_CHANGE = 1.1  # a smaller ratio, either way, is not worth changing models for
MOST_FRAMES = 0.75  # share of the frames that a gain must show on
TURN, NEAR = 10, 2  # degrees between the two views that are matched, and pixels within which a match is true
FEW_MATCHES = 20  # added to each count, so that a blank frame cannot decide a ratio
CELLS = 16, 12  # over which the light is measured
UNLIT = 10  # a raw level that no model should raise
OPEN_WATER = 0.9  # probability
TILE = 400  # pixels across, on the sheet


class HeldOutFrame(NamedTuple):
    pixels: np.ndarray
    water_probability: np.ndarray


class Measure(NamedTuple):
    label: str
    better: str
    worse: str
    more_is_better: bool


MEASURES = (
    Measure("true feature matches", "a tracker finds more matches", "a tracker finds fewer matches", True),
    Measure("bright over dim sea bed", "the light is more even", "the light is less even", False),
    Measure("noise in open water", "", "open water is noisier", False),  # a flat grey picture would have least
)


class Verdict(NamedTuple):
    table: list[str]  # lines
    gains: list[str]
    regressions: list[str]
    sheet: np.ndarray  # its columns are the frame, shipped and adapted


def is_sheet(path: Path) -> bool:
    """Whether this is a sheet as `adapt` saves it. Cameras and editors write other sizes, metadata or subsampling."""
    try:
        with JpegImagePlugin.JpegImageFile(path) as image:
            return image.width == 3 * TILE and list(image.app) == ["APP0"] and JpegImagePlugin.get_sampling(image) == 0
    except (OSError, SyntaxError):
        return False


def true_matches(grey: np.ndarray) -> int:
    """ORB matches between two views that share no pixel, so that a frame's noise cannot match itself."""
    first, second = np.ascontiguousarray(grey[:-1:2, :-1:2]), np.ascontiguousarray(grey[1::2, 1::2])
    size = first.shape[::-1]
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), TURN, 1)
    second = cv2.warpAffine(second, turn, size, borderMode=cv2.BORDER_REFLECT)
    orb = cv2.ORB.create(1000)
    (points, words), (turned, turned_words) = (orb.detectAndCompute(view, None) for view in (first, second))
    if not (points and turned):
        return 0
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(words, turned_words)
    return sum(np.hypot(*(turn @ (*points[p.queryIdx].pt, 1) - turned[p.trainIdx].pt)) < NEAR for p in pairs)


def _measure(out: np.ndarray, frame: HeldOutFrame) -> tuple[float, float, float]:
    """In the order of MEASURES."""
    grey, water = cv2.cvtColor(out, cv2.COLOR_RGB2GRAY), frame.water_probability > OPEN_WATER
    lit_bed = (frame.pixels.max(axis=2) > UNLIT) & ~water
    light, bed = (cv2.resize(a.astype(np.float32), CELLS, interpolation=cv2.INTER_AREA) for a in (grey, lit_bed))
    dim, bright = np.percentile(light[bed > 0.5] + 1, (5, 95)) if (bed > 0.5).any() else (1, 1)
    noise = grey - cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 2)
    return true_matches(grey), bright / dim, noise[water].std() if water.any() else 0.0


def compare(tests: list[HeldOutFrame], shipped: Enhancer, adapted: Enhancer) -> Verdict:
    scores, rows, shown = [], [], evenly(tests, 6)
    for index, frame in enumerate(tests):
        outs = [enhancer.still(Packed(frame.pixels, rgb=True)).pixels for enhancer in (shipped, adapted)]
        scores.append([_measure(out, frame) for out in outs])
        if index in shown:
            size = TILE, max(1, round(TILE * frame.pixels.shape[0] / frame.pixels.shape[1]))
            rows.append(np.hstack([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in (frame.pixels, *outs)]))
    verdict = Verdict([f"{'On held-out frames':<28}{'shipped':>10}{'adapted':>10}"], [], [], np.vstack(rows))
    for measure, (old, new) in zip(MEASURES, np.transpose(scores, (2, 1, 0)), strict=True):
        verdict.table.append(f"  {measure.label:<26}{old.mean():>10.2f}{new.mean():>10.2f}")
        gain = (new + FEW_MATCHES) / (old + FEW_MATCHES) if measure.more_is_better else (old + 1e-3) / (new + 1e-3)
        typical = np.exp(np.log(gain[old + new > 0]).mean()) if (old + new).any() else 1
        if typical < 1 / REAL_CHANGE:
            verdict.regressions.append(measure.worse)
        elif measure.better and typical > REAL_CHANGE and (gain > 1).mean() >= MOST_FRAMES:
            verdict.gains.append(measure.better)
    return verdict
