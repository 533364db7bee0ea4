"""Small operations on grey float32 images, and the pyramid that the other modules share."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.temporal import kernels

MAD_TO_SIGMA = 1.48  # a normal distribution's standard deviation, over its median absolute deviation


def halve(image: np.ndarray) -> np.ndarray:
    if image.dtype == np.float32:
        return kernels.halve(image)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@cache
def _gaussian(sigma: float) -> np.ndarray:
    return cv2.getGaussianKernel(2 * round(2.1 * sigma) + 1, sigma, cv2.CV_32F).ravel()


def blur(image: np.ndarray, sigma: float, slope: float = 0.0) -> np.ndarray:
    """With a `slope` of 1, the image's slope carries on past its edges."""
    return kernels.convolve(image, _gaussian(sigma), slope)


def local_median(image: np.ndarray) -> np.ndarray:
    """Nearly the median of 5x5 pixels, and several times quicker."""
    return kernels.median_of_medians(image)


def enlarge(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    """To a finer level of the pyramid."""
    return kernels.enlarge(image, *like.shape)


def widen(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Enlarged across only. A kernel interpolates between the rows as it goes, which saves a pass over memory."""
    return kernels.enlarge(image, len(image), like.shape[1])


def dilate(image: np.ndarray) -> np.ndarray:
    return cv2.dilate(image, np.ones((3, 3), np.uint8))


def quantile(values: np.ndarray, share: float) -> float:
    """Several times quicker than numpy's on arrays this small."""
    rank, ordered = int(share * values.size), values.flatten()
    ordered.partition(rank)
    return float(ordered[rank])


def median(values: np.ndarray) -> float:
    return quantile(values, 0.5)


def sample(image: np.ndarray) -> np.ndarray:
    """About a thousand of its pixels."""
    step = 1 + int(image.size**0.5) // 32
    return image[step // 2 :: step, step // 2 :: step]


def robust_sigma(deviations: np.ndarray) -> float:
    """A standard deviation that specks do not inflate."""
    return MAD_TO_SIGMA * median(np.abs(deviations))


class Pyramid(NamedTuple):
    full: np.ndarray
    half: np.ndarray
    quarter: np.ndarray
    eighth: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray) -> Pyramid:
        return cls(image, half := halve(image), quarter := halve(half), halve(quarter))
