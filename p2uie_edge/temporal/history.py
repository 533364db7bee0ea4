"""A running average of the scene, which follows the camera and leaves out what does not stay put.

Marine snow and caustics only ever add light. So a pixel that is suddenly brighter than its past is ignored, and one
that is suddenly darker is believed at once.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.temporal import kernels
from p2uie_edge.temporal.images import (
    MAD_TO_SIGMA,
    Pyramid,
    blur,
    dilate,
    enlarge,
    halve,
    local_median,
    median,
    quantile,
    widen,
)
from p2uie_edge.temporal.motion import Flow, MotionEstimator, warp


class Limits(NamedTuple):
    """How a pixel is judged. The first three are in standard deviations of the noise, after a slight blur."""

    speck_from: float = 1.4  # brighter than its past by this, it starts to count as a speck
    darker_from: float = 2.2  # darker by this, its past starts to be dropped
    softness: float = 1.0  # both are certain this much further on
    longest: float = 16.0  # frames in the average
    drift: float = 0.15  # half-size pixels of misalignment a frame. It shortens the average on strong edges.
    gentle: float = 100.0  # a squared slope, over the noise's variance, up to which the average is not shortened
    patience: float = 1.0  # how much of a pixel's count survives one frame under a speck


LIMITS = Limits()
SPECK_SECONDS = 0.14  # under a bright spot the count decays this fast, so that one which stays is let in
MISALIGNMENT = 0.3  # half-size pixels, within which a change on an edge is no surprise
LEAST_NOISE = 0.15  # levels; rounding to 8 bits leaves this much at half size
NOISE_RANGE = 2.2  # a cell that changes this many times more than the upper quartile holds a mover, not noise
MOVER = 7.0  # times the median cell's evidence, from which a cell's history is dropped
LAMP_STEP = 0.12  # of the level. A larger change of light from one frame to the next is a lamp switching.
TRAVEL = 0.8  # pixels a frame. A codec's texture and a sensor's pattern move less.
SLOW = 4.0  # pixels a frame, along each axis
LOCKED = 0.4  # correlation, from which the flow is following a scene. Drifting snow alone gives less.
CUT = 0.2  # correlation. Below it the frame shows something else, unless it shows only noise.
FAINT = 4.5  # of advantage, from which the flow may be following a scene that is fainter than its noise
PROVEN = 6  # frames in a row with that advantage, which snow does not give as it does not stay in the history


class _Change(NamedTuple):
    light: np.ndarray  # for each cell
    noise: np.ndarray  # for each cell
    unexplained: np.ndarray  # by the light, at quarter size


def spatial_noise(image: np.ndarray) -> np.ndarray:
    """Each cell's noise, from one half-size image. Fine texture counts too, so it errs on the high side."""
    fine = cv2.absdiff(image, cv2.blur(image, (3, 3)))
    return _cell_medians(fine[2::4, 2::4]) * np.float32(MAD_TO_SIGMA / (8 / 9) ** 0.5)


def _cell_medians(eighth: np.ndarray, sigma: float = 1.3) -> np.ndarray:
    return blur(halve(local_median(np.ascontiguousarray(eighth))), sigma)


