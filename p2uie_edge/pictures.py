"""The pictures that an Enhancer can make, from frames at full range. Most of `temporal` loads on first use."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from p2uie_edge.clock import FrameClock
from p2uie_edge.controls import Controls
from p2uie_edge.correction import Correction
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame, Packed
from p2uie_edge.models.corrector import Corrector
from p2uie_edge.temporal.scenes import Scenes
from p2uie_edge.threads import Bands

if TYPE_CHECKING:
    from p2uie_edge.temporal.denoise import Denoiser


def _brightened(correction: Correction, brightness: float) -> Correction:
    return correction if brightness == 1 else Correction(correction.matrix, correction.grid * np.float32(brightness))


def _both(first: Callable[[], Any], second: Callable[[], Any], bands: Bands, pixels: int) -> list[Any]:
    """Their results. They run side by side, if the frame has enough `pixels` for that to pay."""
    results: list[Any] = [first, second]

    def run(top: int, end: int) -> None:
        results[top:end] = [job() for job in results[top:end]]

    bands.run(run, 2, pixels)
    return results


class ColourPicture:
    """The camera's own pixels, cleaned with the help of the last few frames, under a model's Correction."""

    def __init__(self, corrector: Corrector, bands: Bands, scenes: Scenes) -> None:
        self.corrector, self._bands, self._scenes = corrector, bands, scenes
        self._clock = FrameClock()
        self._eye_clocks: dict[int, FrameClock] = defaultdict(FrameClock)
        self._denoisers: dict[int, Denoiser] = {}

    @property
    def backend(self) -> str:
        return self.corrector.runner.name

    @property
    def model_runs(self) -> int:
        return self.corrector.model_runs

    def next(self, frame: Frame, timestamp: float | None, eye: int, controls: Controls) -> Frame:
        cleaned, correction = self._clean(frame, partial(self.estimate, frame, timestamp), timestamp, eye, controls)
        return self.apply(cleaned, correction, controls)

    def still(self, frame: Frame, controls: Controls) -> Frame:
        return self.apply(frame, self.corrector.estimate_still(frame), controls)

    def estimate(self, frame: Frame, timestamp: float | None) -> Correction:
        return self.corrector.estimate_next(frame, self._clock.tick(timestamp))

    def clean(
        self, frame: Frame, correction: Correction, timestamp: float | None, eye: int, controls: Controls
    ) -> Frame:
        return self._clean(frame, lambda: correction, timestamp, eye, controls)[0]

    def _clean(
        self, frame: Frame, estimate: Callable[[], Correction], timestamp: float | None, eye: int, controls: Controls
    ) -> tuple[Frame, Correction]:
        interval, amount = self._eye_clocks[eye].tick(timestamp), controls.denoise * controls.strength
        if controls.desnow and controls.strength:
            from p2uie_edge.temporal.snow import without_snow

            luma = frame.luma()
            frame = without_snow(frame, luma, self._scenes.including(luma, timestamp, eye, self, self._bands))
        if not (interval and amount):  # a first frame may be a photo, which must not pay for any of this
            self._denoisers.pop(eye, None)
            return frame, estimate()
        if eye not in self._denoisers:
            from p2uie_edge.temporal.denoise import Denoiser

            self._denoisers[eye] = Denoiser(self._bands)
        denoiser = self._denoisers[eye]
        # Estimating keeps only one core busy, so a large frame is averaged beside it.
        average, pixels = partial(denoiser.average, frame, interval, amount), math.prod(frame.size)
        cleaned, correction = _both(average, estimate, self._bands, pixels if denoiser.active else 0)
        denoiser.measure(frame, interval, _brightened(correction, controls.brightness))
        return cleaned, correction

    def apply(self, frame: Frame, correction: Correction, controls: Controls) -> Frame:
        result = frame.corrected(_brightened(correction, controls.brightness), controls.strength, self._bands)
        # Saturation mixes the channels after each has had a gain of its own, which one Correction cannot express.
        return self._adjusted(result, 1, controls.saturation, controls.strength)

    def _adjusted(self, result: Frame, brightness: float, saturation: float, strength: float) -> Frame:
        if (brightness, saturation) == (1, 1):
            return result
        result = replace(result, disposable=True) if isinstance(result, Packed) else result
        return result.corrected(Correction.adjustment(brightness, saturation), strength, self._bands)

    def reset(self) -> None:
        self._clock.reset()
        self._eye_clocks.clear()
        self._denoisers.clear()
        self._scenes.reset(self)

    def close(self) -> None:
        self.reset()
        self.corrector.close()


class DrawnPicture(ColourPicture):
    """A diffusion model's own pixels, in place of the camera's."""

    def next(self, frame: Frame, timestamp: float | None, eye: int, controls: Controls) -> Frame:
        return self.still(self.clean(frame, Correction.identity(), timestamp, eye, controls), controls)

    def still(self, frame: Frame, controls: Controls) -> Frame:
        drawn = frame.replaced(self.corrector.draw(frame), controls.strength)
        return self._adjusted(drawn, controls.brightness, controls.saturation, controls.strength)


class TrackingPicture:
    """Grey, for feature trackers. It uses no model."""

    backend, model_runs = "none", 0

    def __init__(self, bands: Bands, scenes: Scenes) -> None:
        self._bands, self._scenes = bands, scenes

    def next(self, frame: Frame, timestamp: float | None, eye: int, controls: Controls) -> Frame:
        from p2uie_edge.temporal.tracking import tracking_picture

        luma = frame.luma()
        if not controls.strength:
            self.reset()
            return frame.in_grey(luma.plane.copy())
        scene = self._scenes.including(luma, timestamp, eye, self, self._bands)
        return frame.in_grey(tracking_picture(luma, scene, controls.strength))

    def still(self, frame: Frame, controls: Controls) -> Frame:
        return TrackingPicture(self._bands, Scenes()).next(frame, None, 0, controls)

    def reset(self) -> None:
        self._scenes.reset(self)

    close = reset


def colour_only(picture: ColourPicture | TrackingPicture) -> ColourPicture:
    if not isinstance(picture, ColourPicture):
        raise P2uieError("the tracking picture is not made by a Correction: call the Enhancer with each frame")
    return picture
