"""On which frames of a sequence the model runs, on which thread, and when its estimate is used.

blocking:   this frame waits for the estimate.
overlapped: the worker runs it while frames are corrected, and the first frame OVERLAP seconds later uses it.
deferred:   with one core, that later frame runs it. The pixels are the same as when overlapped.
background: the worker runs it, no frame waits, and the first frame after it ends uses it.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from p2uie_edge.correction import Correction
from p2uie_edge.models.estimators import Estimator

if TYPE_CHECKING:
    from p2uie_edge.correction.steadying.temporal_filter import TemporalFilter

OVERLAP = 0.06  # seconds of footage: two frames at 30 Hz
Inference = Callable[[], Correction]


class _Pending(NamedTuple):
    inference: Inference
    future: Future[Correction]


class Scheduler:
    """Feeds a TemporalFilter. For each frame call `collect`, then `start_inference` if `needs_inference`."""

    def __init__(self, estimator: Estimator, every: int | None, background: bool, threads: int) -> None:
        self._estimator = estimator
        self._every, self._threads = every, threads
        self._background = background and not estimator.fast
        self._worker = ThreadPoolExecutor(1, "p2uie-model")
        self._pending: _Pending | None = None

    def collect(self, steadying: TemporalFilter) -> None:
        """Hands the filter the estimate that an earlier frame started, if it is ready."""
        pending = self._pending
        if pending and (pending.future.done() if self._background else self._due(steadying)):
            self._pending = None
            # If the worker has not begun, running it here is quicker than waiting.
            steadying.update(pending.inference() if pending.future.cancel() else pending.future.result())

    def _due(self, steadying: TemporalFilter) -> bool:
        return steadying.age >= OVERLAP or steadying.sudden or steadying.frames == self._every

    def needs_inference(self, steadying: TemporalFilter) -> bool:
        if self._pending:
            return False
        if self._every:
            return not steadying.has_keyframe or steadying.frames >= self._every
        return steadying.age >= self._estimator.interval or steadying.sudden or steadying.stale

    def start_inference(self, steadying: TemporalFilter, inference: Inference) -> None:
        blocking = self._must_block(steadying)
        steadying.mark_keyframe()
        if blocking:
            steadying.update(inference())
        elif self._background or self._threads > 1:  # background or overlapped
            self._pending = _Pending(inference, self._worker.submit(inference))
        else:  # deferred: no worker begins it, so `collect` runs it
            self._pending = _Pending(inference, Future())

    def _must_block(self, steadying: TemporalFilter) -> bool:
        if not self._estimator.fast:
            return not self._background
        # An estimate may come late only while the last one still fits the scene. If the model ran on the
        # last frame too, the frame rate is so low that one frame is too long a delay.
        return not steadying.has_keyframe or steadying.sudden or steadying.frames <= 1

    def close(self) -> None:
        """Waits for a run that is under way."""
        self._worker.shutdown()
