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
from typing import Any

import numpy as np

from p2uie_edge.correction import Correction
from p2uie_edge.enhancer import Enhancer
from p2uie_edge.errors import reason
from p2uie_edge.frames import Yuv
from p2uie_edge.stereo import Stereo

RETRY = 2.0  # seconds of passing frames through, after the model fails on one
log = logging.getLogger(__name__)


def _compile(enhancer: Enhancer, video: bool) -> None:
    """Each kernel compiles at its first call, which must not be on a pilot's frame."""
    for dtype, bits in (np.uint8, 8), (np.uint16, 10):
        if enhancer.purpose == "viewing":
            plane = np.zeros((8, 8), dtype)
            planar = Yuv((plane,) * 3, 8, (0.3, 0.1), bits, True)
            frames: list[Any] = [planar] if video else [plane, np.dstack([plane] * 3)]
            for frame in frames:
                enhancer.apply(frame, Correction.identity())
        if enhancer.purpose == "tracking" or enhancer.desnow:
            for shape in (64, 64), (64, 64), (720, 1280), (1080, 1920):  # a second frame, and each usual shrink factor
                enhancer.track(np.full(shape, np.iinfo(dtype).max // 2, dtype))
    enhancer.reset()


class FailsafeEnhancer:
    """An Enhancer that loads on a thread of its own. Until it is ready, and after it fails, frames pass through.

    Use it as a context manager around the rest of the program, so that the program can end while it loads.
    """

    def __init__(self, load: Callable[[], Enhancer], stereo: bool = False, video: bool = False) -> None:
        self.enhancer: Enhancer | None = None
        self.problem = "the model is loading"  # why frames pass through; empty while they do not
        self.load_finished = threading.Event()  # set on success and on failure
        self.enabled = True
        self.controls: dict[str, Any] = {}  # values for any of CONTROLS, set on the Enhancer before each frame
        self._stereo: Stereo | None = None
        self._retry_at, self._closed = 0.0, False
        threading.Thread(target=self._load, args=(load, stereo, video), name="p2uie-load", daemon=True).start()

    def __enter__(self) -> FailsafeEnhancer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._closed = True
        if not self.load_finished.is_set():
            atexit.register(self._exit_if_loading, 130 if isinstance(error, KeyboardInterrupt) else 1 if error else 0)

    def _exit_if_loading(self, status: int) -> None:
        """Loading can take minutes and cannot be stopped, and LLVM aborts if Python shuts down while it compiles."""
        if not self.load_finished.is_set():
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(status)

    def _load(self, load: Callable[[], Enhancer], stereo: bool, video: bool) -> None:
        try:
            enhancer = load()
            _compile(enhancer, video)
            self._stereo = Stereo(enhancer) if stereo else None
            self.enhancer, self.problem = enhancer, ""
        except Exception as error:
            if not self._closed:  # a Python that is shutting down refuses new threads, which needs no report
                self._fail("the model could not be loaded", error)
        finally:
            self.load_finished.set()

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
            for name, value in self.controls.copy().items():
                setattr(enhancer, name, value)
            out = self._stereo(frames[0], frames[1], timestamp) if self._stereo else [enhancer(frames[0], timestamp)]
        except Exception as error:
            self._fail("the model failed", error)
            return frames
        self.problem = ""
        return out
