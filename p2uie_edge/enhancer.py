"""The one per-frame path. It does no I/O; the command line and the ROS node wrap it."""

from __future__ import annotations

import os
from typing import TypeVar

import numpy as np

from p2uie_edge.backends import open_runner
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.controls import PURPOSES, Control, Controls
from p2uie_edge.correction import Correction
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame, Packed, Yuv
from p2uie_edge.models.corrector import Corrector
from p2uie_edge.models.resolve import resolve
from p2uie_edge.pictures import ColourPicture, DrawnPicture, TrackingPicture, colour_only
from p2uie_edge.temporal.scenes import Scenes
from p2uie_edge.threads import Bands, cores

APPLY_THREADS = 4  # by default; with more, memory bandwidth is the limit
AnyFrame = TypeVar("AnyFrame", np.ndarray, Packed, Yuv)


def as_frame(frame: np.ndarray | Frame) -> Frame:
    return frame if isinstance(frame, Packed | Yuv) else Packed(frame)


def _like(frame: AnyFrame, result: Frame) -> AnyFrame:
    return result.pixels if isinstance(frame, np.ndarray) else result  # type: ignore[union-attr, return-value]


class Enhancer:
    """Enhances the frames of one camera. Use one instance for each camera and each thread.

    model: "lite", "mini", "paper", or the folder of a bundle or checkpoint.
    backend: "auto", "onnx", "tensorrt" or "torch".
    strength: from 0, which returns the input exactly, to 1.
    render: "guided" corrects the camera's pixels; "direct" returns a diffusion model's own.
    purpose: "viewing" is the colour picture. "tracking" is a grey one for feature trackers, and uses no model.
    brightness, saturation: factors on the colour picture, from 0.25 to 4 and from 0 to 2.
    denoise: from 0, which is off, to 1. Colour video is averaged in time, as far as its noise would show.
    desnow: remove marine snow from colour video, and with it small bright animals.
    bits: how many bits of a uint16 frame the camera uses. By default it is found from the frames.
    size: the (width, height) at which a diffusion checkpoint works.
    every: run the model on every Nth frame and at cuts, and move its Correction with the camera between.
    background: never wait for a diffusion model; it runs on the newest frame whenever it is free.
    threads: the most cores to use.
    build: whether a missing TensorRT engine may be built, which can take minutes.
    scenes: shared by two Enhancers that get the same frames on one thread, so that the history is built once.

    strength, brightness, saturation, denoise and desnow are also attributes, which can be set between frames.
    """

    strength, brightness, saturation = Control[float](), Control[float](), Control[float]()
    denoise, desnow = Control[float](), Control[bool]()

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
        denoise: float = 1.0,
        desnow: bool = False,
        bits: int | None = None,
        size: tuple[int, int] | None = None,
        every: int | None = None,
        background: bool = False,
        threads: int | None = None,
        build: bool = True,
        scenes: Scenes | None = None,
    ) -> None:
        self.controls = Controls(strength, brightness, saturation, denoise, desnow)
        self._bits, self._depth = bits, BitDepth(bits)
        if render not in ("guided", "direct"):
            raise P2uieError(f"render is 'guided' or 'direct', not {render!r}")
        for name, value in ("every", every), ("threads", threads):
            if value is not None and value < 1:
                raise P2uieError(f"{name} is at least 1, not {value}")
        if purpose not in PURPOSES:
            raise P2uieError(f"purpose is 'viewing' or 'tracking', not {purpose!r}")
        self.purpose, self.render, self._closed = purpose, render, False
        self._bands = Bands(threads or min(cores(), APPLY_THREADS))
        self._picture: ColourPicture | TrackingPicture
        if purpose == "tracking":
            if (os.fspath(model), backend, render, size, every) != ("lite", "auto", "guided", None, None):
                raise P2uieError("the tracking picture uses no model: leave out model, backend, render, size and every")
            if (brightness, saturation) != (1, 1):
                raise P2uieError("brightness and saturation are for the colour picture, not the tracking picture")
            self._picture = TrackingPicture(self._bands, scenes or Scenes())
            return
        source = resolve(model)
        if render == "direct" and not source.estimator.draws_picture:
            raise P2uieError("render 'direct' needs a diffusion model: lite predicts a correction, not a picture")
        if render == "direct" and (background or every not in (None, 1)):
            raise P2uieError("render 'direct' runs the model on every frame: use 'guided' to run it on fewer")
        runner = open_runner(source, backend, size=size, threads=threads, build=build)
        corrector = Corrector(runner, source.estimator, every, background, self._bands.threads)
        kind = DrawnPicture if render == "direct" else ColourPicture
        self._picture = kind(corrector, self._bands, scenes or Scenes())

    @property
    def backend(self) -> str:
        """The backend in use, which is never "auto". It is "none" for the tracking picture."""
        return self._picture.backend

    @property
    def model_runs(self) -> int:
        return self._picture.model_runs

    def __call__(self, frame: AnyFrame, timestamp: float | None = None, *, eye: int = 0) -> AnyFrame:
        """A new frame of the same size and dtype. `timestamp` is in seconds; without one, 30 Hz is assumed.

        Each `eye` of a Stereo has a history of its own.
        """
        return _like(frame, self._picture.next(self._source(frame), timestamp, eye, self.controls))

    def estimate(self, frame: np.ndarray | Frame, timestamp: float | None = None) -> Correction:
        """The steadied Correction for the next frame of the sequence."""
        return colour_only(self._picture).estimate(self.full_range(frame), timestamp)

    def clean(
        self, frame: AnyFrame, correction: Correction, timestamp: float | None = None, *, eye: int = 0
    ) -> AnyFrame:
        """The next frame, to be given to `apply`, without the noise that `correction` would reveal.

        With `desnow` it has no marine snow either. If there is nothing to remove, it is `frame` itself.
        """
        source = self.full_range(frame)
        result = colour_only(self._picture).clean(source, correction, timestamp, eye, self.controls)
        if result is source:
            return frame
        cleaned = _like(frame, result)
        if isinstance(cleaned, np.ndarray) and cleaned.dtype == np.uint16:  # an array cannot say that it is shifted up
            step = 1 << 16 - self._depth.bits
            return (np.minimum(cleaned, 0xFFFF - step // 2) + step // 2) // step
        return cleaned

    def apply(self, frame: AnyFrame, correction: Correction) -> AnyFrame:
        """`frame` under `correction`, at the current strength. Any thread may call this."""
        return _like(frame, colour_only(self._picture).apply(self._source(frame), correction, self.controls))

    def still(self, frame: AnyFrame) -> AnyFrame:
        """Enhances a photo by itself, and leaves the sequence as it was. Any thread may call this."""
        return _like(frame, self._picture.still(self._source(frame, BitDepth(self._bits)), self.controls))

    def full_range(self, frame: np.ndarray | Frame, depth: BitDepth | None = None) -> Frame:
        """`frame` with 10, 12 or 14 bits shifted up to fill 16. Every frame passes through here."""
        self._check_open()
        source = as_frame(frame)
        return (depth or self._depth).expand(source) if isinstance(source, Packed) else source

    def _source(self, frame: np.ndarray | Frame, depth: BitDepth | None = None) -> Frame:
        """At strength 0 the bits are not shifted either."""
        source = self.full_range(frame, depth)
        return source if self.strength else as_frame(frame)

    def reset(self) -> None:
        """The next frame is unrelated to the last."""
        self._depth.reset()
        self._picture.reset()

    def close(self) -> None:
        """Waits for the model, and frees its memory and the threads. Closing again does nothing."""
        if not self._closed:
            self._closed = True
            self._picture.close()
            self._bands.close()

    def __enter__(self) -> Enhancer:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise P2uieError("this Enhancer is closed: make a new one")
