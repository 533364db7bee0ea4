"""The six simulated dives: real sea-bed texture in modelled water. Five are hard on purpose."""

from __future__ import annotations

import hashlib
import subprocess
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from p2uie_benchmarks.figures.methods import files, read, read_video
from p2uie_benchmarks.simulation import BED_PIXELS, GAMMA, HEIGHT, RATE, WIDTH, Conditions, Dive

FRAMES, STEP = 200, 5  # in a dive, and between the frames whose truth is kept
TILE, TILE_OVERLAP, FEATHER = 320, 80, 48  # pixels of the sea bed
TETHER, LOSSLESS = "libx264 -b:v 2500k -tune zerolatency -pix_fmt yuv420p", "utvideo"
DARK = 0, 0, 0
WATERS = {
    "clear": Conditions((0.08, 0.09, 0.35), (0.035, 0.025, 0.008), (1, 0.9, 0.4), electrons=8000),
    "caustics": Conditions(
        (0.15, 0.12, 0.38), (0.04, 0.04, 0.02), (0.9, 1, 0.6), caustics=0.25, electrons=8000, texture=0.6
    ),
    "green": Conditions(
        (0.85, 0.7, 1.05), (0.2, 0.22, 0.17), (0.6, 1, 0.45), particles=10, electrons=4000, texture=0.7, compressed=True
    ),
    "lamps": Conditions(
        (0.3, 0.3, 0.55), (0.006, 0.006, 0.004), DARK, lamps=1, particles=10, electrons=2000, texture=0.22
    ),
    "snow": Conditions(
        (0.45, 0.38, 0.65), (0.012, 0.014, 0.009), DARK, lamps=1, particles=400, electrons=2000, texture=0.45
    ),
    "harbour": Conditions(
        (0.9, 0.7, 0.8), (0.035, 0.045, 0.035), (0.02, 0.05, 0.02),
        lamps=1, particles=120, electrons=1500, texture=0.7, altitude=1.0, compressed=True,
    ),
}  # fmt: skip


class KnownDive(NamedTuple):
    conditions: Conditions
    seed: int
    frames: list[np.ndarray]
    positions: np.ndarray
    clean: np.ndarray  # this and `distances` are of every STEPth frame
    distances: np.ndarray


def _tile(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The log reflectance of a turned, perhaps mirrored crop, with its lighting and cast taken out."""
    reach = min(photo.shape[:2]) * 0.36
    centre = [random.uniform(reach, side - reach) for side in photo.shape[1::-1]]
    turn = cv2.getRotationMatrix2D(centre, random.uniform(0, 360), random.uniform(0.7, 1.0))
    turn[:, 2] += np.subtract(TILE / 2, centre)
    crop = cv2.warpAffine(photo, turn, (TILE, TILE), borderMode=cv2.BORDER_REFLECT)[:: random.choice([-1, 1])]
    tile = GAMMA * np.log(crop.astype(np.float32) + 25)
    lighting = cv2.resize(tile, (4, 4), interpolation=cv2.INTER_AREA)
    tile -= cv2.resize(lighting, (TILE, TILE), interpolation=cv2.INTER_CUBIC)
    return tile * np.float32(0.45 / max(tile.std(), 0.3))


def _quilted_bed(photos: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    bed = np.zeros((BED_PIXELS + TILE, BED_PIXELS + TILE, 3), np.float32)
    edge = np.minimum(np.arange(TILE), np.arange(TILE)[::-1]).clip(0, FEATHER).astype(np.float32) / FEATHER
    feather = np.outer(edge, edge)[..., None]
    for top in range(0, BED_PIXELS, TILE - TILE_OVERLAP):
        for left in range(0, BED_PIXELS, TILE - TILE_OVERLAP):
            place = bed[top : top + TILE, left : left + TILE]
            place += feather * (_tile(photos[random.integers(len(photos))], random) - place)
    return bed[:BED_PIXELS, :BED_PIXELS]


class Dives:
    """The photos of the kelp survey decide the sea bed and the seeds. Each dive is rendered once, into `scratch`."""

    def __init__(self, dev: Path, scratch: Path) -> None:
        self.dev, self.scratch = dev, scratch

    def __getitem__(self, name: str) -> KnownDive:
        survey, conditions = files(self.dev / "surveys/kelp"), WATERS[name]
        seed = int(hashlib.sha1(survey[0].read_bytes()).hexdigest()[:3], 16) + list(WATERS).index(name)
        video, truth = self.scratch / f"{name}.mkv", self.scratch / f"{name}.npz"
        if not truth.exists():
            photos = [cv2.resize(read(path), (800, 700), interpolation=cv2.INTER_AREA) for path in survey]
            dive = Dive(conditions, _quilted_bed(photos, np.random.default_rng(seed)), seed)
            seen, clean, distances, positions = zip(*dive.frames(FRAMES), strict=True)
            source = f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r {RATE} -i -"
            command = f"ffmpeg -v error {source} -c:v {TETHER if conditions.compressed else LOSSLESS}"
            subprocess.run([*command.split(), video], input=np.array(seen).tobytes(), check=True)
            np.savez(truth, positions, clean[::STEP], distances[::STEP])
        with np.load(truth) as arrays:
            return KnownDive(conditions, seed, read_video(video, FRAMES), *arrays.values())
