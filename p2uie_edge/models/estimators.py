"""What differs between the kinds of model: what their outputs mean, and what a run costs."""

from __future__ import annotations

from abc import ABC, abstractmethod

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, Correction
from p2uie_edge.correction.fit import fit

Shape = tuple[int, ...]
Outputs = dict[str, np.ndarray]  # a network's outputs for a batch of one, by name
# In pixels of the working size. An autoencoder loses or redraws detail that is finer than its cells of 8 pixels.
# A fit that saw that detail would take the loss for low contrast, and fade the camera's own texture.
LATENT_BLUR = 3.0


def to_batch(image: np.ndarray) -> np.ndarray:
    """From (height, width, channels) to the networks' (1, channels, height, width)."""
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None])


def from_batch(batch: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(batch[0].transpose(1, 2, 0))


def all_finite(outputs: Outputs) -> bool:
    return all(np.isfinite(output).all() for output in outputs.values())


class Estimator(ABC):
    """Turns a network's outputs into a result. Images are (height, width, 3) float32 RGB in [0, 1]."""

    output_names: tuple[str, ...]  # in the order that the torch network returns them
    draws_picture: bool  # the network has a picture of its own, so render "direct" is possible
    fast: bool  # a run takes less than a frame's time on one CPU core
    interval: float  # seconds between runs on video, while the scene only moves
    gpu_precision: str  # in torch

    def named(self, outputs: list[np.ndarray]) -> Outputs:
        return dict(zip(self.output_names, outputs, strict=True))

    @abstractmethod
    def output_shapes(self, width: int, height: int) -> dict[str, Shape]: ...

    @abstractmethod
    def correction(self, image: np.ndarray, outputs: Outputs) -> Correction: ...

    @abstractmethod
    def picture(self, image: np.ndarray, outputs: Outputs) -> np.ndarray:
        """The enhanced `image`."""


class LiteEstimator(Estimator):
    """The network predicts the Correction."""

    output_names = ("matrix", "grid")
    draws_picture = False
    fast = True
    interval = 0.25
    gpu_precision = "fp32"

    def output_shapes(self, width: int, height: int) -> dict[str, Shape]:
        return {"matrix": (1, 3, 3), "grid": (1, 6, CELLS, CELLS)}

    def correction(self, image: np.ndarray, outputs: Outputs) -> Correction:
        return Correction(outputs["matrix"][0], from_batch(outputs["grid"]))

    def picture(self, image: np.ndarray, outputs: Outputs) -> np.ndarray:
        return self.correction(image, outputs).apply_to_thumbnail(image)


class DiffusionEstimator(Estimator):
    """The network draws a picture, and the Correction is fitted to it."""

    output_names = ("picture",)
    draws_picture = True
    fast = False
    interval = 0.0
    gpu_precision = "fp16"

    def output_shapes(self, width: int, height: int) -> dict[str, Shape]:
        return {"picture": (1, 3, height, width)}

    def correction(self, image: np.ndarray, outputs: Outputs) -> Correction:
        before, after = (cv2.GaussianBlur(each, (0, 0), LATENT_BLUR) for each in (image, self.picture(image, outputs)))
        return fit(before, after)

    def picture(self, image: np.ndarray, outputs: Outputs) -> np.ndarray:
        return from_batch(outputs["picture"])


ESTIMATORS = {"lite": LiteEstimator(), "diffusion": DiffusionEstimator()}  # by a model's `kind`
