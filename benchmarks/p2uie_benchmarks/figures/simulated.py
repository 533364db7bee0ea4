"""What can be measured only where the truth is known."""

from __future__ import annotations

from itertools import product

import cv2
import numpy as np

from p2uie_benchmarks.figures.dives import STEP, WATERS, Dives, KnownDive
from p2uie_benchmarks.figures.methods import Figures, Method, still
from p2uie_benchmarks.quality.features import grey
from p2uie_benchmarks.quality.tracker import FAST_THRESHOLD, FEATURES
from p2uie_benchmarks.simulation import CENTRE, FOCAL, RATE, pose

VIEWS_APART = 2  # half a second
TRUE_WITHIN = 3  # pixels
LIKENESS_FRAMES, MOVER_FRAMES = 100, 50
MOVER_CONTRAST = 14  # levels
MOVERS = {  # each draws itself into a mask, at a frame's number
    "fish": lambda mask, i: cv2.ellipse(mask, (150 + 7 * i, 220), (40, 14), 0, 0, 360, 1, -1),
    "fry": lambda mask, i: cv2.ellipse(mask, (480 - 6 * i, 120 + 3 * i), (5, 2), 0, 0, 360, 1, -1),
    "line": lambda mask, i: cv2.line(mask, (200 + 4 * i, 80), (260 + 3 * i, 340), 1, 1),
}


def _later_places(dive: KnownDive, view: int, points: np.ndarray) -> np.ndarray:
    """Where the sea bed under `points` truly is, VIEWS_APART views later."""
    rays = np.column_stack([(points - CENTRE) / FOCAL, np.ones(len(points))])
    columns, rows = points.astype(int).T
    rays *= (dive.distances[view][rows, columns] / np.linalg.norm(rays, axis=1))[:, None]
    now, later = (pose(i * STEP / RATE, dive.conditions, dive.seed) for i in (view, view + VIEWS_APART))
    seen = (rays @ now[1].T + now[0] - later[0]) @ later[1]
    return seen[:, :2] / seen[:, 2:] * FOCAL + CENTRE


def true_matches(dive: KnownDive, frames: list[np.ndarray]) -> float:
    """Of 1,000 ORB features, those matched half a second later to within 3 pixels of their true place."""
    orb, matcher = cv2.ORB.create(FEATURES, fastThreshold=FAST_THRESHOLD), cv2.BFMatcher(cv2.NORM_HAMMING, True)
    found = [orb.detectAndCompute(grey(frame), None) for frame in frames[::STEP]]
    counts = np.zeros(len(found) - VIEWS_APART)
    for view in range(len(counts)):
        (keypoints, descriptors), (later_keypoints, later_descriptors) = found[view], found[view + VIEWS_APART]
        if keypoints and later_keypoints:
            pairs = matcher.match(descriptors, later_descriptors)
            points = np.array([(keypoints[pair.queryIdx].pt, later_keypoints[pair.trainIdx].pt) for pair in pairs])
            misses = np.linalg.norm(_later_places(dive, view, points[:, 0]) - points[:, 1], axis=1)
            counts[view] = (misses < TRUE_WITHIN).sum()
    return float(counts.mean())


def matches(method: Method, dives: Dives) -> Figures:
    return {f"matches_{name}": true_matches(dive := dives[name], method(dive.frames, RATE)) for name in WATERS}


def likeness(method: Method, dives: Dives) -> Figures:
    """The colour picture's correlation with the evenly lit sea bed in no water."""
    correlations = []
    for name in WATERS:
        dive = dives[name]
        for result, clean in zip(method(dive.frames[:LIKENESS_FRAMES], RATE)[::STEP], dive.clean, strict=False):
            correlations.append(np.corrcoef(grey(result).ravel(), grey(clean).ravel())[0, 1])
    return {"likeness": float(np.mean(correlations))}


def _change(marked: np.ndarray, plain: np.ndarray) -> np.ndarray:
    return grey(marked).astype(float) - grey(plain)


def movers(method: Method, dives: Dives) -> Figures:
    """The worst case among things that move on their own: how much is kept, and left behind, against a still's."""
    frames, kept, trails = dives["lamps"].frames[:MOVER_FRAMES], [], []
    plain = method(frames, RATE)
    for draw, contrast in product(MOVERS.values(), (MOVER_CONTRAST, -MOVER_CONTRAST)):
        masks = [draw(np.zeros(frame.shape[:2], np.uint8), i) for i, frame in enumerate(frames)]
        marked = [
            (frame + contrast * mask[..., None].astype(int)).clip(0, 255).astype(np.uint8)
            for frame, mask in zip(frames, masks, strict=True)
        ]
        results, shares = method(marked, RATE), []
        for i in range(20, len(frames), 10):  # once the history is full
            inside, change = masks[i] > 0, _change(results[i], plain[i])
            behind = np.any(masks[i - 3 : i], axis=0) & (cv2.dilate(masks[i], np.ones((3, 3))) == 0)
            whole = _change(still(method, marked[i]), still(method, frames[i]))[inside].mean()
            shares.append([change[inside].mean() / whole, change[behind].mean() / whole])
        kept.append(np.mean(shares, axis=0)[0])
        trails.append(np.mean(shares, axis=0)[1])
    return {"mover_kept": min(kept), "mover_trail": max(trails)}
