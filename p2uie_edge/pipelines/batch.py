"""Runs a plan. One bad file never stops the rest; a full disk does."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat

from p2uie_edge.atomic import atomic
from p2uie_edge.correction import THUMBNAIL, Correction
from p2uie_edge.correction.survey import balance
from p2uie_edge.enhancer import Enhancer
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.frames import Packed
from p2uie_edge.pipelines.outcome import Outcome, Progress
from p2uie_edge.pipelines.plan import Job
from p2uie_edge.threads import cores, ordered_map

SURVEY_SAMPLE = 64  # photos that a survey's balance is measured on


@dataclass
class Batch:
    make_enhancer: Callable[[], Enhancer]
    threads: int
    compare: bool = False
    fixed: Correction | None = None  # a survey's balance, used in place of the model
    topics: Sequence[str] = ()
    stereo: bool = False
    only_enhanced: bool = False
    bits: int | None = None

    def __post_init__(self) -> None:
        self.enhancer = self.make_enhancer()

    def measure_balance(self, jobs: list[Job]) -> Correction:
        from p2uie_edge.io.photo.reader import read_photo

        def thumbnail(job: Job) -> Packed | None:
            with suppress(P2uieError):  # it is reported when its turn comes
                small = read_photo(job.source).frame.thumbnail(2 * THUMBNAIL, 2 * THUMBNAIL)
                return Packed((small * 65535).round().astype("uint16"), rgb=True)
            return None

        photos = [job for job in jobs if job.kind == "photo"]
        sample = photos[:: 1 + len(photos) // SURVEY_SAMPLE]
        before = [frame for frame in ordered_map(thumbnail, sample, self.threads, self.threads) if frame]
        if not before:
            raise P2uieError("--consistent measures its balance on photos, and there are no readable ones")
        strength, self.enhancer.strength = self.enhancer.strength, 1.0
        after = [self.enhancer.still(frame) for frame in before]
        self.enhancer.strength = strength
        return balance(*([frame.thumbnail(64, 64) for frame in frames] for frames in (before, after)))

    def run(self, jobs: list[Job], bar: Callable[[str], Progress]) -> Iterator[tuple[Job, Outcome | str]]:
        """Each job with its outcome or its error. `bar` makes a progress bar with the given title."""
        photos = [job for job in jobs if job.kind == "photo"]
        if photos:
            progress = bar("photos")
            threads = self.threads + (self.threads == cores())  # one more keeps the cores busy while a file is flushed
            with closing(ordered_map(partial(_attempt, self._photo), photos, threads, 2 * threads)) as results:
                for count, result in enumerate(results, 1):
                    progress(count, len(photos))
                    yield result
        for job in jobs:
            if job.kind != "photo":
                self.enhancer.reset()
                yield _attempt(
                    partial(self._video if job.kind == "video" else self._bag, progress=bar(job.source.name)), job
                )

    # Each kind's libraries load only when it turns up: start-up is most of a single photo's time.
    def _photo(self, job: Job) -> Outcome:
        from p2uie_edge.pipelines.photo import enhance_photo

        enhance = partial(self.enhancer.apply, correction=self.fixed) if self.fixed else self.enhancer.still
        return enhance_photo(job.source, job.output, enhance, self.compare)

    def _video(self, job: Job, progress: Progress) -> Outcome:
        from p2uie_edge.pipelines.video import enhance_video

        fixed = self.fixed
        enhancers = repeat(lambda frame, _: self.enhancer.apply(frame, fixed)) if fixed else self._enhancers()
        return enhance_video(job.source, job.output, enhancers.__next__, self.compare, progress, self.bits)

    def _bag(self, job: Job, progress: Progress) -> Outcome:
        from p2uie_edge.pipelines.bag import BagOptions, enhance_bag

        if self.compare or self.fixed:
            raise P2uieError(f"{job.source}: --compare, --consistent and --balance are for photos and videos")
        options = BagOptions(self.topics, self.stereo, self.only_enhanced)
        return enhance_bag(job.source, job.output, self._enhancers().__next__, options, progress)

    def _enhancers(self) -> Iterator[Enhancer]:
        """One for each camera in a file, since each has a history of its own."""
        return chain([self.enhancer], iter(self.make_enhancer, None))


def _attempt(work: Callable[[Job], Outcome], job: Job) -> tuple[Job, Outcome | str]:
    try:
        with atomic(job.output) as unfinished:
            return job, work(replace(job, output=unfinished))
    except P2uieError as error:
        return job, str(error)
    except Exception as error:  # whatever a codec makes of one strange file
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise P2uieError(f"{job.output}: the disk is full; run the command again to do what is missing") from error
        return job, f"{job.source}: could not be written to {job.output} ({reason(error)})"
