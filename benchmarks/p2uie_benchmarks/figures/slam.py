"""How much of each dive the real ORB-SLAM3 tracks. Its bindings are GPL, so they are installed only by hand."""

from __future__ import annotations

import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from p2uie_benchmarks.figures.dives import FRAMES, WATERS, Dives
from p2uie_benchmarks.figures.methods import Figures, Method, files, read, read_video
from p2uie_benchmarks.quality.features import grey
from p2uie_benchmarks.quality.tracker import FAST_THRESHOLD
from p2uie_benchmarks.simulation import FOCAL, RATE
from p2uie_edge import P2uieError

REAL_WIDTH, REAL_FOCAL, REAL_RATE = 632, 450.0, 25  # the real dives are enlarged, and have no calibration
SHORTEST_RUN = 40  # frames tracked without a break, for them to count
ON_COURSE = 0.05  # metres
ATTEMPTS = 3  # ORB-SLAM3 crashes now and then
BRANCHES, LEVELS = 10, 5  # of the vocabulary's tree
log = logging.getLogger(__name__)


def check_installed() -> None:
    if not find_spec("pyorbslam3"):
        raise P2uieError("slam needs ORB-SLAM3's bindings, whose licence is the GPL: pip install pyorbslam3")


def _clusters(words: np.ndarray, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """k-means on binary descriptors: each cluster's centre, and its members' indices."""
    centres = words[random.choice(len(words), BRANCHES, replace=False)]
    for _ in range(4):
        nearest = np.array([match.trainIdx for match in cv2.BFMatcher(cv2.NORM_HAMMING).match(words, centres)])
        groups = [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
        centres = np.array([np.packbits(np.unpackbits(words[each[:2000]], axis=1).mean(0) > 0.5) for each in groups])
    return list(zip(centres, groups, strict=True))


def vocabulary(photos: list[Path]) -> str:
    """A DBoW2 tree in ORB-SLAM3's text format."""
    orb, random = cv2.ORB.create(500, fastThreshold=FAST_THRESHOLD), np.random.default_rng(0)
    found = [each for photo in photos if (each := orb.detectAndCompute(grey(read(photo)), None)[1]) is not None]
    words, photo_of = np.vstack(found), np.repeat(np.arange(len(found)), [len(each) for each in found])
    lines, waiting = [f"{BRANCHES} {LEVELS} 0 0"], [(0, 1, np.arange(len(words)))]
    while waiting:
        parent, level, members = waiting.pop()
        for centre, group in _clusters(words[members], random):
            is_leaf = level == LEVELS or len(group) < BRANCHES
            weight = np.log(len(found) / len(np.unique(photo_of[members[group]]))) if is_leaf else 0
            lines.append(f"{parent} {int(is_leaf)} {' '.join(map(str, centre))} {weight:.4f}")
            if not is_leaf:
                waiting.append((len(lines) - 1, level + 1, members[group]))
    return "\n".join(lines)


def track(frames: list[np.ndarray], focal: float, rate: int, dives: Dives) -> np.ndarray:
    """The camera's position at each frame, or NaN where it is not tracked."""
    folder, train = dives.scratch, dives.dev.resolve().parent / "train"
    if not (words := folder / "vocabulary.txt").exists():
        words.write_text(vocabulary(files(train / "underwater/suim")[::2] + files(train / "clean/sots")[::4]))
    np.save(folder / "frames.npy", [grey(frame) for frame in frames])
    command = [sys.executable, "-m", "p2uie_benchmarks.figures.orb_slam3", str(folder), str(focal), str(rate)]
    for _ in range(ATTEMPTS):
        done = subprocess.run(command, capture_output=True, errors="replace")
        if not done.returncode:
            return np.load(folder / "positions.npy")
        if done.returncode > 0:
            raise P2uieError(f"ORB-SLAM3 could not run: {done.stderr.strip().splitlines()[-1:]}")
    log.warning("ORB-SLAM3 crashed %d times, so the dive counts as lost", ATTEMPTS)
    return np.full((len(frames), 3), np.nan)


def _runs(positions: np.ndarray) -> list[np.ndarray]:
    """The indices of each long enough run of tracked frames."""
    tracked = np.isfinite(positions[:, 0])
    runs = np.split(np.arange(len(tracked)), np.flatnonzero(np.diff(tracked)) + 1)
    return [run for run in runs if tracked[run[0]] and len(run) >= SHORTEST_RUN]


def on_course(positions: np.ndarray, truth: np.ndarray) -> float:
    """The share of frames placed within 5 cm, once each run is turned and scaled onto the truth (Umeyama 1991)."""
    near = 0
    for run in _runs(positions):
        found, true = (each[run] - each[run].mean(axis=0) for each in (positions, truth))
        left, singular, right = np.linalg.svd(true.T @ found)
        no_mirror = np.diag([1, 1, np.linalg.det(left @ right)])
        aligned = (singular @ no_mirror).sum() / np.square(found).sum() * found @ (left @ no_mirror @ right).T
        near += (np.linalg.norm(aligned - true, axis=1) < ON_COURSE).sum()
    return near / len(positions)


def real_share(method: Method, path: Path, dives: Dives) -> float:
    raw = read_video(path, FRAMES)
    scale = REAL_WIDTH / raw[0].shape[1]
    frames = [cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC) for frame in raw]
    return sum(map(len, _runs(track(method(frames, REAL_RATE), REAL_FOCAL, REAL_RATE, dives)))) / len(frames)


def slam(method: Method, dives: Dives) -> Figures:
    simulated = {}
    for name in WATERS:
        dive = dives[name]
        simulated[f"slam_{name}"] = on_course(track(method(dive.frames, RATE), FOCAL, RATE, dives), dive.positions)
    real = {f"slam_{path.stem}": real_share(method, path, dives) for path in files(dives.dev / "dives")}
    simulated["slam_simulated"] = fmean(simulated.values())
    return simulated | real | {"slam_real": fmean(real.values())}
