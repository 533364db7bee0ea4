"""What a tracker gets from the frames."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np

GAP = 5  # frames between the two views of a match
RATIO = 0.75  # Lowe's test
FEWEST_TO_FIT = 15  # matches; some geometry fits fewer by chance


def detectors() -> dict[str, Any]:
    # The sensitive one has ORB-SLAM3's fallback threshold, and so gains little from contrast alone.
    return {
        "orb": cv2.ORB.create(2000),
        "orb_sensitive": cv2.ORB.create(2000, fastThreshold=7),
        "sift": cv2.SIFT.create(2000),
    }


class Features(NamedTuple):
    keypoints: Any
    descriptors: np.ndarray


def grey(picture: np.ndarray) -> np.ndarray:
    return picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


def matched(first: Features, second: Features, norm: int) -> np.ndarray:
    """(matches, 2 views, x and y)"""
    if min(len(first.keypoints), len(second.keypoints)) < 2:
        return np.empty((0, 2, 2), np.float32)
    nearest = cv2.BFMatcher(norm).knnMatch(first.descriptors, second.descriptors, k=2)
    good = [best for best, runner_up in nearest if best.distance < RATIO * runner_up.distance]
    points = [(first.keypoints[match.queryIdx].pt, second.keypoints[match.trainIdx].pt) for match in good]
    return np.array(points, np.float32).reshape(-1, 2, 2)


def still_features(picture: np.ndarray) -> dict[str, float]:
    """Section 4.4 of the paper. A match against the turned copy counts if it lands within 2 pixels."""
    sift, luma = cv2.SIFT.create(), grey(picture)
    upright = Features(*sift.detectAndCompute(luma, None))
    turned = Features(*sift.detectAndCompute(cv2.rotate(luma, cv2.ROTATE_180), None))
    misses = np.linalg.norm(matched(upright, turned, cv2.NORM_L2).sum(axis=1) - np.array(luma.shape[::-1]) + 1, axis=1)
    edges = 100 * float((cv2.Canny(luma, 100, 200) > 0).mean())
    return {"sift_features": len(upright.keypoints), "turned_matches": int((misses < 2).sum()), "edge_percent": edges}


def mean_inliers(frames: list[np.ndarray], detector: Any) -> float:
    """The mean count of matches between neighbouring frames that fit one epipolar geometry."""
    found, counts = [Features(*detector.detectAndCompute(grey(frame), None)) for frame in frames], []
    for first, second in pairwise(found):
        points, fundamental = matched(first, second, detector.defaultNorm()), None
        if len(points) >= FEWEST_TO_FIT:
            fundamental, fits = cv2.findFundamentalMat(points[:, 0], points[:, 1], cv2.FM_RANSAC, 1.0, 0.999)
        counts.append(0 if fundamental is None else int(fits.sum()))  # with no fit, the mask is stale memory
    return float(np.mean(counts))


def inliers(frames: list[np.ndarray]) -> dict[str, float]:
    return {f"{name}_inliers": mean_inliers(frames, detector) for name, detector in detectors().items()}


def blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma)


class Flicker:
    """Slow change from frame to frame, after following the raw frames' motion, in percent of contrast."""

    SIZE, MARGIN = (320, 180), 24

    def __init__(self, raw: list[np.ndarray]) -> None:
        small = [grey(cv2.resize(frame, self.SIZE, interpolation=cv2.INTER_AREA)) for frame in raw]
        flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        pixel_grid = np.dstack(np.meshgrid(*map(np.arange, self.SIZE))).astype(np.float32)
        self._sources = [pixel_grid + flow.calc(small[i], small[i - 1], None) for i in range(1, len(small))]  # type: ignore[call-overload]

    def __call__(self, frames: list[np.ndarray]) -> float:
        small = [blur(cv2.resize(frame, self.SIZE, interpolation=cv2.INTER_AREA), 1) for frame in frames]
        inner = slice(self.MARGIN, -self.MARGIN)
        steps = [
            small[i + 1] - cv2.remap(small[i], sources, None, cv2.INTER_LINEAR)
            for i, sources in enumerate(self._sources)
        ]  # type: ignore[call-overload]
        change = np.mean([np.abs(blur(step, 6)[inner, inner]).mean() for step in steps])
        return float(100 * change / max(np.mean([(frame - blur(frame, 8)).std() for frame in small[::GAP]]), 1e-6))
