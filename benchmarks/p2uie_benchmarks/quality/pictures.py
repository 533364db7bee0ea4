"""The report's pictures, as JPEG."""

from __future__ import annotations

import cv2
import numpy as np

from p2uie_benchmarks.quality.features import grey
from p2uie_benchmarks.quality.saliency import saliency

WIDTH, QUALITY = 640, 75
MAP_WIDTH = 320
MATCH_COLOUR, OVERLAY_COLOUR = (0, 235, 255), (200, 0, 200)  # BGR


def jpeg(picture: np.ndarray) -> bytes:
    scale = min(1.0, WIDTH / picture.shape[1])
    size = round(scale * picture.shape[1]), max(1, round(scale * len(picture)))
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()


def with_matches(view: np.ndarray, points: np.ndarray, overlay: np.ndarray | None) -> bytes:
    picture = cv2.cvtColor(view, cv2.COLOR_GRAY2BGR) if view.ndim == 2 else view.copy()
    if overlay is not None:
        picture[overlay] = (picture[overlay] + np.array(OVERLAY_COLOUR)) // 2
    for point in points.round().astype(int).tolist():
        cv2.circle(picture, point, 2, MATCH_COLOUR, -1, cv2.LINE_AA)
    return jpeg(picture)


def edges_and_saliency(pictures: list[np.ndarray]) -> bytes:
    size = MAP_WIDTH, max(16, round(MAP_WIDTH * pictures[0].shape[0] / pictures[0].shape[1]))
    edges = [cv2.resize(cv2.Canny(grey(p), 100, 200), size, interpolation=cv2.INTER_AREA) for p in pictures]
    salient = [
        cv2.convertScaleAbs(saliency(cv2.resize(p, size, interpolation=cv2.INTER_AREA)), alpha=255) for p in pictures
    ]
    return jpeg(np.hstack(edges + salient))