class History:
    """It starts as one frame. Its maps are at half the working size, or have one value for each cell."""

    def __init__(self, first: Pyramid, size: tuple[int, int]) -> None:
        self.size, self._motion = size, MotionEstimator(first.full.shape, size, steady_levels=1)
        # Full-size arrays are reused, since the page faults of new ones cost a fifth of the time.
        self.image, self._spare = Pyramid.of(first.full.copy()), np.empty_like(first.full)
        self._restart(first)
        self.age, self.first_noise = (
            1,
            median(self.noise),
        )  # the frames that it has been given, and the first one's noise

    def _restart(self, now: Pyramid) -> None:
        self.image.full[:] = now.full
        self.image = now._replace(full=self.image.full)
        self._reference = self.image  # what the next frame is aligned with
        self.count = np.ones_like(now.half)  # how many frames each pixel is the average of
        self.specks = np.zeros_like(now.half)  # from 0 to 1: what was left out of the last frame
        self.noise = np.maximum(spatial_noise(now.half), LEAST_NOISE)  # of one frame at half size, for each cell
        self.travelling = 0.0  # from 0 to 1: how surely a scene has been moving through the frame, of late
        self._course = np.zeros((2, *self.noise.shape), np.float32)  # the flow, averaged over the last few frames
        self.calm = 0  # frames in a row that have moved slowly
        self._followed = 0  # frames in a row in which the flow had an advantage
        self._motion.reset()

    def update(self, now: Pyramid, interval: float) -> None:
        """Adds a frame that came `interval` seconds after the last."""
        self.age += 1
        flow = self._motion.estimate(now, self._reference, interval)
        past = warp(self.image.full, flow.cells, out=self._spare)
        past_half = halve(past)
        change = now.half - past_half
        light, noise, unexplained = self._split(change)
        if flow.correlation < CUT and median(noise) > 2 * (median(spatial_noise(now.half)) + LEAST_NOISE):
            return self._restart(now)
        surprises, steepness = kernels.surprise(
            change, past_half, widen(light, change), widen(noise, change), MISALIGNMENT
        )
        width, height = self.size
        self.count[height // 2 :] = self.count[:, width // 2 :] = 0  # padding is no history
        self.count, self.noise = warp(self.count, flow.cells, repeat_edges=False), noise
        trust = self._trust(now, light, unexplained)
        trust[flow.overlay] = 0
        if cv2.mean(trust)[0] < 0.4:
            return self._restart(now)
        trust = widen(trust, change)
        limits = LIMITS._replace(patience=math.exp(-interval / SPECK_SECONDS))
        shares, self.specks = kernels.weigh(self.count, surprises, steepness, trust, tuple(map(np.float32, limits)))
        kernels.blend(past, now.full, widen(light, past), shares)
        self._spare = self.image.full
        self.image = self._reference = Pyramid.of(past)
        self.calm = self.calm + 1 if cv2.norm(flow.cells, cv2.NORM_L1) < SLOW * flow.cells.size else 0
        self._note_travel(flow)
        if flow.correlation < CUT and flow.advantage < FAINT:
            # This is open water, or a faint scene that has been averaged along the wrong motion.
            self._reference = now
            self._motion.reset()

    def _note_travel(self, flow: Flow) -> None:
        """A scene moves one way for several frames, where a codec's texture only trembles."""
        self._followed = self._followed + 1 if flow.advantage >= FAINT else 0
        locked = flow.correlation > LOCKED or (flow.correlation > CUT and self._followed >= PROVEN)
        self._course = 0.8 * self._course + 0.2 * flow.cells if locked else np.zeros_like(flow.cells)
        if median(cv2.magnitude(*self._course)) > TRAVEL:
            self.travelling = min(self.travelling + 0.25, 1)
        else:  # it fades slowly while the scene may still be there: the vehicle hovers, or snow all but hides it
            self.travelling *= float(np.interp(flow.correlation, (CUT, 0.3, LOCKED), (0.9, 0.993, 0.999)))

    @staticmethod
    def _split(change: np.ndarray) -> _Change:
        """The lamps move with the camera, so the light in the history is always replaced by the present's."""
        samples = change[2::4, 2::4]
        light = _cell_medians(samples)
        noise = _cell_medians(np.abs(samples - enlarge(light, samples))) * np.float32(MAD_TO_SIGMA) + LEAST_NOISE
        noise = np.minimum(noise, NOISE_RANGE * quantile(noise, 0.75))
        # The median leans toward the specks. A mean of the changes that lie near it does not.
        rest = halve(change)
        rest -= enlarge(light, rest)
        weights = 1 / np.square(1 + np.square(rest / enlarge(1.6 * noise, rest)))
        light += blur(halve(halve(weights * rest)), 1.3) / (blur(halve(halve(weights)), 1.3) + 0.01)
        return _Change(light, noise, rest)

    def _trust(self, now: Pyramid, light: np.ndarray, change: np.ndarray) -> np.ndarray:
        """For each cell, from 1 down to 0 where something moves on its own or a lamp has switched."""
        level = _cell_medians(now.eighth, 0.7)
        # A speck is only ever brighter than its surroundings. A mover has dark parts, which arrive and leave.
        nearby = cv2.dilate(now.quarter - change, np.ones((7, 7), np.uint8))
        slack = 2 * median(self.noise)
        moved = kernels.dark_changes(now.quarter, change, enlarge(level, change), nearby, halve(self.count), slack)
        evidence = blur(halve(halve(moved)), 0.7) / np.square(self.noise)
        movers = evidence / (MOVER * max(median(evidence), 0.2))
        lamps = np.abs(light) / (LAMP_STEP * (level + 20))  # in the dark, a step of a few levels is no lamp
        return np.square((2 - dilate(np.maximum(movers, lamps))).clip(0, 1))
