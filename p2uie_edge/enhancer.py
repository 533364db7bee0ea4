"""The one per-frame path. It does no I/O; the command line and the ROS node wrap it."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from p2uie_edge.backends import open_runner
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.clock import FrameClock
from p2uie_edge.controls import PURPOSES, Limited
from p2uie_edge.correction import Correction
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame, Packed, Yuv
from p2uie_edge.models.corrector import Corrector
from p2uie_edge.models.resolve import resolve
from p2uie_edge.threads import Bands, cores

if TYPE_CHECKING:  # loaded on first use, since start-up is most of a single photo's time
    from p2uie_edge.temporal.scene import Scene

APPLY_THREADS = 4  # by default; with more, memory bandwidth is the limit
AnyFrame = TypeVar("AnyFrame", np.ndarray, Packed, Yuv)


def as_frame(frame: np.ndarray | Frame) -> Frame:
    return frame if isinstance(frame, Packed | Yuv) else Packed(frame)


def _like(frame: AnyFrame, result: Frame) -> AnyFrame:
    return result.pixels if isinstance(frame, np.ndarray) else result  # type: ignore[union-attr, return-value]


def _new_scene(bands: Bands) -> Scene:
    from p2uie_edge.temporal.scene import Scene

    return Scene(bands)


class Enhancer:
    """Enhances the frames of one camera. Use one instance for each camera and each thread.

    model: "lite", "paper", or the folder of a bundle or checkpoint.
    backend: "auto", "onnx", "tensorrt" or "torch".
    strength: from 0, which returns the input exactly, to 1.
    render: "guided" corrects the camera's pixels; "direct" returns a diffusion model's own.
    purpose: "viewing" is the colour picture. "tracking" is a grey one for feature trackers, and uses no model.
    brightness, saturation: factors on the colour picture, from 0.25 to 4 and from 0 to 2.
    desnow: remove marine snow from colour video, and with it small bright animals.
    bits: how many bits of a uint16 frame the camera uses. By default it is found from the frames.
    size: the (width, height) at which a diffusion checkpoint works.
    every: run the model on every Nth frame and at cuts, and move its Correction with the camera between.
    background: never wait for a diffusion model; it runs on the newest frame whenever it is free.
    threads: the most cores to use.
    build: whether a missing TensorRT engine may be built, which can take minutes.

    strength, brightness, saturation and desnow are also attributes, which can be set between frames.
    """

    strength, brightness, saturation = Limited(), Limited(), Limited()

    def __init__(
        self,
        model: str | os.PathLike[str] = "lite",
        backend: str = "auto",
        strength: float = 1.0,
        render: str = "guided",
        *,
        purpose: str = "viewing",
        brightness: float = 1.0,
        saturation: float = 1.0,
        desnow: bool = False,
        bits: int | None = None,
        size: tuple[int, int] | None = None,
        every: int | None = None,
        background: bool = False,
        threads: int | None = None,
        build: bool = True,
    ) -> None:
        self.strength, self.brightness, self.saturation, self.desnow = strength, brightness, saturation, desnow
        self._bits, self._depth = bits, BitDepth(bits)
        if render not in ("guided", "direct"):
            raise P2uieError(f"render is 'guided' or 'direct', not {render!r}")
        for name, value in ("every", every), ("threads", threads):
            if value is not None and value < 1:
                raise P2uieError(f"{name} is at least 1, not {value}")
        if purpose not in PURPOSES:
            raise P2uieError(f"purpose is 'viewing' or 'tracking', not {purpose!r}")
        self.purpose, self.render, self._closed = purpose, render, False
        self._clock = FrameClock()
        self._bands = Bands(threads or min(cores(), APPLY_THREADS))
        self._scenes: dict[int, Scene] = defaultdict(partial(_new_scene, self._bands))  # by eye
        self._corrector: Corrector | None = None
        if purpose == "tracking":
            if (os.fspath(model), backend, render, size, every) != ("lite", "auto", "guided", None, None):
                raise P2uieError("the tracking picture uses no model: leave out model, backend, render, size and every")
            if (brightness, saturation) != (1, 1):
                raise P2uieError("brightness and saturation are for the colour picture, not the tracking picture")
            return
        source = resolve(model)
        if render == "direct" and not source.estimator.draws_picture:
            raise P2uieError("render 'direct' needs a diffusion model: lite predicts a correction, not a picture")
        if render == "direct" and (background or every not in (None, 1)):
            raise P2uieError("render 'direct' runs the model on every frame: use 'guided' to run it on fewer")
        runner = open_runner(source, backend, size=size, threads=threads, build=build)
        self._corrector = Corrector(runner, source.estimator, every, background, self._bands.threads)

    def _require_corrector(self) -> Corrector:
        if not self._corrector:
            raise P2uieError("the tracking picture is not made by a Correction: call the Enhancer with each frame")
        return self._corrector

    @property
    def backend(self) -> str:
        """The backend in use, which is never "auto". It is "none" for the tracking picture."""
        return self._corrector.runner.name if self._corrector else "none"

    @property
    def model_runs(self) -> int:
        return self._corrector.model_runs if self._corrector else 0

    def __call__(self, frame: AnyFrame, timestamp: float | None = None) -> AnyFrame:
        """A new frame of the same size and dtype. `timestamp` is in seconds; without one, 30 Hz is assumed."""
        if self.purpose == "tracking":
            return self.track(frame, timestamp)
        source = self.full_range(frame)
        correction = None if self.render == "direct" else self.estimate(source, timestamp)
        return self._render(frame, self.without_snow(source, timestamp), correction)  # type: ignore[type-var]

    def track(self, frame: AnyFrame, timestamp: float | None = None, eye: int = 0) -> AnyFrame:
        """The tracking picture of the next frame. Each `eye` has a history of its own."""
        return self._track(frame, self.full_range(frame), self._scenes[eye], timestamp)

    def without_snow(self, frame: AnyFrame, timestamp: float | None = None, eye: int = 0) -> AnyFrame:
        """The next frame without its marine snow, if `desnow` is on; otherwise `frame` itself."""
        if not (self.desnow and self.strength):
            return frame
        from p2uie_edge.temporal.snow import without_snow

        return _like(frame, without_snow(self.full_range(frame), self._scenes[eye], timestamp))

    def estimate(self, frame: np.ndarray | Frame, timestamp: float | None = None) -> Correction:
        """The steadied Correction for the next frame of the sequence."""
        return self._require_corrector().estimate_next(self.full_range(frame), self._clock.tick(timestamp))

    def apply(self, frame: AnyFrame, correction: Correction) -> AnyFrame:
        """`frame` under `correction`, at the current strength. Any thread may call this."""
        return self._render(frame, self.full_range(frame), correction)

    def still(self, frame: AnyFrame) -> AnyFrame:
        """Enhances a photo by itself, and leaves the sequence as it was. Any thread may call this."""
        source = self.full_range(frame, BitDepth(self._bits))
        if self.purpose == "tracking":
            return self._track(frame, source, _new_scene(self._bands), None)
        if self.render == "direct":
            return self._render(frame, source)
        return self._render(frame, source, self._require_corrector().estimate_still(source))

    def full_range(self, frame: np.ndarray | Frame, depth: BitDepth | None = None) -> Frame:
        """`frame` with 10, 12 or 14 bits shifted up to fill 16. Every frame passes through here."""
        self._check_open()
        source = as_frame(frame)
        return (depth or self._depth).expand(source) if isinstance(source, Packed) else source

    def reset(self) -> None:
        """The next frame is unrelated to the last."""
        self._clock.reset()
        self._depth.reset()
        self._scenes.clear()

    def close(self) -> None:
        """Waits for the model, and frees its memory and the threads. Closing again does nothing."""
        if not self._closed:
            self._closed = True
            if self._corrector:
                self._corrector.close()
            self._bands.close()

    def __enter__(self) -> Enhancer:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise P2uieError("this Enhancer is closed: make a new one")

    def _track(self, frame: AnyFrame, source: Frame, scene: Scene, timestamp: float | None) -> AnyFrame:
        from p2uie_edge.temporal.tracking import tracking_picture

        plane = tracking_picture(source.luma(), scene, timestamp, self.strength)
        if not self.strength:  # the bits are not shifted either
            source = as_frame(frame)
            plane = source.luma().plane.copy()
        return _like(frame, source.in_grey(plane))

    def _render(self, frame: AnyFrame, source: Frame, correction: Correction | None = None) -> AnyFrame:
        """`source` is `frame` at full range. With no `correction`, the result is the model's own picture."""
        base = source if self.strength else as_frame(frame)  # at strength 0 the bits are not shifted either
        if correction:
            result = base.corrected(correction, self.strength, self._bands)
        else:
            result = base.replaced(self._require_corrector().draw(source), self.strength)
        if (self.brightness, self.saturation) != (1, 1):
            result = replace(result, disposable=True) if isinstance(result, Packed) else result
            result = result.corrected(
                Correction.adjustment(self.brightness, self.saturation), self.strength, self._bands
            )
        return _like(frame, result)
