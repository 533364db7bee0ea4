"""Measures the light on a survey's photos: the pattern that the rig's lamps leave on all, and each one's exposure.

The survey's mean picture shows the pattern, and a photo's median shows its exposure. But both also hold the sea bed's
own shades. Points that appear in two photos say how far each is to be believed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, LUMA, ramp
from p2uie_edge.correction.fit import resized

MATCHING_SIZE = 384  # pixels a side
FEATURES, FEWEST_MATCHES = 1000, 12
PATCH_RADIUS = 3.0  # pixels over which a matched point's brightness is taken
PATTERN_RADIUS, COLOUR_RADIUS = 1.3, 4.0  # cells. The pattern's colour is smoother than its brightness.
DARK = 0.01  # of white. It is added before a logarithm, so that noise in black counts for little.
UNLIT = 0.02  # a part that is darker than this in the mean picture is a border or empty water, and is left alone
MAX_GAIN, MAX_EXPOSURE_GAIN = 6.0, 2.0
# The pattern is removed in full as the share of it that is confirmed rises from the first figure to the second.
# They are low, since in a short survey of a mottled sea bed most of the mean picture is sea bed, even under lamps.
CONFIRMED_SHARES = 0.08, 0.18
UNMATCHED_SHARES = 0.2, 0.35  # the same, by the weaker evidence of photos that do not overlap
FEWEST_UNMATCHED = 8  # photos that a pattern needs, if none overlap


def _log_luma(rgb: np.ndarray) -> np.ndarray:
    return np.log(rgb @ np.array(LUMA, np.float32) + DARK)


@dataclass(frozen=True, eq=False)
class Lighting:
    mean: np.ndarray  # (CELLS, CELLS, 3): the survey's mean picture, smoothed
    gains: np.ndarray  # the same shape: they make it even
    level: float  # a typical photo's median, once it is even
    exposure_share: float  # how much of a photo's departure from that is exposure, and not the sea bed

    def __post_init__(self) -> None:
        if not self.mean.shape == self.gains.shape == (CELLS, CELLS, 3):
            raise ValueError(f"its lighting needs {CELLS}x{CELLS}x3 means and gains")
        if not (self.gains.min() > 0 and 0 < self.level < np.inf and 0 <= self.exposure_share <= 1):
            raise ValueError("its lighting needs gains and a level above 0, and an exposure share from 0 to 1")

    def exposure_gain(self, rgb: np.ndarray) -> float:
        """For a float thumbnail."""
        departure = _median_log(resized(rgb, CELLS) * self.gains) - math.log(self.level)
        return float(np.clip(np.exp(-self.exposure_share * departure), 1 / MAX_EXPOSURE_GAIN, MAX_EXPOSURE_GAIN))

    def evened(self, rgb: np.ndarray) -> np.ndarray:
        return (rgb * cv2.resize(self.gains, rgb.shape[1::-1]) * self.exposure_gain(rgb)).clip(0, 1)


def _median_log(cells: np.ndarray) -> float:
    return float(np.median(_log_luma(cells)))


class Sample:
    """What is kept of one photo, from a float RGB thumbnail of MATCHING_SIZE."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.cells, brightness = resized(rgb, CELLS), _log_luma(rgb)
        self.brightness = _log_luma(cv2.GaussianBlur(rgb, (0, 0), PATCH_RADIUS))
        detail = brightness - cv2.blur(brightness, (49, 49))
        even = (128 + 40 * detail / (detail.std() + 1e-3)).clip(0, 255).astype(np.uint8)
        points, self.descriptors = cv2.SIFT.create(FEATURES).detectAndCompute(even, None)
        self.points = np.array([point.pt for point in points], np.float32)


def _matches(first: Sample, second: Sample) -> tuple[np.ndarray, np.ndarray] | None:
    """Where the same points lie in each photo, if they overlap."""
    if min(len(first.points), len(second.points)) < FEWEST_MATCHES:
        return None
    nearest = cv2.BFMatcher().knnMatch(first.descriptors, second.descriptors, k=2)
    clear = [best for best, other in nearest if best.distance < 0.75 * other.distance]  # Lowe's ratio test
    here, there = first.points[[m.queryIdx for m in clear]], second.points[[m.trainIdx for m in clear]]
    if len(clear) < FEWEST_MATCHES:
        return None
    # Burnt-in text and the rig's own parts match too, but stay where they are.
    moved = np.linalg.norm(here - there, axis=1) > 1
    if moved.sum() >= FEWEST_MATCHES:
        here, there = here[moved], there[moved]
    fits = np.ravel(cv2.findHomography(here, there, cv2.RANSAC, MATCHING_SIZE / 64)[1]).astype(bool)
    return (here[fits], there[fits]) if fits.sum() >= FEWEST_MATCHES else None


