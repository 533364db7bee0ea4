"""Small operations on grey float32 images, and the pyramid that the other modules share."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

MAD_TO_SIGMA = 1.48  # a normal distribution's standard deviation, over its median absolute deviation


def halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@cache
def _gaussian(sigma: float) -> np.ndarray:
    return cv2.getGaussianKernel(2 * _reach(sigma) + 1, sigma, cv2.CV_32F)


def _reach(sigma: float) -> int:
    return round(2.1 * sigma)


def blur(image: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    # GaussianBlur makes its kernel anew at each call, which takes longer than blurring a map of cells.
    return cv2.sepFilter2D(image, -1, _gaussian(sigma), _gaussian(sigma), out, borderType=cv2.BORDER_REPLICATE)


def enlarge(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(image, like.shape[::-1])


def widen(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Enlarged across only. A kernel interpolates between the rows as it goes, which saves a pass over memory."""
    return cv2.resize(image, (like.shape[1], len(image)))


def dilate(image: np.ndarray) -> np.ndarray:
    return cv2.dilate(image, np.ones((3, 3), np.uint8))


def quantile(values: np.ndarray, share: float) -> float:
    """Several times quicker than numpy's on arrays this small."""
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def median(values: np.ndarray) -> float:
    return quantile(values, 0.5)


def robust_sigma(deviations: np.ndarray) -> float:
    """A standard deviation that specks do not inflate, from about a thousand samples."""
    step = 1 + int(deviations.size**0.5) // 32
    return MAD_TO_SIGMA * median(np.abs(deviations[step // 2 :: step, step // 2 :: step]))


def background(eighth: np.ndarray, sigma: float) -> np.ndarray:
    """The slowly varying level. Bright things leave no halo in it, and a slope carries on past the image's edges."""
    reach = _reach(sigma)
    level = cv2.medianBlur(eighth, 5)
    edge, mirror = (
        cv2.copyMakeBorder(level, reach, reach, reach, reach, border)
        for border in (cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT_101)
    )
    return blur(2 * edge - mirror, sigma)[reach:-reach, reach:-reach]


class Pyramid(NamedTuple):
    full: np.ndarray
    half: np.ndarray
    quarter: np.ndarray
    eighth: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray) -> Pyramid:
        return cls(image, half := halve(image), quarter := halve(half), halve(quarter))
