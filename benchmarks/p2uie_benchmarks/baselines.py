"""What this project is measured against."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from p2uie_edge.errors import P2uieError, reason


class Clahe:
    """On lightness, with clip limit 2 and 8x8 tiles."""

    def __init__(self) -> None:
        self._equaliser = cv2.createCLAHE(2.0, (8, 8))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        planes = cv2.cvtColor(frame, cv2.COLOR_BGR2LAB)
        planes[..., 0] = self._equaliser.apply(planes[..., 0])
        return cv2.cvtColor(planes, cv2.COLOR_LAB2BGR)


def clahe_for_tracking(frame: np.ndarray) -> np.ndarray:
    """On grey, with VINS-Mono's settings: clip limit 3 and 8x8 tiles."""
    return cv2.createCLAHE(3.0, (8, 8)).apply(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))


class Peer:
    """Anyone's image-to-image ONNX model, on ONNX Runtime with every core. Frames are resized to fit a fixed input."""

    RULE = "a peer maps one float32 image, (1, 3, height, width) RGB in [0, 1], to one of the same shape"

    def __init__(self, path: Path, threads: int) -> None:
        from p2uie_edge.backends.onnx import session

        self.path = path
        try:
            self._session = session(path, threads)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise P2uieError(f"{path}: not a model that ONNX Runtime loads ({reason(error)})") from error
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or shape[3] == 3 or inputs[0].type != "tensor(float)":
            raise P2uieError(f"{path}: it takes {[(i.type, i.shape) for i in inputs]}, but {self.RULE}")
        self._name, self._shape = inputs[0].name, shape
        self(np.zeros((64, 64, 3), np.uint8))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        height, width = (
            side if isinstance(side, int) else own for side, own in zip(self._shape[2:], frame.shape, strict=False)
        )
        image = cv2.dnn.blobFromImage(frame, 1 / 255, (width, height), swapRB=True)
        try:
            out = self._session.run(None, {self._name: image})[0]
        except Exception as error:
            raise P2uieError(f"{self.path}: it fails on shape {image.shape} ({reason(error)}); {self.RULE}") from error
        if out.shape != image.shape:
            raise P2uieError(f"{self.path}: it maps {image.shape} to {out.shape}, but {self.RULE}")
        planes = [cv2.convertScaleAbs(plane.clip(0, 1), alpha=255) for plane in out[0, ::-1]]
        return cv2.resize(cv2.merge(planes), frame.shape[1::-1])
