"""Checking a network's outputs against reference ones, as pictures."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.models.bundle import REFERENCE, Bundle
from p2uie_edge.models.estimators import Estimator, Outputs, all_finite, from_batch

MIN_PSNR = {"fp32": 45.0, "fp16": 38.0, "int8": 28.0}  # dB; below this a result differs visibly from the reference
MIN_CONTRAST_RATIO = 0.25  # a picture with less than this share of the reference's contrast is flat


@dataclass(frozen=True)
class Reference:
    """A sample input, and torch's outputs for it."""

    estimator: Estimator
    batch: np.ndarray  # (1, 3, height, width)
    outputs: Outputs

    def picture(self, outputs: Outputs, guided: bool = False) -> np.ndarray:
        """The enhanced sample that `outputs` stand for."""
        image = from_batch(self.batch)
        if guided:
            return self.estimator.correction(image, outputs).apply_to_thumbnail(image)
        return self.estimator.picture(image, outputs)

    def contrast(self, outputs: Outputs) -> float:
        return float(self.picture(outputs).std(axis=(0, 1)).max())

    def psnr(self, outputs: Outputs, guided: bool = False) -> float:
        return psnr(self.picture(outputs, guided), self.picture(self.outputs, guided))

    def check(self, what: str, outputs: Outputs, precision: str) -> float:
        """The PSNR of `outputs`, or an error if they cannot be trusted."""
        if not all_finite(outputs):
            raise P2uieError(f"{what} gives values that are not finite")
        if self.contrast(outputs) < MIN_CONTRAST_RATIO * self.contrast(self.outputs):
            raise P2uieError(f"{what} gives a flat picture")
        score, least = self.psnr(outputs), MIN_PSNR[precision]
        if score < least:
            raise P2uieError(f"{what} has drifted: {score:.1f} dB against torch, where {precision} needs {least:.0f}")
        return score

    def save(self, folder: Path) -> None:
        outputs = [self.outputs[name] for name in self.estimator.output_names]
        np.savez_compressed(folder / REFERENCE, (self.batch * 255).round().astype(np.uint8), *outputs)

    @classmethod
    def load(cls, bundle: Bundle) -> Reference:
        with np.load(bundle.folder / REFERENCE, allow_pickle=False) as arrays:
            batch, *outputs = arrays.values()
        return cls(bundle.estimator, batch / np.float32(255), bundle.estimator.named(outputs))


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean(np.square(a - b, dtype=np.float64)) + 1e-12))
