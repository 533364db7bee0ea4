"""Runs every method over a set, and measures what comes out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from p2uie_benchmarks.baselines import Clahe, clahe_for_tracking
from p2uie_benchmarks.quality import features, pictures, reconstruction, tracker
from p2uie_benchmarks.quality.learned import LearnedMetrics
from p2uie_benchmarks.quality.measures import BETWEEN_FRAMES, FROM_COLMAP, MEASURES
from p2uie_benchmarks.quality.plan import Plan, describe, plan_for
from p2uie_benchmarks.quality.recording import Recording, Shot, open_recording
from p2uie_benchmarks.quality.saliency import saliency
from p2uie_benchmarks.quality.sets import LONGEST, Dataset, read_picture
from p2uie_benchmarks.quality.underwater import uciqe, uiqm
from p2uie_benchmarks.quality.verdict import CLAHE, RAW, TRACKING, Stretch, Verdict
from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.io.pairs import partners
from p2uie_edge.io.sampling import evenly
from p2uie_edge.pipelines.outcome import Progress
from p2uie_edge.threads import prefetch

SCORED_SIZE, PAPER_INPUT = (256, 256), (1024, 1024)
PHOTO_EXAMPLES, VIDEO_EXAMPLES = 4, 2
DETAILED_STRETCHES = 6  # of a recording, which get the slower measures as well
OVERLAY_FRAMES, OVERLAY_INTERVAL = 8, 0.7  # the most, and the least seconds between them for the scene to change
SAMPLED_PHOTOS = 16  # of a folder, unless it is being scored as a data set
SLOW_MODEL_FRAMES = 140  # of a recording, by default: three stretches at 30 Hz
SLOWEST_VIDEO = 2  # frames a second; slower frames are each enhanced alone
SAME_DURATION = 0.5  # seconds by which another method's result may differ from the recording
MIN_GAIN = 0.03  # a smaller gain is within the noise of RANSAC

Clips = dict[str, list[np.ndarray]]  # the same frames, as each method gives them


def _is_better(metric: str, value: float, raw: float) -> bool:
    gain = raw - value if MEASURES[metric].lower_is_better else value - raw
    return gain > MIN_GAIN * raw


@dataclass
class Result:
    name: str
    sampled: list[str] = field(default_factory=list)  # sentences
    verdict: Verdict | None = None  # for frames that follow one another
    # Both are keyed twice: figures by method, then metric; examples by name, then method.
    figures: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    examples: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def add_means(self, scores: dict[str, list[dict[str, float]]]) -> None:
        for method, each in scores.items():
            self.figures[method] |= {metric: float(np.mean([score[metric] for score in each])) for metric in each[0]}

    def unimproved(self) -> dict[str, list[str]]:
        """For each method, the measures of use to SLAM in which it does no better than the raw frames."""
        raw, found = self.figures[RAW], defaultdict(list)
        for method, figures in self.figures.items():
            for name in BETWEEN_FRAMES | FROM_COLMAP:
                if method != RAW and name in raw and name in figures and not _is_better(name, figures[name], raw[name]):
                    found[method].append(name)
        return found


def similarity(picture: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    small, truth = (cv2.resize(each, SCORED_SIZE, interpolation=cv2.INTER_AREA) for each in (picture, reference))
    return {"psnr": min(cv2.PSNR(small, truth), 100), "ssim": structural_similarity(small, truth, channel_axis=2)}


def _played(enhancer: Enhancer, shots: list[Shot], rate: float) -> list[np.ndarray]:
    if rate < SLOWEST_VIDEO:
        return [enhancer.still(shot.picture) for shot in shots]
    enhancer.reset()
    return [enhancer(shot.picture, shot.position) for shot in shots]


@dataclass
class Evaluation:
    models: dict[str, Enhancer]
    outputs: dict[str, Path]  # other methods' results, by name
    learned: LearnedMetrics
    frames: int | None = None  # the most to use of each set, where the user has said
    slow: bool = False  # a diffusion model is among them
    topic: str | None = None
    ordered: bool = False  # a folder's photos overlap, in name order
    colmap: bool = False
    paper_protocol: bool = False

    def other_outputs(self, dataset: Dataset) -> dict[str, Any]:
        """Each other method's file for this set, or its photos in the set's order. It raises if any is missing."""
        found: dict[str, Any] = {}
        for name, path in self.outputs.items():
            if dataset.photos:
                files = partners(dataset.photos, dataset.root, path, "output")
                found[name] = [files[photo] for photo in dataset.photos]
                continue
            found[name] = path / dataset.path.relative_to(dataset.root) if path.is_dir() else path
            if not found[name].exists():
                raise P2uieError(f"{dataset.path}: there is no output {found[name]}")
        return found

    def __call__(self, dataset: Dataset, start_bar: Callable[[str], Progress]) -> Result:
        result = Result(str(dataset.path))
        if dataset.photos:
            self._photos(dataset, result, start_bar(dataset.path.name))
        if self.ordered or not dataset.photos:
            progress = start_bar(dataset.path.name)
            recording = open_recording(dataset.photos or dataset.path, self.topic)
            others = self._other_recordings(dataset, recording)
            self._follow(recording, others, result, progress, stills=not dataset.photos)
            if self.colmap:
                self._reconstruct(recording, others, result, start_bar(f"COLMAP on {dataset.path.name}"))
        return result

    def _still(self, picture: np.ndarray) -> dict[str, float]:
        if picture.ndim == 2:  # the rest judge a picture's looks, and the tracking picture is not for people
            return features.still_features(picture)
        small = cv2.resize(picture, SCORED_SIZE, interpolation=cv2.INTER_AREA)
        return {
            "uiqm": uiqm(small),
            "uciqe": uciqe(small),
            **self.learned(small),
            **features.still_features(picture),
            "saliency_spread": float(saliency(small).std()),
        }

    def _photos(self, dataset: Dataset, result: Result, progress: Progress) -> None:
        scored_whole = dataset.references or self.outputs or self.learned.metrics or self.paper_protocol
        count = len(dataset.photos)
        chosen = evenly(dataset.photos, count if scored_whole else self.frames or SAMPLED_PHOTOS)
        others, scores = self.other_outputs(dataset), defaultdict(list)
        for done, index in enumerate(chosen):
            raw = read_picture(photo := dataset.photos[index])
            raw = cv2.resize(raw, PAPER_INPUT) if self.paper_protocol else raw
            results = {RAW: raw, CLAHE: Clahe()(raw)} | {name: each.still(raw) for name, each in self.models.items()}
            results |= {
                name: cv2.resize(read_picture(files[index]), raw.shape[1::-1]) for name, files in others.items()
            }
            reference = read_picture(dataset.references[photo]) if dataset.references else None
            for method, picture in results.items():
                scores[method].append(
                    self._still(picture) | ({} if reference is None else similarity(picture, reference))
                )
            if done in evenly(chosen, PHOTO_EXAMPLES):
                result.examples[str(photo.relative_to(dataset.root))] = results
            progress(done + 1, len(chosen))
        result.add_means(scores)
        result.sampled.append(
            f"Measured {len(chosen):,} of {count:,} photos{', evenly spread' * (len(chosen) < count)}."
        )

    def _other_recordings(self, dataset: Dataset, recording: Recording) -> dict[str, Recording]:
        others = {name: open_recording(source) for name, source in self.other_outputs(dataset).items()}
        for name, other in others.items():
            if abs(other.duration - recording.duration) > SAME_DURATION:
                theirs = f"{name}'s result lasts {other.duration:.1f} s"
                raise P2uieError(f"{dataset.path}: it lasts {recording.duration:.1f} s, but {theirs}")
        return others

    def _clips(
        self, recording: Recording, others: dict[str, Recording], plan: Plan, size: tuple[int, int]
    ) -> Iterator[tuple[float, Clips]]:
        """Each stretch's position, and its frames by every method but CLAHE, which is needed for only a few of them."""
        slack = 0 if others else plan.slack  # their key frames are elsewhere
        theirs = {name: other.stretches(plan.starts, plan.length, size) for name, other in others.items()}
        with (
            Enhancer(purpose="tracking") as tracking,
            closing(prefetch(recording.stretches(plan.starts, plan.length, size, slack), 1)) as stretches,
        ):
            for shots in stretches:
                clips = {RAW: [shot.picture for shot in shots]}
                for name, enhancer in (self.models | {TRACKING: tracking}).items():
                    clips[name] = _played(enhancer, shots, recording.rate)
                clips |= {name: [shot.picture for shot in next(each)] for name, each in theirs.items()}
                if (count := min(map(len, clips.values()))) >= 2:
                    yield shots[0].position, {method: frames[:count] for method, frames in clips.items()}

    def _follow(
        self, recording: Recording, others: dict[str, Recording], result: Result, progress: Progress, stills: bool
    ) -> None:
        plan = plan_for(recording, self.frames or (SLOW_MODEL_FRAMES if self.slow else None))
        size = recording.scaled(tracker.SIDE)
        progress(0, len(plan.starts))
        overlay, stretches, frames = _overlay(recording, size), list[Stretch](), 0
        detailed, scores = evenly(plan.starts, DETAILED_STRETCHES), defaultdict(list)
        shown = [detailed[index] for index in evenly(detailed, VIDEO_EXAMPLES)]
        with closing(prefetch(self._clips(recording, others, plan, size), 1)) as all_clips:
            for index, (position, clips) in enumerate(all_clips):
                label = recording.label(position)
                stretches.append(Stretch(position, label, *_track(clips, plan, overlay)))
                frames += len(clips[RAW])
                if index in detailed:
                    last = _with_clahe({method: clip[-features.GAP - 1 :] for method, clip in clips.items()}, Clahe())
                    for method, figures in _between_frames(last, recording.rate).items():
                        scores[method].append(figures | (self._still(last[method][-1]) if stills else {}))
                    if stills and index in shown:
                        result.examples[label] = {method: clip[-1] for method, clip in last.items()}
                progress(index + 1, len(plan.starts))
        if not stretches:
            raise P2uieError(f"{result.name}: matching needs at least two frames")
        result.verdict = Verdict(stretches, list(self.models))
        for method in result.verdict.methods:
            result.figures[method] = result.verdict.figures(method) | result.figures[method]
        result.add_means(scores)
        result.sampled.append(describe(recording, [stretch.position for stretch in stretches], frames))
        if missing := len(plan.starts) - len(stretches):
            result.sampled.append(f"{missing} more could not be read: the picture is damaged, or ends early.")
        if overlay is not None:
            result.sampled.append(
                f"The verdict leaves out {overlay.mean():.0%} of the frame that moves with the camera, "
                "as burnt-in text does. Mask it in your tracker too."
            )

    def _reconstruct(
        self, recording: Recording, others: dict[str, Recording], result: Result, progress: Progress
    ) -> None:
        """From one unbroken run of frames, in the middle of the recording."""
        length = reconstruction.VIEWS if recording.rate < SLOWEST_VIDEO else reconstruction.VIDEO_FRAMES
        length = min(length, self.frames or length)
        plan = Plan([max(0, (recording.duration - length / recording.rate) / 2)], length, 1, 0)
        size = recording.scaled(min(LONGEST, max(recording.size)))
        for position, clips in self._clips(recording, others, plan, size):
            clips = _with_clahe(clips, Clahe())
            for done, (method, frames) in enumerate(clips.items()):
                progress(done, len(clips))
                result.figures[method] |= reconstruction.reconstruct(frames)
            result.sampled.append(f"COLMAP had {len(clips[RAW])} frames in a row, from {recording.label(position)}.")


