"""For ROS and streams: an Enhancer that never holds up or ends the picture."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from p2uie_edge.controls import Controls
from p2uie_edge.correction import Correction
from p2uie_edge.enhancer import Enhancer, as_frame
from p2uie_edge.errors import reason
from p2uie_edge.frames import Yuv
from p2uie_edge.models.corrector import compile_kernels
from p2uie_edge.stereo import Stereo

RETRY = 2.0  # seconds of passing frames through, after the model fails on one
DEPTHS = {np.uint8: 8, np.uint16: 10}  # each dtype has kernels of its own
log = logging.getLogger(__name__)


def _blank(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return np.full(shape, np.iinfo(dtype).max // 2, dtype)


def _compile_history() -> None:
    """For the tracking picture and snow removal."""
    with Enhancer(purpose="tracking", threads=1) as enhancer:
        for dtype in DEPTHS:
            for shape in (64, 64), (64, 64), (720, 1280), (1080, 1920):  # a second frame, and each usual shrink factor
                enhancer(_blank(shape, dtype))


def _compile_colour(enhancer: Enhancer, video: bool) -> None:
    """With `denoise` too, whatever its setting, since it can be turned on at any time."""
    controls, enhancer.controls = enhancer.controls, Controls()
    for dtype, bits in DEPTHS.items():
        plane = _blank((64, 64), dtype)
        planar = Yuv((plane,) * 3, 64, (0.3, 0.1), bits, True)
        frames: list[Any] = [planar] * 2 if video else [plane, np.dstack([plane] * 3)]
        for frame in frames:
            compile_kernels(as_frame(frame))
            enhancer.clean(frame, Correction.identity())
    enhancer.reset()
    enhancer.controls = controls


class FailsafeEnhancer:
    """An Enhancer that loads on a thread of its own. Until it is ready, and after it fails, frames pass through.

    Each kernel compiles at its first call, which must not be on a pilot's frame. So they are called while it loads,
    and snow removal that is turned on later waits until another thread has called its own.
    Use it as a context manager around the rest of the program, so that the program can end while it loads.
    """

    def __init__(self, load: Callable[[], Enhancer], stereo: bool = False, video: bool = False) -> None:
        self.enhancer: Enhancer | None = None
        self.problem = "the model is loading"  # why frames pass through; empty while they do not
        self.load_finished = threading.Event()  # set on success and on failure
        self.enabled = True
        self.controls: Controls | None = None  # for the next frame; None leaves the Enhancer's own
        self._history_compiler: threading.Thread | None = None
        self._history_compiled = False
        self._stereo: Stereo | None = None
        self._retry_at, self._closed = 0.0, False
        threading.Thread(target=self._load, args=(load, stereo, video), name="p2uie-load", daemon=True).start()

    def __enter__(self) -> FailsafeEnhancer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._closed = True
        if self._compiling:
            atexit.register(self._exit_if_loading, 130 if isinstance(error, KeyboardInterrupt) else 1 if error else 0)

    @property
    def _compiling(self) -> bool:
        return not self.load_finished.is_set() or bool(self._history_compiler and self._history_compiler.is_alive())

    def _exit_if_loading(self, status: int) -> None:
        """Loading can take minutes and cannot be stopped, and LLVM aborts if Python shuts down while it compiles."""
        if self._compiling:
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(status)

    def _load(self, load: Callable[[], Enhancer], stereo: bool, video: bool) -> None:
        try:
            enhancer = load()
            if enhancer.purpose == "viewing":
                _compile_colour(enhancer, video)
            if enhancer.purpose == "tracking" or (self.controls or enhancer.controls).desnow:
                self._compile_history()
            self._stereo = Stereo(enhancer) if stereo else None
            self.enhancer, self.problem = enhancer, ""
        except Exception as error:
            if not self._closed:  # a Python that is shutting down refuses new threads, which needs no report
                self._fail("the model could not be loaded", error)
        finally:
            self.load_finished.set()

    def _compile_history(self) -> None:
        try:
            _compile_history()
        finally:  # if it failed, so will the next frame, which is reported
            self._history_compiled = True

    def usable_controls(self) -> Controls | None:
        """`controls`, less snow removal while its kernels compile. This starts that."""
        controls = self.controls
        if not (controls and controls.desnow) or self._history_compiled:
            return controls
        if self.enhancer and not self._history_compiler and not self._closed:
            self._history_compiler = threading.Thread(target=self._compile_history, name="p2uie-load", daemon=True)
            self._history_compiler.start()
        return replace(controls, desnow=False)

    def _fail(self, what: str, error: Exception) -> None:
        problem = f"{what}: {reason(error)}"
        if problem != self.problem:
            log.error("%s; frames pass through unchanged", problem)
        self.problem, self._retry_at = problem, time.monotonic() + RETRY

    def __call__(self, frames: Sequence[Any], timestamp: float | None) -> Sequence[Any]:
        """One frame, or a left and a right. `frames` itself comes back if they pass through."""
        enhancer = self.enhancer
        if not enhancer or not self.enabled or time.monotonic() < self._retry_at:
            if enhancer:
                enhancer.reset()
            return frames
        try:
            enhancer.controls = self.usable_controls() or enhancer.controls
            out = self._stereo(frames[0], frames[1], timestamp) if self._stereo else [enhancer(frames[0], timestamp)]
        except Exception as error:
            self._fail("the model failed", error)
            return frames
        self.problem = ""
        return out
