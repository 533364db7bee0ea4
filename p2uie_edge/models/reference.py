"""Judging a network's outputs against reference ones, as pictures."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from p2uie_edge.correction import Correction
from p2uie_edge.correction.fit import fit
from p2uie_edge.errors import P2uieError
from p2uie_edge.models.bundle import REFERENCE

LEAST_PSNR = {"fp32": 45.0, "fp16": 38.0, "int8": 28.0}  # dB; below this a result has drifted visibly
FLAT = 0.25  # of the reference's contrast


def rendered(image: np.ndarray, outputs: list[np.ndarray], guided: bool = False) -> np.ndarray:
    """The picture that a network's `outputs` for the (1, 3, height, width) `image` stand for."""
    before, first = (
        np.ascontiguousarray(array[0].transpose(1, 2, 0)) if array.ndim == 4 else array for array in (image, outputs[0])
    )
    if len(outputs) == 1 and not guided:
        return first
    correction = fit(before, first) if len(outputs) == 1 else Correction.from_lite(*outputs)
    return correction.apply_to_thumbnail(before)


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean(np.square(a - b, dtype=np.float64)) + 1e-12))


def check(what: str, image: np.ndarray, outputs: list[np.ndarray], expected: list[np.ndarray], precision: str) -> float:
    """The PSNR of `outputs` against `expected`, or an error if they cannot be trusted."""
    if not all(np.isfinite(output).all() for output in outputs):
        raise P2uieError(f"{what} gives values that are not finite")
    got, wanted = rendered(image, outputs), rendered(image, expected)
    if got.std(axis=(0, 1)).max() < FLAT * wanted.std(axis=(0, 1)).max():
        raise P2uieError(f"{what} gives a flat picture")
    score, least = psnr(got, wanted), LEAST_PSNR[precision]
    if score < least:
        raise P2uieError(f"{what} has drifted: {score:.1f} dB against torch, where {precision} needs {least:.0f}")
    return score


def save_reference(folder: Path, image: np.ndarray, outputs: list[np.ndarray]) -> None:
    np.savez_compressed(folder / REFERENCE, (image * 255).round().astype(np.uint8), *outputs)


def load_reference(folder: Path) -> tuple[np.ndarray, list[np.ndarray]]:
    with np.load(folder / REFERENCE, allow_pickle=False) as arrays:
        image, *outputs = arrays.values()
    return image / np.float32(255), outputs
