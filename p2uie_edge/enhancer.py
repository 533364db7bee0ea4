"""The one per-frame path. It does no I/O; the command line and the ROS node are shells over it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from p2uie_edge.backends import open_runner
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.correction import THUMBNAIL, Correction
from p2uie_edge.correction.bars import View
from p2uie_edge.correction.fit import fit
from p2uie_edge.correction.steady import Steadier
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame, Packed, Yuv
from p2uie_edge.models.resolve import resolve
from p2uie_edge.threads import Bands, cores

LITE_INTERVAL = 0.16  # seconds between lite's looks at a scene that is only moving
APPLY_THREADS = 4  # by default; past this the kernel waits for memory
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
        self._lite = source.kind == "lite"
        if render == "direct" and self._lite:
            raise P2uieError("render 'direct' needs a diffusion model: lite predicts a correction, not a picture")
        if render == "direct" and (background or every not in (None, 1)):
            raise P2uieError("render 'direct' runs the model on every frame: use 'guided' to run it on fewer")
        self._runner = open_runner(source, backend, size=size, threads=threads, build=build)
        self.render, self._every = render, every
        self.model_runs = 0
        self._bands = Bands(threads or min(cores(), APPLY_THREADS))
        self._steadier = Steadier()
        self._worker, self._background = ThreadPoolExecutor(1, "p2uie-model"), background and not self._lite
        self._pending: Callable[[], Correction | None] | None = None  # gives a look's answer, or None if it is not in

    @property
    def backend(self) -> str:
        """The backend in use, which is never "auto"."""
        return self._runner.name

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
        if self.render == "direct":
            return self._render(frame, self.full_range(frame))
        source = self.full_range(frame)
        return self._render(frame, source, self.estimate(source, timestamp))

    def full_range(self, frame: np.ndarray | Frame, depth: BitDepth | None = None) -> Frame:
        """`frame` with 10, 12 or 14 bits shifted up to fill 16."""
        source = as_frame(frame)
        return (depth or self._depth).expand(source) if isinstance(source, Packed) else source

    def _render(self, frame: AnyFrame, source: Frame, correction: Correction | None = None) -> AnyFrame:
        """`source` is `frame` at full range. With no `correction`, the result is the model's own picture."""
        shown = source if self._strength else as_frame(frame)  # strength 0 does not even shift
        if correction:
            return _like(frame, shown.corrected(correction, self._strength, self._bands))
        return _like(frame, shown.replaced(self._picture(self._model_input(source)), self._strength))

    def reset(self) -> None:
        """The next frame is unrelated to the last."""
        self._steadier.reset()
        self._depth.reset()

    def estimate(self, frame: np.ndarray | Frame, timestamp: float | None = None) -> Correction:
        """The steadied Correction for the next frame of the sequence."""
        if timestamp is not None and not math.isfinite(timestamp):
            raise P2uieError(f"a timestamp is a number of seconds, not {timestamp}")
        source, steadier = self.full_range(frame), self._steadier
        thumbnail = source.thumbnail(THUMBNAIL, THUMBNAIL)
        steadier.advance(thumbnail, source.size, timestamp)
        try:
            self._collect()
            if not self._pending and self._due():
                self._look(View.of(source, thumbnail if self._lite else self._model_input(source)))
        except BaseException:
            steadier.reset()  # or the frames until the next run would pass as enhanced
            raise
        return steadier.current()

    def apply(self, frame: AnyFrame, correction: Correction) -> AnyFrame:
        """`frame` under `correction`, at the current strength. Any thread may call this."""
        return self._render(frame, self.full_range(frame), correction)

    def still(self, frame: AnyFrame) -> AnyFrame:
        """Enhances a photo by itself, and leaves the sequence as it was. Any thread may call this."""
        source = self.full_range(frame, BitDepth(self._bits))
        if self.render == "direct":
            return self._render(frame, source)
        return self._render(frame, source, self._predict(View.of(source, self._model_input(source))))

    def close(self) -> None:
        """Waits for the model and frees its memory."""
        self._worker.shutdown()
        self._runner.close()

    def _look(self, view: View) -> None:
        # A routine look of lite's runs beside this frame and is collected at the next, so no frame waits for it.
        # Where it looks at every frame, the next may be long in coming.
        routine = self._lite and self._steadier.frames > 1 and self._steadier.anchored and not self._steadier.stale
        self._steadier.anchor()
        predict = partial(self._predict, view)
        if self._background:
            future = self._worker.submit(predict)
            self._pending = lambda: future.result() if future.done() else None
        elif routine and self._bands.threads > 1:
            future = self._worker.submit(predict)
            self._pending = lambda: predict() if future.cancel() else future.result()  # here, if no thread took it up
        elif routine:
            self._pending = predict
        else:
            self._steadier.absorb(predict())

    def _collect(self) -> None:
        pending, self._pending = self._pending, None
        if pending and (answer := pending()):
            self._steadier.absorb(answer)
        else:
            self._pending = pending

    def _due(self) -> bool:
        steadier = self._steadier
        if self._every:
            return not steadier.anchored or steadier.frames >= self._every
        return not self._lite or steadier.stale or steadier.age >= LITE_INTERVAL

    def _model_input(self, frame: Frame) -> np.ndarray:
        return frame.thumbnail(*self._runner.working_size(frame.size))

    def _run(self, image: np.ndarray) -> list[np.ndarray]:
        outputs = self._runner.run(np.ascontiguousarray(image.transpose(2, 0, 1)[None]))
        if not all(np.isfinite(output).all() for output in outputs):
            raise P2uieError(f"the model's output on the {self.backend} backend is not finite")
        self.model_runs += 1
        return outputs

    def _picture(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._run(image)[0][0].transpose(1, 2, 0))

    def _predict(self, view: View) -> Correction:
        image = view.image
        return view.placed(Correction.from_lite(*self._run(image)) if self._lite else fit(image, self._picture(image)))
