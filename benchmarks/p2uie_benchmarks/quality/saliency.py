"""Saliency by manifold ranking (Yang et al. 2013), with that paper's settings."""

from __future__ import annotations

import cv2
import numpy as np
from skimage.color import rgb2lab
from skimage.segmentation import slic

SEGMENTS, ALPHA, SIGMA_SQUARED = 200, 0.99, 0.1


def _unit(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / max(np.ptp(values), 1e-12)


def saliency(picture: np.ndarray) -> np.ndarray:
    """A map in [0, 1] for a BGR picture."""
    rgb = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
    labels = slic(rgb, SEGMENTS, compactness=20, start_label=0)
    flat, count = labels.ravel(), labels.max() + 1
    sums = np.stack([np.bincount(flat, plane.ravel()) for plane in cv2.split(rgb2lab(rgb))], 1)
    colours = sums / np.bincount(flat)[:, None]
    near = np.eye(count)
    near[labels[1:], labels[:-1]] = near[labels[:, 1:], labels[:, :-1]] = 1
    near = near + near.T
    linked = near @ near > 0  # neighbours, and theirs
    sides = [np.isin(np.arange(count), side) for side in (labels[0], labels[-1], labels[:, 0], labels[:, -1])]
    border = np.any(sides, axis=0)
    linked = (linked | np.outer(border, border)) & ~np.eye(count, dtype=bool)
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)
    weights = np.where(linked, np.exp(-distances / max(distances[linked].max(initial=0), 1e-6) / SIGMA_SQUARED), 0)
    ranking = np.linalg.pinv(np.diag(weights.sum(axis=1)) - ALPHA * weights)
    np.fill_diagonal(ranking, 0)
    unlike_the_border = np.prod([1 - _unit(ranking @ side) for side in sides], axis=0)
    return _unit(ranking @ (unlike_the_border > unlike_the_border.mean()))[labels]
