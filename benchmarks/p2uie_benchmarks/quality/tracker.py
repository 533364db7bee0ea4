"""A stand-in for ORB-SLAM3's front end: what it would have to go on in one stretch of a dive."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from p2uie_benchmarks.quality.features import FEWEST_TO_FIT, Features, grey

SIDE = 640  # pixels along a frame's longer side, at which the limits below hold
# These five are ORB-SLAM3's own. It starts a map from the finest scale of its pyramid alone, so only that is used.
FEATURES, FAST_THRESHOLD, LARGEST_DISTANCE = 1000, 7, 50
ENOUGH = 100  # matches that it needs to start a map
LOST = 30  # with fewer, it loses the map that it has
EPIPOLAR_PIXELS = 2.0
COVERAGE_GRID = 8, 6
OVERLAY_EDGE = 12.0  # levels: detail this strong in the same place all through a dive is fixed to the camera
OVERLAY_MARGIN = 15  # pixels around it, across which its corners are found
SAME_SCENE = 0.5  # frames whose detail correlates this well show one scene
OVERLAY_SHARES = 0.005, 0.5  # of the frame: less gives a tracker too little to matter, and more is the scene
FEWEST_FOR_OVERLAY = 3  # frames


@dataclass(frozen=True)
class Tracking:
    matches: float  # between neighbouring views, on average
    coverage_percent: float
    track_views: float  # in how many views in a row a matched feature is seen, on average; 1 with no match
    points: np.ndarray  # (matches, 2): where those of the last view are


def _links(first: Features, second: Features) -> dict[int, int]:
    """From each feature of one view to its match in the next, for the matches that fit one motion of the camera."""
    if min(len(first.keypoints), len(second.keypoints)) < FEWEST_TO_FIT:
        return {}
    mutual = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(first.descriptors, second.descriptors)
    pairs = np.array([(match.queryIdx, match.trainIdx) for match in mutual if match.distance <= LARGEST_DISTANCE])
    if len(pairs) < FEWEST_TO_FIT:
        return {}
    before, after = _places(first)[pairs[:, 0]], _places(second)[pairs[:, 1]]
    fundamental, fits = cv2.findFundamentalMat(before, after, cv2.FM_RANSAC, EPIPOLAR_PIXELS, 0.99, 300)
    if fundamental is None:  # a camera at rest gives no geometry to fit
        fits = np.linalg.norm(after - before, axis=1) < EPIPOLAR_PIXELS
    return dict(pairs[fits.ravel() > 0].tolist())


def _places(features: Features) -> np.ndarray:
    return np.array([keypoint.pt for keypoint in features.keypoints], np.float32).reshape(-1, 2)


def track(views: list[np.ndarray], overlay: np.ndarray | None = None) -> Tracking:
    """Follows features through grey `views`, outside the `overlay`."""
    orb = cv2.ORB.create(FEATURES, nlevels=1, edgeThreshold=19, fastThreshold=FAST_THRESHOLD)
    mask = None if overlay is None else np.logical_not(overlay).view(np.uint8)
    found = [Features(*orb.detectAndCompute(view, mask)) for view in views]
    links = [_links(first, second) for first, second in pairwise(found)]
    points = [_places(features)[list(link.values())] for features, link in zip(found[1:], links, strict=True)]
    cell = np.divide(views[0].shape[::-1], COVERAGE_GRID)
    filled = [len(np.unique(each // cell, axis=0)) / np.prod(COVERAGE_GRID) for each in points]
    # Every match adds a view to a track, and begins a track unless it continues one.
    matches = sum(map(len, links))
    tracks = matches - sum(len(later.keys() & set(earlier.values())) for earlier, later in pairwise(links))
    return Tracking(matches / len(links), 100 * float(np.mean(filled)), 1 + matches / max(tracks, 1), points[-1])


def find_overlay(pictures: list[np.ndarray]) -> np.ndarray | None:
    """Where burnt-in text or a part of the vehicle is, given BGR pictures from all through a dive.

    Its features match perfectly and say nothing of the camera's motion, so open water would pass for a good scene.
    """
    if len(pictures) < FEWEST_FOR_OVERLAY:
        return None
    frames = [grey(picture).astype(np.float32) for picture in pictures]
    detail = np.array([cv2.GaussianBlur(frame, (0, 0), 0.7) - cv2.GaussianBlur(frame, (0, 0), 3) for frame in frames])
    low, high = np.percentile(detail, [20, 80], axis=0)
    lasting = (low > OVERLAY_EDGE) | (high < -OVERLAY_EDGE)
    overlay = cv2.dilate(lasting.view(np.uint8), np.ones((OVERLAY_MARGIN, OVERLAY_MARGIN), np.uint8)) > 0
    if not OVERLAY_SHARES[0] < overlay.mean() < OVERLAY_SHARES[1]:
        return None
    # If the rest stays put too, the camera is at rest, and all of it is the scene.
    rest = detail[:, ~overlay]
    likeness = [a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-6) for a, b in pairwise(rest)]
    return overlay if np.median(likeness) < SAME_SCENE else None
