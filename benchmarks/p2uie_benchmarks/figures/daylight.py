"""The colour picture in daylight, and what it must leave alone."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab

from p2uie_benchmarks.figures.methods import Figures, Method, files, gain, read, read_video, still
from p2uie_benchmarks.quality.evaluate import similarity
from p2uie_benchmarks.quality.features import GAP, Flicker, blur, detectors, grey, mean_inliers

CLIP_FRAMES, CLIP_WIDTH, CLIP_RATE = 90, 960, 30
COLOR_CHECKER = np.array([  # sRGB, row by row
    (115, 82, 68), (194, 150, 130), (98, 122, 157), (87, 108, 67), (133, 128, 177), (103, 189, 170),
    (214, 126, 44), (80, 91, 166), (193, 90, 99), (94, 60, 108), (157, 188, 64), (224, 163, 46),
    (56, 61, 150), (70, 148, 73), (175, 54, 60), (231, 199, 31), (187, 86, 149), (8, 133, 161),
    (243, 243, 242), (200, 200, 200), (160, 160, 160), (122, 122, 121), (85, 85, 85), (52, 52, 52),
], np.uint8)  # fmt: skip
VISIBLE_PATCHES = [patch for patch in range(24) if patch not in (18, 23)]  # fingers cover the bottom corners
PATCH_REACH = 8  # pixels around a patch's centre
MASK_MARGIN = 21  # pixels along a mask's outline that count as neither water nor scene
SMALLEST_REGION = 0.05  # of a photo, for its water and its scene to be measured


def _colour_difference(first: np.ndarray, second: np.ndarray) -> float:
    """The mean CIEDE2000 between BGR pictures."""
    return float(deltaE_ciede2000(*(rgb2lab(bgr[..., ::-1] / 255) for bgr in (first, second))).mean())


def clips(method: Method, dev: Path) -> Figures:
    before, after, flickers = defaultdict(list), defaultdict(list), []
    for path in files(dev / "clips"):
        raw = read_video(path, CLIP_FRAMES)
        scale = min(1.0, CLIP_WIDTH / raw[0].shape[1])
        raw = [cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for frame in raw]
        result, flicker = method(raw, CLIP_RATE), Flicker(raw)
        for name, detector in detectors().items():
            before[name].append(mean_inliers(raw[::GAP], detector))
            after[name].append(mean_inliers(result[::GAP], detector))
        flickers.append(flicker(result) / flicker(raw))
    return {name: gain(before[name], after[name]) for name in before} | {"flicker": np.exp(np.log(flickers).mean())}


def water(method: Method, dev: Path) -> Figures:
    noise, contrast, margin = [], [], np.ones((MASK_MARGIN, MASK_MARGIN), np.uint8)
    for path in files(dev / "water/images"):
        mask = grey(read(dev / "water/masks" / f"{path.stem}.png"))
        open_water, scene = cv2.erode(mask, margin) > 0, cv2.erode(~mask, margin) > 0
        if min(open_water.mean(), scene.mean()) >= SMALLEST_REGION:
            both = (raw := read(path)), still(method, raw)
            fine = [(picture - blur(picture, 2))[open_water].std() for picture in both]
            detail = [(blur(grey(picture), 1) - blur(grey(picture), 8))[scene].std() for picture in both]
            noise.append(fine[1] / fine[0])
            contrast.append(detail[1] / detail[0])
    typical, worst_tenth = np.percentile(noise, [50, 90])
    return {"scene_contrast": np.median(contrast), "water_noise": typical, "water_noise_p90": worst_tenth}


def charts(method: Method, dev: Path) -> Figures:
    """corners.json gives the centres of each chart's corner patches, clockwise from the top left."""
    cells, errors = np.array([[(patch % 6, patch // 6) for patch in VISIBLE_PATCHES]], np.float32), []
    for name, corners in json.loads((dev / "corners.json").read_text()).items():
        result = still(method, read(dev / "charts" / name))
        warp = cv2.getPerspectiveTransform(*np.array([[(0, 0), (5, 0), (5, 3), (0, 3)], corners], np.float32))
        seen = [
            np.median(result[y - PATCH_REACH : y + PATCH_REACH, x - PATCH_REACH : x + PATCH_REACH], axis=(0, 1))
            for x, y in cv2.perspectiveTransform(cells, warp)[0].astype(int)
        ]
        errors.append(_colour_difference(COLOR_CHECKER[None, VISIBLE_PATCHES, ::-1], np.array([seen])))
    return {"chart_error": float(np.mean(errors))}


def lamps(method: Method, dev: Path) -> Figures:
    newly_clipped = []
    for path in files(dev / "lamps"):
        raw = cv2.resize(read(path), (640, 360), interpolation=cv2.INTER_AREA)
        before, after = ((grey(picture) <= 2) | (grey(picture) >= 250) for picture in (raw, still(method, raw)))
        newly_clipped.append((after & ~before).mean())
    return {"lamp_clipped_percent": 100 * np.mean(newly_clipped)}


def air(method: Method, dev: Path) -> Figures:
    photos = map(read, files(dev / "air"))
    changes = [_colour_difference(photo[::4, ::4], still(method, photo)[::4, ::4]) for photo in photos]
    unlit = np.random.default_rng(0).normal(3, 2, (480, 640, 3)).clip(0, 255).astype(np.uint8)
    return {"air_change": np.mean(changes), "unlit_level": still(method, unlit).mean()}


def pairs(method: Method, dev: Path) -> Figures:
    paths = files(dev / "pairs/raw")
    scores = [similarity(still(method, read(path)), read(dev / "pairs/ref" / path.name)) for path in paths]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