def _with_clahe(clips: Clips, clahe: Callable[[np.ndarray], np.ndarray]) -> Clips:
    return {RAW: clips[RAW], CLAHE: [clahe(frame) for frame in clips[RAW]]} | clips


def _overlay(recording: Recording, size: tuple[int, int]) -> np.ndarray | None:
    share = max(recording.duration / OVERLAY_FRAMES, OVERLAY_INTERVAL)
    starts = [(index + 0.5) * share for index in range(round(recording.duration / share))]
    return tracker.find_overlay(
        [shot.picture for each in recording.stretches(starts, 1, size, share / 2) for shot in each]
    )


def _track(
    clips: Clips, plan: Plan, overlay: np.ndarray | None
) -> tuple[dict[str, tracker.Tracking], dict[str, bytes]]:
    chosen = plan.views(len(clips[RAW]))
    views = _with_clahe({method: [clip[i] for i in chosen] for method, clip in clips.items()}, clahe_for_tracking)
    found = {method: tracker.track([features.grey(view) for view in each], overlay) for method, each in views.items()}
    return found, {method: pictures.with_matches(views[method][-1], found[method].points, overlay) for method in views}


def _between_frames(clips: Clips, rate: float) -> dict[str, dict[str, float]]:
    """Of video, its first and last frame are matched. Of photos, each is matched with the next."""
    if rate < SLOWEST_VIDEO:
        return {method: features.inliers(clip) for method, clip in clips.items()}
    flicker = features.Flicker(clips[RAW])
    return {
        method: features.inliers([clip[0], clip[-1]])
        | ({} if method == TRACKING else {"flicker_percent": flicker(clip)})
        for method, clip in clips.items()
    }
