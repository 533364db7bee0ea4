"""On which frames of a sequence the model runs, on which thread, and when its estimate is used.

blocking:   this frame waits for the estimate.
overlapped: the worker runs it while this frame is corrected, and the next frame uses it.
deferred:   with one core, the next frame runs it. The pixels are the same as when overlapped.
background: the worker runs it, no frame waits, and the first frame after it ends uses it.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from p2uie_edge.correction import Correction
from p2uie_edge.correction.temporal_filter import TemporalFilter
from p2uie_edge.models.estimators import Estimator

Inference = Callable[[], Correction]


class _Pending(NamedTuple):
    inference: Inference
    future: Future[Correction]


class Scheduler:
    """Feeds a TemporalFilter. For each frame call `collect`, then `start_inference` if `needs_inference`."""

    def __init__(
        self, temporal_filter: TemporalFilter, estimator: Estimator, every: int | None, background: bool, threads: int
    ) -> None:
        self._filter, self._estimator = temporal_filter, estimator
        self._every, self._threads = every, threads
        self._background = background and not estimator.fast
        self._worker = ThreadPoolExecutor(1, "p2uie-model")
        self._pending: _Pending | None = None

    def collect(self) -> None:
        """Hands the filter the estimate that an earlier frame started, if it is ready."""
        pending = self._pending
        if pending and (pending.future.done() or not self._background):
            self._pending = None
            # If the worker has not begun, running it here is quicker than waiting.
            self._filter.update(pending.inference() if pending.future.cancel() else pending.future.result())

    def needs_inference(self) -> bool:
        if self._pending:
            return False
        if self._every:
            return not self._filter.has_keyframe or self._filter.frames >= self._every
        return self._filter.stale or self._filter.age >= self._estimator.interval

    def start_inference(self, inference: Inference) -> None:
        blocking = self._must_block()
        self._filter.mark_keyframe()
        if blocking:
            self._filter.update(inference())
        elif self._background or self._threads > 1:  # background or overlapped
            self._pending = _Pending(inference, self._worker.submit(inference))
        else:  # deferred: no worker begins it, so `collect` runs it
            self._pending = _Pending(inference, Future())

    def _must_block(self) -> bool:
        if not self._estimator.fast:
            return not self._background
        # An estimate may come one frame late only while the last one still fits the scene. If the model ran on the
        # last frame too, the frame rate is so low that one frame is too long a delay.
        return not self._filter.has_keyframe or self._filter.stale or self._filter.frames <= 1

    def close(self) -> None:
        """Waits for a run that is under way."""
        self._worker.shutdown()
