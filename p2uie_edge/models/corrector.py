"""From frames to Corrections: a loaded model, with its scheduling and steadying."""

from __future__ import annotations

from functools import partial

import numpy as np

from p2uie_edge.backends import Runner
from p2uie_edge.correction import THUMBNAIL, Correction
from p2uie_edge.correction.bars import ModelInput
from p2uie_edge.correction.temporal_filter import TemporalFilter
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame
from p2uie_edge.models.estimators import Estimator, Outputs, all_finite, to_batch
from p2uie_edge.models.scheduler import Scheduler


class Corrector:
    """It owns `runner`. Frames are at full range. Any thread may call `estimate_still` and `draw`."""

    def __init__(self, runner: Runner, estimator: Estimator, every: int | None, background: bool, threads: int) -> None:
        self.runner, self._estimator = runner, estimator
        self.model_runs = 0
        self._filter = TemporalFilter()
        self._scheduler = Scheduler(self._filter, estimator, every, background, threads)

    def estimate_next(self, frame: Frame, interval: float | None) -> Correction:
        """The steadied Correction for the next frame of the sequence. `interval` is from FrameClock.tick."""
        thumbnail = frame.thumbnail(THUMBNAIL, THUMBNAIL)
        self._filter.advance(thumbnail, frame.size, interval)
        try:
            self._scheduler.collect()
            if self._scheduler.needs_inference():
                size = self.runner.working_size(frame.size)
                image = thumbnail if size == (THUMBNAIL, THUMBNAIL) else frame.thumbnail(*size)
                self._scheduler.start_inference(partial(self._infer, ModelInput.of(frame, image)))
        except BaseException:
            self._filter.reset()  # so that the next frame runs the model again, and does not pass as enhanced
            raise
        return self._filter.current()

    def estimate_still(self, frame: Frame) -> Correction:
        """The Correction for `frame` alone."""
        return self._infer(ModelInput.of(frame, self._at_working_size(frame)))

    def draw(self, frame: Frame) -> np.ndarray:
        """The model's own picture: float RGB, at its working size."""
        image = self._at_working_size(frame)
        return self._estimator.picture(image, self._run(image))

    def close(self) -> None:
        self._scheduler.close()
        self.runner.close()

    def _at_working_size(self, frame: Frame) -> np.ndarray:
        return frame.thumbnail(*self.runner.working_size(frame.size))

    def _infer(self, source: ModelInput) -> Correction:
        return source.over_frame(self._estimator.correction(source.image, self._run(source.image)))

    def _run(self, image: np.ndarray) -> Outputs:
        outputs = self.runner.run(to_batch(image))
        if not all_finite(outputs):
            raise P2uieError(f"the model's output on the {self.runner.name} backend is not finite")
        self.model_runs += 1
        return outputs
