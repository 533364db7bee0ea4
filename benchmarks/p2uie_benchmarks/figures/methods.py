"""The pictures that are compared, and reading the tuning set."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from p2uie_benchmarks.baselines import Clahe, clahe_for_tracking
from p2uie_benchmarks.quality.verdict import CLAHE, RAW, TRACKING
from p2uie_edge import Enhancer, P2uieError

Figures = dict[str, float]
Method = Callable[[list[np.ndarray], float], list[np.ndarray]]  # from a clip and its frame rate, to the result


def _frame_by_frame(change: Callable[[np.ndarray], np.ndarray]) -> Method:
    return lambda frames, rate: [change(frame) for frame in frames]


def _in_sequence(enhancer: Enhancer) -> Method:
    def play(frames: list[np.ndarray], rate: float) -> list[np.ndarray]:
        enhancer.reset()
        return [enhancer(frame, index / rate) for index, frame in enumerate(frames)]

    return play


def methods(model: str, for_tracker: bool, baselines: bool) -> dict[str, Method]:
    clahe = clahe_for_tracking if for_tracker else Clahe()
    found = {RAW: _frame_by_frame(np.copy), CLAHE: _frame_by_frame(clahe)} if baselines else {}
    found[model] = _in_sequence(Enhancer(model))
    return found | ({TRACKING: _in_sequence(Enhancer(purpose="tracking"))} if for_tracker else {})


def still(method: Method, photo: np.ndarray) -> np.ndarray:
    return method([photo], 1)[0]


def files(folder: Path) -> list[Path]:
    if not (found := sorted(folder.glob("[!.]*"))):
        raise P2uieError(f"{folder}: it is missing or empty; docs/model-card.md lists what the tuning set holds")
    return found


def read(photo: Path) -> np.ndarray:
    if (pixels := cv2.imread(str(photo))) is None:
        raise P2uieError(f"{photo}: not a readable photo")
    return pixels


def read_video(path: Path, count: int) -> list[np.ndarray]:
    """Its first `count` frames."""
    capture = cv2.VideoCapture(str(path))
    if not (frames := [frame for _ in range(count) if (frame := capture.read()[1]) is not None]):
        raise P2uieError(f"{path}: not a readable video")
    return frames


def gain(before: list[float], after: list[float]) -> float:
    """The geometric mean of the ratios of counts. The 20 keeps a count near zero from deciding it."""
    return float(np.exp(np.log(np.add(after, 20) / np.add(before, 20)).mean()))
