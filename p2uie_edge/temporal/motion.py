"""Optical flow that holds in noise, snow and caustics, where a patch by itself has too little to go on.

The flow is a quadratic surface, which is how a flat sea bed moves, plus a smooth local part for relief and near
objects. Both start from the last frame's, and are refined from coarse to fine by robust Lucas-Kanade steps.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.temporal import CELL, kernels
from p2uie_edge.temporal.images import (
    Pyramid,
    blur,
    dilate,
    enlarge,
    halve,
    local_median,
    median,
    quantile,
    robust_sigma,
    sample,
    widen,
)

DETAIL_LIMIT = 2.6  # times its upper quartile. Detail is clipped there, so that specks do not outvote the sea bed.
LEAST_DETAIL = 0.5  # levels, for a frame that is mostly black
OUTLIER = 3.0  # standard deviations of the residual
LEAST_NOISE = 0.05  # levels
MOST_VOTE = 3.0  # the most that one cell counts toward the surface, over what the median cell does
# The priors are precisions, in 1 / pixels².
SURFACE_INERTIA = np.diag([0.3, 3, 3, 30, 30, 30] * 2)  # of the terms 1, x, y, x², xy, y², toward the last frame's
STIFFNESS = 10.0  # of the local part, toward its neighbours
INERTIA = 3.0  # of the local part, toward the last frame's
PERSISTENCE = 0.8  # how much of the last frame's local part is expected again
OVERLAY = 0.25  # of the detail's limit: the least mismatch that marks a cell as fixed to the camera
MOST_STEPS = 3  # on one level of the pyramid
SETTLED = 0.12  # of a level's pixel: after a smaller step, the level is done
PEAK_FROM = 14.0  # standard deviations of a phase correlation. A lower peak is noise's.
STEADY = (
    2.0  # pixels, summed over the weights of the surface: the most that steady motion differs from the last frame's
)
HELD = 0.9  # and the least share of the last frame's correlation that it keeps
SWEEPS = 8
EDGE = 6  # pixels. A cell whose source is nearer than this to the image's edge has no say.


class Flow(NamedTuple):
    cells: np.ndarray  # (2, rows, columns): from each cell to its place in the past, in pixels across and down
    correlation: float  # of the two images' detail once they are aligned
    overlay: np.ndarray  # (rows, columns) bool: cells that hold burnt-in text, or a part of the vehicle
    advantage: float  # of that correlation over the one with no flow, in standard deviations of what chance gives


def warp(image: np.ndarray, flow: np.ndarray, repeat_edges: bool = True, out: np.ndarray | None = None) -> np.ndarray:
    """Moves an image of the past, from any level of the pyramid, to the present."""
    dx, dy = flow * np.float32(len(image) / (CELL * flow.shape[1]))
    out = np.empty_like(image) if out is None else out
    kernels.warp(image, out, widen(dx, image), widen(dy, image), repeat_edges)
    return out


def _detail(image: Pyramid) -> np.ndarray:
    """Without the light, which moves with the lamps and not with the scene."""
    light = enlarge(blur(local_median(image.eighth), 1, slope=1.0), image.half)
    return np.subtract(image.half, light, out=light)


class _Levels(NamedTuple):
    """From coarse to fine."""

    eighth: np.ndarray
    quarter: np.ndarray
    half: np.ndarray


def _levels(detail: np.ndarray, limit: float) -> _Levels:
    half = detail.clip(-limit, limit, out=detail)
    return _Levels(halve(quarter := halve(half)), quarter, half)


def _overlay(new: np.ndarray, old: np.ndarray, aligned: np.ndarray, limit: float) -> np.ndarray:
    """Cells of strong detail that stay put while the scene moves. The images are at quarter size."""
    staying, moving = (halve(halve(np.square(new - other))) for other in (old, aligned))
    return dilate((moving > 4 * staying + (OVERLAY * limit) ** 2).view(np.uint8)) > 0


class _Model(NamedTuple):
    surface: np.ndarray  # (2, 6): the weights of the basis, across and down
    local: np.ndarray  # (2, rows, columns)


class MotionEstimator:
    def __init__(self, shape: tuple[int, ...], size: tuple[int, int], steady_levels: int = 2) -> None:
        """`shape` is the working image's, and `size` the width and height of its part that is not padding.

        `steady_levels` of the pyramid are used while the motion is steady. One is enough against an averaged past, but
        against a single frame its noise shortens each step, and the flow would lag.
        """
        self._steady_levels = steady_levels
        rows, columns = shape[0] // CELL, shape[1] // CELL
        x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
        self._basis = np.array([np.ones_like(x), x, y, x * x, x * y, y * y], np.float32).reshape(6, -1)
        middle = np.reshape(size, (2, 1, 1)).astype(np.float32) / 2
        self._centres = (np.indices((rows, columns), np.float32)[::-1] + 0.5) * CELL - middle
        self._reach = middle - EDGE
        self._surface: np.ndarray | None = None  # as in _Model
        self._local = np.zeros((2, rows, columns), np.float32)
        self._steady = False  # the last frame moved nearly as expected
        self._correlation = 0.0  # the last frame's
        self._period, self._frames = 0.0, 1  # the usual interval, and how many of them the last one spanned

    def reset(self) -> None:
        """The last frame's motion says nothing about the next."""
        self._surface, self._steady = None, False
        self._local = np.zeros_like(self._local)

    def estimate(self, now: Pyramid, past: Pyramid, interval: float) -> Flow:
        """`past` is from `interval` seconds before `now`."""
        pace = self._pace(interval)
        past_detail = _detail(past)
        limit = DETAIL_LIMIT * max(quantile(np.abs(sample(past_detail)), 0.75), LEAST_DETAIL)
        news, olds = _levels(_detail(now), limit), _levels(past_detail, limit)
        if self._surface is None:
            expected = np.zeros((2, 6), np.float32)
            shift, response = cv2.phaseCorrelate(news.quarter, olds.quarter)
            if response * news.quarter.size**0.5 > PEAK_FROM:
                expected[:, 0] = np.multiply(shift, 4)
        else:
            expected = self._surface * np.float32(pace)
        start = _Model(expected, self._local * np.float32(PERSISTENCE * pace))
        # The coarser levels are there to find a change of motion.
        for depth in (self._steady_levels, 3) if self._steady and pace == 1 else (3,):
            model, flow = self._refine(start, news, olds, depth, limit)
            self._steady = (
                np.abs(model.surface - expected).sum() < STEADY and flow.correlation >= HELD * self._correlation
            )
            if self._steady:
                break
        self._surface, self._local, self._correlation = *model, flow.correlation
        return flow

    def _refine(self, start: _Model, news: _Levels, olds: _Levels, depth: int, limit: float) -> tuple[_Model, Flow]:
        """On the `depth` finest levels."""
        surface, local = start
        overlay = np.zeros(local.shape[1:], bool)
        for new, old in zip(news[-depth:], olds[-depth:], strict=True):
            for _ in range(MOST_STEPS):
                flow = self._on_cells(surface) + local
                aligned = warp(old, flow)
                if new is news.quarter or depth == 1:
                    overlay = _overlay(news.quarter, olds.quarter, halve(aligned) if depth == 1 else aligned, limit)
                terms = self._terms(new, aligned, flow, overlay)
                step = self._surface_step(terms, surface - start.surface)
                surface, moved = surface + step, self._on_cells(step)
                if new is not news.eighth:  # the coarsest level has only four pixels in a cell
                    local = kernels.relax(terms, local, moved, start.local, STIFFNESS, INERTIA, SWEEPS)
                if median(cv2.magnitude(*moved)) < SETTLED * CELL * flow.shape[1] / len(new):
                    break
        correlation, unaligned = kernels.correlation(new, aligned), kernels.correlation(new, old)
        advantage = (correlation - unaligned) * (new.size / 2) ** 0.5
        return _Model(surface, local), Flow(self._on_cells(surface) + local, correlation, overlay, advantage)

    def _pace(self, interval: float) -> float:
        """How much more motion to expect than last time. It counts whole frames, as stamps taken on arrival jitter."""
        period, last = self._period or interval, self._frames
        self._period, self._frames = period + (interval - period) / 8, max(1, round(interval / period))
        return self._frames / last

    def _on_cells(self, surface: np.ndarray) -> np.ndarray:
        return (surface @ self._basis).reshape(self._local.shape)

    def _terms(self, new: np.ndarray, aligned: np.ndarray, flow: np.ndarray, ignored: np.ndarray) -> np.ndarray:
        """Each cell's xx, xy, yy, xr and yr (see lucas_kanade_sums), weighted by how well the cell matches."""
        cell = len(new) // flow.shape[1]
        sigma = max(robust_sigma(sample(new) - sample(aligned)), LEAST_NOISE)
        sums = kernels.lucas_kanade_sums(new, aligned, cell, OUTLIER * sigma)
        inside = np.abs(self._centres + flow) < self._reach
        variance = sums[-1] / cell**2 + 0.3 * sigma**2  # of the cell's residual, with a floor
        terms = sums[:-1] * ((inside[0] & inside[1] & ~ignored) * (cell / CELL / variance))
        terms[:3] *= cell / CELL  # these three have two gradients, each of which is scaled to working pixels
        return terms

    def _surface_step(self, terms: np.ndarray, from_expected: np.ndarray) -> np.ndarray:
        most = MOST_VOTE * median(terms[0] + terms[2]) + 1e-6
        normal, right = kernels.normal_equations(terms.reshape(5, -1), self._basis, most)
        right -= SURFACE_INERTIA @ from_expected.ravel()
        return cv2.solve(normal + SURFACE_INERTIA, right[:, None])[1].reshape(2, 6).astype(np.float32)
