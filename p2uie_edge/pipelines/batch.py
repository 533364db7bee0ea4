"""Runs a plan. One bad file never stops the rest; a full disk does."""

from __future__ import annotations

import errno
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from typing import TypeVar

import numpy as np

from p2uie_edge.atomic import atomic
from p2uie_edge.controls import Controls
from p2uie_edge.correction import THUMBNAIL
from p2uie_edge.correction.lamps import MATCHING_SIZE, Sample, measure_lighting
from p2uie_edge.correction.survey import Balance, fit_balance
from p2uie_edge.enhancer import Enhancer
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.frames import Packed, shrink
from p2uie_edge.pipelines.outcome import Outcome, Progress
from p2uie_edge.pipelines.photo_depth import DepthUnknownError, PhotoDepth
from p2uie_edge.pipelines.plan import Job, Plan, enhanced_bag_files
from p2uie_edge.threads import cores, ordered_map

T = TypeVar("T")
SURVEY_SAMPLE = 64  # photos that a survey's balance is measured on
NEIGHBOURS = 2  # they are taken in runs of this many, which may overlap


@dataclass
class Batch:
    plan: Plan
    make_enhancer: Callable[[], Enhancer]
    threads: int
    compare: bool = False
    topics: Sequence[str] = ()
    stereo: bool = False
    only_enhanced: bool = False
    bits: int | None = None

    def __post_init__(self) -> None:
        self.enhancer = self.make_enhancer()
        self._camera_enhancers = [self.enhancer]
        self._balance: Balance | None = None  # a survey's, used in place of the model
        # Finished photos count too, so that a rerun finds the depth that the first run found.
        self._photos = sorted(job.source for job in self.plan.jobs + self.plan.done if job.kind == "photo")
        folders = defaultdict(list)
        for photo in self._photos:
            folders[photo.parent].append(photo)
        self._depths = {folder: PhotoDepth(photos, self.bits) for folder, photos in folders.items()}

    def use_balance(self, balance: Balance) -> None:
        self._balance = balance
        depth = PhotoDepth(self._photos, self.bits, balance.bits)
        self._depths = dict.fromkeys(self._depths, depth)

    def measure_balance(self) -> Balance:
        from p2uie_edge.io.photo.reader import read_photo

        depth = PhotoDepth(self._photos, self.bits)
        self._depths = dict.fromkeys(self._depths, depth)

        def look_at(job: Job) -> tuple[np.ndarray, Sample] | None:
            with suppress(P2uieError):  # it is reported when its turn comes
                frame = self.enhancer.full_range(depth.label(read_photo(job.source), job.source))
                small = frame.thumbnail(MATCHING_SIZE, MATCHING_SIZE)
                return shrink(small, 2 * THUMBNAIL, 2 * THUMBNAIL), Sample(small)
            return None

        photos = [job for job in self.plan.jobs if job.kind == "photo"]
        stride = NEIGHBOURS * (1 + len(photos) // SURVEY_SAMPLE)
        spread = [job for index, job in enumerate(photos) if index % stride < NEIGHBOURS]
        seen = [each for each in self._map_photos(look_at, spread) if each]
        if not seen:
            raise P2uieError("--consistent measures its balance on photos, and there are no readable ones")
        lighting = measure_lighting([sample for _, sample in seen])
        evened = (lighting.evened(small) if lighting else small for small, _ in seen)
        before = [Packed((small * 65535).round().astype("uint16"), rgb=True, bits=16) for small in evened]
        chosen, self.enhancer.controls = self.enhancer.controls, Controls()  # they apply on top of the balance
        after = [self.enhancer.still(frame) for frame in before]
        self.enhancer.controls = chosen
        correction = fit_balance(*([frame.thumbnail(64, 64) for frame in frames] for frames in (before, after)))
        return Balance(correction, depth.bits, lighting)

    def run(self, bar: Callable[[str], Progress]) -> Iterator[tuple[Job, Outcome | str]]:
        """Each job with its outcome or its error. `bar` makes a progress bar with the given title."""
        photos = [job for job in self.plan.jobs if job.kind == "photo"]
        if photos:
            progress = bar("photos")
            # Names that differ only in case are one file on some disks, so they are not written at the same time.
            locks = {str(job.output).lower(): threading.Lock() for job in photos}

            def attempt(job: Job) -> tuple[Job, Outcome | str]:
                with locks[str(job.output).lower()]:
                    return _attempt(self._photo, job)

            with closing(self._map_photos(attempt, photos)) as results:
                for done, result in enumerate(results, 1):
                    progress(done, len(photos))
                    yield result
        for job in self.plan.jobs:
            if job.kind != "photo":
                yield _attempt(
                    partial(self._video if job.kind == "video" else self._bag, progress=bar(job.source.name)), job
                )

    def _map_photos(self, work: Callable[[Job], T], jobs: list[Job]) -> Generator[T, None, None]:
        """`work` on a pool. A folder's depth is measured on this thread, so that Ctrl-C need not wait for it."""

        def first_try(job: Job) -> T | DepthUnknownError:
            try:
                return work(job)
            except DepthUnknownError:
                return DepthUnknownError()  # without the traceback, which holds the photo

        # One more thread keeps the cores busy while a file is flushed.
        threads = self.threads + 1 if self.threads == cores() else self.threads
        with closing(ordered_map(first_try, jobs, threads, 2 * threads)) as results:
            for job, result in zip(jobs, results, strict=True):
                if isinstance(result, DepthUnknownError):
                    self._depths[job.source.parent].measure(self.threads)
                    result = work(job)
                yield result

    # Each kind's libraries load only when it turns up: start-up is most of a single photo's time.
    def _photo(self, job: Job) -> Outcome:
        from p2uie_edge.pipelines.photo import enhance_photo

        # At strength 0 the depth that the file states must not change either.
        depth = self._depths[job.source.parent] if self.enhancer.strength else None
        enhance = self._balanced if self._balance else self.enhancer.still
        return enhance_photo(job.source, job.output, enhance, self.compare, depth)

    def _balanced(self, frame: Packed) -> Packed:
        assert self._balance
        return self.enhancer.apply(frame, self._balance.for_photo(self.enhancer.full_range(frame)))

    def _video(self, job: Job, progress: Progress) -> Outcome:
        from p2uie_edge.pipelines.video import enhance_video

        fixed = self._balance and self._balance.for_video()
        enhancers = repeat(lambda frame, _: self.enhancer.apply(frame, fixed)) if fixed else self._enhancers()
        return enhance_video(job.source, job.output, enhancers.__next__, self.compare, progress, self.bits)

    def _bag(self, job: Job, progress: Progress) -> Outcome:
        from p2uie_edge.pipelines.bag import BagOptions, enhance_bag

        if self.compare or self._balance:
            raise P2uieError(f"{job.source}: --compare, --consistent and --balance are for photos and videos")
        options = BagOptions(
            self.topics, self.stereo, self.only_enhanced, self.bits, self.enhancer.purpose == "tracking"
        )
        return enhance_bag(job.source, job.output, self._enhancers().__next__, options, progress)

    def _enhancers(self) -> Iterator[Enhancer]:
        """One for each camera in a file, since each has a history of its own."""
        for camera in count():
            if camera == len(self._camera_enhancers):
                self._camera_enhancers.append(self._another_enhancer())
            self._camera_enhancers[camera].reset()
            yield self._camera_enhancers[camera]

    def _another_enhancer(self) -> Enhancer:
        """The first has said which backend runs."""
        log = logging.getLogger("p2uie_edge.backends")
        log.disabled = True
        try:
            return self.make_enhancer()
        finally:
            log.disabled = False


def _attempt(work: Callable[[Job], Outcome], job: Job) -> tuple[Job, Outcome | str]:
    try:
        with atomic(job.output, enhanced_bag_files) as unfinished:
            job.check_output_unchanged()
            outcome = work(replace(job, output=unfinished))
            job.check_output_unchanged()  # other programs do not honour our lock
        return job, outcome
    except DepthUnknownError:
        raise
    except P2uieError as error:
        return job, str(error)
    except Exception as error:  # a codec can raise anything on an unusual file
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise P2uieError(f"{job.output}: the disk is full; run the command again to do what is missing") from error
        return job, f"{job.source}: could not be written to {job.output} ({reason(error)})"
