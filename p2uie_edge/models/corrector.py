"""From frames to Corrections: a loaded model, with its scheduling and steadying."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from p2uie_edge.backends import Runner
from p2uie_edge.correction import Correction, fixed_point
from p2uie_edge.correction.bars import ModelInput
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame
from p2uie_edge.models.estimators import Estimator, Outputs, all_finite, to_batch
from p2uie_edge.models.scheduler import Scheduler
from p2uie_edge.threads import Bands

if TYPE_CHECKING:
    from p2uie_edge.correction.steadying.temporal_filter import TemporalFilter


def compile_kernels(frame: Frame) -> None:
    """Calls each kernel that steadies or corrects frames of this layout, so that none compiles later."""
    from p2uie_edge.correction.steadying.scene_motion import UNMOVED, warp

    warp(frame.cells(), UNMOVED)
    frame.corrected(Correction.identity(), 1.0, Bands(1))  # one cell is always corrected in float
    for trace in fixed_point.ARGUMENTS:
        fixed_point.compiled(trace)


class Corrector:
    """It owns `runner`. Frames are at full range. Any thread may call `estimate_still` and `draw`."""

    def __init__(self, runner: Runner, estimator: Estimator, every: int | None, background: bool, threads: int) -> None:
        self.runner, self._estimator = runner, estimator
        self.model_runs = 0
        self._scheduler = Scheduler(estimator, every, background, threads)

    @cached_property
    def _filter(self) -> TemporalFilter:
        """Loaded on first use, since it needs numba and photos do not."""
        from p2uie_edge.correction.steadying.temporal_filter import TemporalFilter

        return TemporalFilter()

    def estimate_next(self, frame: Frame, interval: float | None) -> Correction:
        """The steadied Correction for the next frame of the sequence. `interval` is from FrameClock.tick."""
        self._filter.advance(frame.cells(), frame.size, interval)
        try:
            self._scheduler.collect(self._filter)
            if self._scheduler.needs_inference(self._filter):
                source = ModelInput.of(frame, self._at_working_size(frame))
                self._scheduler.start_inference(self._filter, partial(self._infer, source))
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
