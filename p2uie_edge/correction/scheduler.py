"""On which frames of a sequence the model runs, on which thread, and when its estimate is used."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum, auto

from p2uie_edge.correction import Correction
from p2uie_edge.correction.temporal_filter import TemporalFilter
from p2uie_edge.models.estimators import Estimator

Inference = Callable[[], Correction]


class Policy(Enum):
    BLOCKING = auto()  # this frame waits for the estimate
    OVERLAPPED = auto()  # the worker runs it while this frame is corrected, and the next frame uses it
    DEFERRED = auto()  # with one core, the next frame runs it: the same pixels as OVERLAPPED
    BACKGROUND = auto()  # the worker runs it, no frame waits, and the first frame after it ends uses it


@dataclass(frozen=True)
class _Pending:
    policy: Policy
    inference: Inference
    future: Future[Correction] | None = None

    @property
    def ready(self) -> bool:
        return self.policy is not Policy.BACKGROUND or self.future is None or self.future.done()

    def result(self) -> Correction:
        # If the worker has not begun, running it here is quicker than waiting.
        if self.future is None or self.future.cancel():
            return self.inference()
        return self.future.result()


class Scheduler:
    """Feeds a TemporalFilter. For each frame call `collect`, then `start_inference` if `needs_inference`."""

    def __init__(
        self, temporal_filter: TemporalFilter, estimator: Estimator, every: int | None, background: bool, threads: int
    ) -> None:
        self._filter, self._estimator = temporal_filter, estimator
        self._every, self._background, self._threads = every, background, threads
        self._worker = ThreadPoolExecutor(1, "p2uie-model")
        self._pending: _Pending | None = None

    def collect(self) -> None:
        """Hands the filter the estimate that an earlier frame started, if it is ready."""
        if self._pending and self._pending.ready:
            pending, self._pending = self._pending, None
            self._filter.update(pending.result())

    def needs_inference(self) -> bool:
        if self._pending:
            return False
        if self._every:
            return not self._filter.has_keyframe or self._filter.frames >= self._every
        return self._filter.stale or self._filter.age >= self._estimator.interval

    def start_inference(self, inference: Inference) -> None:
        policy = self._policy()
        self._filter.mark_keyframe()
        if policy is Policy.BLOCKING:
            self._filter.update(inference())
        elif policy is Policy.DEFERRED:
            self._pending = _Pending(policy, inference)
        else:
            self._pending = _Pending(policy, inference, self._worker.submit(inference))

    def _policy(self) -> Policy:
        if not self._estimator.fast:
            return Policy.BACKGROUND if self._background else Policy.BLOCKING
        # An estimate may come one frame late only while the last one still fits the scene. If the model ran on the
        # last frame too, the frame rate is so low that one frame is too long a delay.
        if not self._filter.has_keyframe or self._filter.stale or self._filter.frames <= 1:
            return Policy.BLOCKING
        return Policy.OVERLAPPED if self._threads > 1 else Policy.DEFERRED

    def close(self) -> None:
        """Waits for a run that is under way."""
        self._worker.shutdown()
