"""Runs every method over a set, and measures what comes out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from p2uie_benchmarks.baselines import Clahe
from p2uie_benchmarks.quality import features
from p2uie_benchmarks.quality.learned import LearnedMetrics
from p2uie_benchmarks.quality.reconstruction import reconstruct
from p2uie_benchmarks.quality.saliency import saliency
from p2uie_benchmarks.quality.sets import Dataset, read_clip, read_picture
from p2uie_benchmarks.quality.underwater import uciqe, uiqm
from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.io.pairs import partners
from p2uie_edge.io.sampling import evenly
from p2uie_edge.pipelines.outcome import Progress

SCORED_SIZE, PAPER_INPUT = (256, 256), (1024, 1024)
EXAMPLES, CLIP_STILLS = 4, 12
LOWER_IS_BETTER = {"flicker_percent", "reprojection_px", "average_rank"}
FOR_SLAM = (
    "orb_inliers",
    "orb_sensitive_inliers",
    "sift_inliers",
    "flicker_percent",
    "registered",
    "points",
    "reprojection_px",
)
MIN_GAIN = 0.03  # a smaller gain is within the noise of RANSAC


def _is_better(metric: str, value: float, raw: float) -> bool:
    gain = raw - value if metric in LOWER_IS_BETTER else value - raw
    return gain > MIN_GAIN * raw


@dataclass
class Result:
    name: str
    count: int
    # Both are keyed twice: figures by method, then metric; examples by name, then method.
    figures: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    examples: dict[str, dict[str, np.ndarray]] = field(default_factory=lambda: defaultdict(dict))

    def unimproved_lines(self) -> list[str]:
        """Where a method does no better than the raw frames."""
        lines, raw = [], self.figures["raw"]
        for method, figures in self.figures.items():
            unimproved = [
                f"{name} ({raw[name]:.4g} to {figures[name]:.4g})"
                for name in FOR_SLAM
                if name in raw and name in figures and not _is_better(name, figures[name], raw[name])
            ]
            if unimproved and method != "raw":
                lines.append(f"{method} does not help with {', '.join(unimproved)}")
        return lines


@dataclass
class Evaluation:
    models: dict[str, Enhancer]
    outputs: dict[str, Path]  # other methods' results, by name
    learned: LearnedMetrics
    frames: int = 90
    topic: str | None = None
    ordered: bool = False  # a folder's photos overlap, in name order
    colmap: bool = True
    paper_protocol: bool = False

    def _methods(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        return {"raw": lambda picture: picture, "CLAHE": Clahe(), **{name: e.still for name, e in self.models.items()}}

    def _still(self, picture: np.ndarray, reference: np.ndarray | None) -> dict[str, float]:
        small = cv2.resize(picture, SCORED_SIZE, interpolation=cv2.INTER_AREA)
        figures = {
            "uiqm": uiqm(small),
            "uciqe": uciqe(small),
            **self.learned(small),
            **features.still_features(picture),
            "saliency_spread": float(saliency(small).std()),
        }
        if reference is not None:
            truth = cv2.resize(reference, SCORED_SIZE, interpolation=cv2.INTER_AREA)
            figures["psnr"] = min(cv2.PSNR(small, truth), 100)
            figures["ssim"] = structural_similarity(small, truth, channel_axis=2)
        return figures

    def _sequences(self, result: Result, clips: dict[str, list[np.ndarray]], video: bool) -> None:
        raw = clips["raw"]
        if len(raw) < 2:
            raise P2uieError(f"{result.name}: matching needs at least two frames")
        flicker = features.Flicker(raw) if video else None
        for method, frames in clips.items():
            figures = features.inliers(frames, min(features.GAP, len(raw) - 1) if video else 1)
            figures |= {"flicker_percent": flicker(frames)} if flicker else {}
            result.figures[method] |= figures | (reconstruct(frames) if self.colmap else {})

    def other_outputs(self, dataset: Dataset) -> dict[str, Any]:
        """Each other method's files for this set. It raises if any is missing."""
        if dataset.photos:
            return {
                name: partners(dataset.photos, dataset.root, folder, "output") for name, folder in self.outputs.items()
            }
        found = {}
        for name, path in self.outputs.items():
            found[name] = path / dataset.path.relative_to(dataset.root) if path.is_dir() else path
            if not found[name].exists():
                raise P2uieError(f"{dataset.path}: there is no output {found[name]}")
        return found

    def photos(self, dataset: Dataset, progress: Progress) -> Result:
        result, others = Result(str(dataset.path), len(dataset.photos)), self.other_outputs(dataset)
        scores = defaultdict(list)
        shown, clips = evenly(dataset.photos, EXAMPLES), defaultdict[str, list[np.ndarray]](list)
        for index, photo in enumerate(dataset.photos):
            raw = read_picture(photo)
            raw = cv2.resize(raw, PAPER_INPUT) if self.paper_protocol else raw
            pictures = {name: method(raw) for name, method in self._methods().items()}
            for name, files in others.items():
                pictures[name] = cv2.resize(read_picture(files[photo]), raw.shape[1::-1])
            reference = read_picture(dataset.references[photo]) if dataset.references else None
            for method, picture in pictures.items():
                scores[method].append(self._still(picture, reference))
                if self.ordered and index < self.frames:
                    clips[method].append(picture)
            if index in shown:
                result.examples[str(photo.relative_to(dataset.root))] = pictures
            progress(index + 1, len(dataset.photos))
        result.figures |= {method: _means(each) for method, each in scores.items()}
        if self.ordered:
            self._sequences(result, clips, video=False)
        return result

    def clip(self, dataset: Dataset, progress: Progress) -> Result:
        timed = read_clip(dataset.path, self.frames, self.topic)
        raw, clahe = [frame for _, frame in timed], Clahe()
        clips = {"raw": raw, "CLAHE": [clahe(frame) for frame in raw]}
        for name, enhancer in self.models.items():
            enhancer.reset()
            clips[name] = [enhancer(frame, time) for time, frame in timed]
        for name, path in self.other_outputs(dataset).items():
            clips[name] = [cv2.resize(frame, raw[0].shape[1::-1]) for _, frame in read_clip(path, self.frames)]
            if len(clips[name]) != len(raw):
                raise P2uieError(f"{path}: it has {len(clips[name])} frames where {dataset.path} has {len(raw)}")
        result = Result(str(dataset.path), len(raw))
        for done, (method, frames) in enumerate(clips.items()):
            result.figures[method] = _means([self._still(frames[i], None) for i in evenly(frames, CLIP_STILLS)])
            for index in evenly(frames, 2):
                result.examples[f"frame {index}"][method] = frames[index]
            progress(done + 1, len(clips) + 1)
        self._sequences(result, clips, video=True)
        return result


def _means(scores: list[dict[str, float]]) -> dict[str, float]:
    return {metric: float(np.mean([score[metric] for score in scores])) for metric in scores[0]}
