"""Stereo: both eyes get the same colours."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from p2uie_edge.correction import LUMA, THUMBNAIL, Correction
from p2uie_edge.correction.fit import fit
from p2uie_edge.enhancer import AnyFrame, Enhancer
from p2uie_edge.errors import P2uieError
from p2uie_edge.pairing import LEFT, RIGHT

MAX_EXPOSURE_RATIO = 1.5  # the largest ratio of the two exposures that is evened out
MAX_REUSE_AGE = 0.25  # seconds for which a pair's Correction also serves a frame that has no partner
ROW_RADIUS = 6  # cells. A whole row has one gain, so a quick change from row to row would show as a band.
_PIXELS = np.dstack(np.meshgrid(np.arange(THUMBNAIL), np.arange(THUMBNAIL))).astype(np.float32)


def _is_grey(thumbnail: np.ndarray) -> bool:
    """By its pixels, since drivers also publish mono cameras as bgr8."""
    return all(cv2.norm(thumbnail[..., 1], thumbnail[..., other], cv2.NORM_INF) < 0.5 / 255 for other in (0, 2))


def _as_grey(thumbnail: np.ndarray) -> np.ndarray:
    return cv2.transform(thumbnail, np.array([LUMA] * 3, np.float32))


def _fit_rows(before: np.ndarray, after: np.ndarray) -> Correction:
    rows = fit(before, after, columns=1)
    return Correction(rows.matrix, cv2.GaussianBlur(rows.grid, (0, 0), ROW_RADIUS, borderType=cv2.BORDER_REFLECT))


@dataclass(frozen=True)
class _Match:
    """What made the second eye look like the reference eye, in the latest pair."""

    eye: int
    correction: Correction
    timestamp: float


class Stereo:
    """Enhances the pairs of a side-by-side rig.

    A near object is in a different column for each eye, but in the same row. So the Correction is
    refitted to vary from row to row alone, and then maps a point to the same colour in both.
    The model sees the reference eye: the left, or the colour one if the other is mono.
    Each eye has a history of its own, and for the tracking picture they share nothing.
    """

    def __init__(self, enhancer: Enhancer) -> None:
        if enhancer.render != "guided":
            raise P2uieError("stereo needs render 'guided': a diffusion model would draw each eye differently")
        self.enhancer = enhancer
        self._match: _Match | None = None
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)

    def __call__(
        self, left: AnyFrame | None, right: AnyFrame | None, timestamp: float | None = None
    ) -> tuple[AnyFrame | None, AnyFrame | None]:
        """New frames for both eyes. If one is None, the other goes on alone."""
        frames = {eye: frame for eye, frame in ((LEFT, left), (RIGHT, right)) if frame is not None}
        if not frames:
            raise P2uieError("a stereo pair needs at least one frame")
        enhancer = self.enhancer
        if enhancer.purpose == "tracking":
            results = {eye: enhancer(frame, timestamp, eye=eye) for eye, frame in frames.items()}
        else:
            corrections = self._reuse(frames, timestamp) or self._estimate(frames, timestamp)
            frames = {eye: enhancer.clean(frame, corrections[eye], timestamp, eye=eye) for eye, frame in frames.items()}
            results = {eye: enhancer.apply(frame, corrections[eye]) for eye, frame in frames.items()}
        return results.get(LEFT), results.get(RIGHT)

    def _reuse(self, frames: dict[int, AnyFrame], timestamp: float | None) -> dict[int, Correction]:
        """Free-running cameras send lone frames between pairs, and showing the model each eye in turn would flicker."""
        match = self._match
        if not match or timestamp is None or set(frames) != {match.eye}:
            return {}
        return {match.eye: match.correction} if 0 <= timestamp - match.timestamp <= MAX_REUSE_AGE else {}

    def _estimate(self, frames: dict[int, AnyFrame], timestamp: float | None) -> dict[int, Correction]:
        sources = {eye: self.enhancer.full_range(frame) for eye, frame in frames.items()}
        thumbnails = {eye: source.thumbnail(THUMBNAIL, THUMBNAIL) for eye, source in sources.items()}
        grey = {eye: _is_grey(thumbnail) for eye, thumbnail in thumbnails.items()}
        reference = min(frames, key=lambda eye: grey[eye])  # the first colour eye, or else the first eye
        before = thumbnails[reference]
        after = self.enhancer.estimate(sources[reference], timestamp).apply_to_thumbnail(before)
        corrections = {reference: _fit_rows(before, after)}
        if (second := 1 - reference) in frames:
            shared = corrections[reference]
            if grey[second] != grey[reference]:  # a mono eye follows the colour eye's brightness
                before = _as_grey(before)
                shared = _fit_rows(before, _as_grey(after))
            ratio = self._exposure_ratio(before, thumbnails[second])
            corrections[second] = Correction(shared.matrix * ratio, shared.grid)
            self._match = None if timestamp is None else _Match(second, corrections[second], float(timestamp))
        return corrections

    def _exposure_ratio(self, reference: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each channel, at points that both eyes see. More contrast would magnify any difference between them."""
        greys = [
            cv2.equalizeHist(cv2.convertScaleAbs(cv2.cvtColor(eye, cv2.COLOR_RGB2GRAY), alpha=255))
            for eye in (reference, second)
        ]
        sources = _PIXELS + self._flow.calc(*greys, None)  # type: ignore[call-overload]
        aligned = cv2.remap(second, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        cells = [cv2.resize(eye, (32, 32), interpolation=cv2.INTER_AREA) + 0.002 for eye in (reference, aligned)]
        return np.median(cells[0] / cells[1], axis=(0, 1)).clip(1 / MAX_EXPOSURE_RATIO, MAX_EXPOSURE_RATIO)
