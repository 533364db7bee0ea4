"""The one per-frame path. It does no I/O; the command line and the ROS node wrap it."""

from __future__ import annotations

import os
from typing import TypeVar

import numpy as np

from p2uie_edge.backends import open_runner
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.clock import FrameClock
from p2uie_edge.correction import Correction
from p2uie_edge.correction.corrector import Corrector
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame, Packed, Yuv
from p2uie_edge.models.resolve import resolve
from p2uie_edge.threads import Bands, cores

APPLY_THREADS = 4  # by default; with more, memory bandwidth is the limit
AnyFrame = TypeVar("AnyFrame", np.ndarray, Packed, Yuv)


def as_frame(frame: np.ndarray | Frame) -> Frame:
    return frame if isinstance(frame, Packed | Yuv) else Packed(frame)


def _like(frame: AnyFrame, result: Frame) -> AnyFrame:
    return result.pixels if isinstance(frame, np.ndarray) else result  # type: ignore[union-attr, return-value]


class Enhancer:
    """Enhances the frames of one camera. Use one instance for each camera and each thread.

    model: "lite", "paper", or the folder of a bundle or checkpoint.
    backend: "auto", "onnx", "tensorrt" or "torch".
    strength: from 0, which returns the input exactly, to 1.
    render: "guided" corrects the camera's pixels; "direct" returns a diffusion model's own.
    bits: how many bits of a uint16 frame the camera uses. By default it is found from the frames.
    size: the (width, height) at which a diffusion checkpoint works.
    every: run the model on every Nth frame and at cuts, and move its Correction with the camera between.
    background: never wait for a diffusion model; it runs on the newest frame whenever it is free.
    threads: the most cores to use.
    build: whether a missing TensorRT engine may be built, which can take minutes.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "lite",
        backend: str = "auto",
        strength: float = 1.0,
        render: str = "guided",
        *,
        bits: int | None = None,
        size: tuple[int, int] | None = None,
        every: int | None = None,
        background: bool = False,
        threads: int | None = None,
        build: bool = True,
    ) -> None:
        self.strength = strength
        self._bits, self._depth = bits, BitDepth(bits)
        if render not in ("guided", "direct"):
            raise P2uieError(f"render is 'guided' or 'direct', not {render!r}")
        for name, value in ("every", every), ("threads", threads):
            if value is not None and value < 1:
                raise P2uieError(f"{name} is at least 1, not {value}")
        source = resolve(model)
        if render == "direct" and not source.estimator.draws_picture:
            raise P2uieError("render 'direct' needs a diffusion model: lite predicts a correction, not a picture")
        if render == "direct" and (background or every not in (None, 1)):
            raise P2uieError("render 'direct' runs the model on every frame: use 'guided' to run it on fewer")
        self.render, self._closed = render, False
        self._clock = FrameClock()
        self._bands = Bands(threads or min(cores(), APPLY_THREADS))
        runner = open_runner(source, backend, size=size, threads=threads, build=build)
        self._corrector = Corrector(runner, source.estimator, every, background, self._bands.threads)

    @property
    def backend(self) -> str:
        """The backend in use, which is never "auto"."""
        return self._corrector.runner.name

    @property
    def model_runs(self) -> int:
        return self._corrector.model_runs

    @property
    def strength(self) -> float:
        return self._strength

    @strength.setter
    def strength(self, value: float) -> None:
        if not 0 <= value <= 1:
            raise P2uieError(f"strength is between 0 and 1, not {value}")
        self._strength = float(value)

    def __call__(self, frame: AnyFrame, timestamp: float | None = None) -> AnyFrame:
        """A new frame of the same shape and dtype. `timestamp` is in seconds; without one, 30 Hz is assumed."""
        source = self.full_range(frame)
        if self.render == "direct":
            return self._render(frame, source)
        return self._render(frame, source, self.estimate(source, timestamp))

    def estimate(self, frame: np.ndarray | Frame, timestamp: float | None = None) -> Correction:
        """The steadied Correction for the next frame of the sequence."""
        return self._corrector.estimate_next(self.full_range(frame), self._clock.tick(timestamp))

    def apply(self, frame: AnyFrame, correction: Correction) -> AnyFrame:
        """`frame` under `correction`, at the current strength. Any thread may call this."""
        return self._render(frame, self.full_range(frame), correction)

    def still(self, frame: AnyFrame) -> AnyFrame:
        """Enhances a photo by itself, and leaves the sequence as it was. Any thread may call this."""
        source = self.full_range(frame, BitDepth(self._bits))
        if self.render == "direct":
            return self._render(frame, source)
        return self._render(frame, source, self._corrector.estimate_still(source))

    def full_range(self, frame: np.ndarray | Frame, depth: BitDepth | None = None) -> Frame:
        """`frame` with 10, 12 or 14 bits shifted up to fill 16. Every frame passes through here."""
        self._check_open()
        source = as_frame(frame)
        return (depth or self._depth).expand(source) if isinstance(source, Packed) else source

    def reset(self) -> None:
        """The next frame is unrelated to the last."""
        self._clock.reset()
        self._depth.reset()

    def close(self) -> None:
        """Waits for the model, and frees its memory and the threads. Closing again does nothing."""
        if not self._closed:
            self._closed = True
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

    def _render(self, frame: AnyFrame, source: Frame, correction: Correction | None = None) -> AnyFrame:
        """`source` is `frame` at full range. With no `correction`, the result is the model's own picture."""
        base = source if self._strength else as_frame(frame)  # at strength 0 the bits are not shifted either
        if correction:
            return _like(frame, base.corrected(correction, self._strength, self._bands))
        return _like(frame, base.replaced(self._corrector.draw(source), self._strength))