def _at(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    columns, rows = points.round().astype(int).clip(0, MATCHING_SIZE - 1).T
    return picture[rows, columns]


def _smoothed(values: np.ndarray, weights: np.ndarray, radius: float) -> np.ndarray:
    """A weighted blur. What it loses, such as the steep fall of light in a corner, is blurred again and added back."""

    def blur(grid: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(grid, (0, 0), radius, borderType=cv2.BORDER_REPLICATE)

    result = np.zeros_like(values)
    for _ in range(3):
        result += blur((values - result) * weights) / blur(weights)
    return result


def _pattern(photos: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From the photos' cells: their smoothed mean, and the log of the gains that make it even."""
    mean = np.mean(photos, axis=0)
    lit = (mean.max(axis=2, keepdims=True) / UNLIT - 1).clip(1e-3, 1).repeat(3, axis=2)
    luma = (mean @ np.array(LUMA, np.float32))[..., None].repeat(3, axis=2) + 1e-4
    colour = np.log((mean + DARK) / (luma + DARK))
    logs = _smoothed(np.log(luma), lit, PATTERN_RADIUS) + _smoothed(colour, lit, COLOUR_RADIUS)
    gains = (np.average(logs, axis=(0, 1), weights=lit) - logs).clip(-math.log(MAX_GAIN), math.log(MAX_GAIN))
    return np.exp(logs), gains * lit


def _shares_in_overlaps(samples: Sequence[Sample], log_gains: np.ndarray) -> tuple[float, float] | None:
    """How much of the pattern, and of the photos' medians, shows as a difference between two views of one point."""
    pattern = cv2.resize(-log_gains @ np.array(LUMA, np.float32), (MATCHING_SIZE, MATCHING_SIZE))
    rows = []
    for first, second in pairwise(samples):
        if matches := _matches(first, second):
            here, there = matches
            medians = [_median_log(sample.cells * np.exp(log_gains)) for sample in (first, second)]
            columns = (
                _at(pattern, here) - _at(pattern, there),
                np.full(len(here), medians[0] - medians[1]),
                _at(first.brightness, here) - _at(second.brightness, there),
            )
            rows.append(np.column_stack(columns) / np.sqrt(len(here)))  # each pair of photos counts alike
    if not rows:
        return None
    causes, differences = np.hsplit(np.concatenate(rows), [2])
    # Least squares. Where the overlaps say nothing, the small extra term makes the share 0.
    shares = np.linalg.solve(causes.T @ causes + 1e-3 * np.eye(2), causes.T @ differences)
    return shares.item(0), shares.item(1)


def _share_in_both_halves(photos: Sequence[np.ndarray]) -> float:
    """How much of the pattern the first half of a survey shares with the second."""
    if len(photos) < FEWEST_UNMATCHED:
        return 0.0
    early, late = _pattern(photos[: len(photos) // 2])[1], _pattern(photos[len(photos) // 2 :])[1]
    return float(2 * np.vdot(early, late) / (np.vdot(early, early) + np.vdot(late, late) + 1e-9))


def measure_lighting(samples: Sequence[Sample]) -> Lighting | None:
    """`samples` are in the order that the photos were taken. None where the light is even already."""
    photos = [sample.cells for sample in samples]
    if shares := _shares_in_overlaps(samples, _pattern(photos)[1]):
        removed, exposure_share = ramp(shares[0], *CONFIRMED_SHARES), ramp(shares[1], CONFIRMED_SHARES[0], 1)
    else:
        removed, exposure_share = ramp(_share_in_both_halves(photos), *UNMATCHED_SHARES), 0.0
    if not (removed or exposure_share):
        return None

    def lighting(exposures: list[float]) -> Lighting:
        mean, log_gains = _pattern([photo * gain for photo, gain in zip(photos, exposures, strict=True)])
        gains = np.exp(removed * log_gains)
        level = np.exp(np.mean([_median_log(photo * gains) for photo in photos]))
        return Lighting(mean, gains, float(level), exposure_share)

    # Pattern and exposures depend on each other, so the pattern is measured again once the exposures are alike.
    rough = lighting([1.0] * len(photos))
    return lighting([rough.exposure_gain(photo) for photo in photos])
