"""Renders the clip that `p2uie demo` shows: `python -m p2uie_benchmarks.demo_clip`. No photo goes into it."""

from __future__ import annotations

from fractions import Fraction

import av
import cv2
import numpy as np

from p2uie_benchmarks.simulation import BED_PIXELS, RATE, SAND, Conditions, Dive, smooth_noise
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter
from p2uie_edge.pipelines.demo import LAMP_LIT_CLIP

FRAMES, SEED = 90, 4
CONDITIONS = Conditions(
    (0.3, 0.32, 0.66), (0.013, 0.011, 0.004), (0, 0, 0), lamps=1, particles=400, electrons=4000, altitude=1.15, pitch=56
)
# Reflectances, as blue, green and red.
SILT = 0.2, 0.25, 0.29
ROCKS = (0.17, 0.19, 0.21), (0.14, 0.18, 0.24), (0.22, 0.25, 0.27), (0.12, 0.17, 0.17)
CRUST, SHELL, URCHIN = (0.22, 0.17, 0.38), (0.42, 0.46, 0.5), (0.17, 0.06, 0.16)
STARFISH = (0.05, 0.17, 0.6), (0.07, 0.08, 0.5), (0.07, 0.38, 0.55)
SHADING_LIGHT = np.array([0.45, -0.45, 0.77], np.float32)  # the renderer's bed has no slopes, so they are painted on


class SeaBed:
    """A height and a colour for each pixel. Sizes are in pixels."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        ripples = np.sin(np.arange(BED_PIXELS, dtype=np.float32) / 6 + 3 * self._noise(24))
        self.height = 0.9 * ripples + 0.5 * self._noise(200) + 0.12 * self._noise(900)
        self.colour = np.exp(0.05 * self._noise(30) + 0.03 * self._noise(1200))[..., None] * np.array(SILT, np.float32)
        self._roughness, self._crusts = self._noise(260) + 0.4 * self._noise(800), self._noise(120)

    def _noise(self, cells: int) -> np.ndarray:
        return smooth_noise(self._random, cells, BED_PIXELS)

    def _place(self, radius: float) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
        """A random square of the bed, with each pixel's distance from its centre, in radii, and its bearing."""
        reach = int(1.5 * radius) + 2
        top, left = self._random.integers(0, BED_PIXELS - 2 * reach, 2)
        y, x = np.mgrid[-reach:reach, -reach:reach] / radius
        square = slice(top, top + 2 * reach), slice(left, left + 2 * reach)
        return square, np.hypot(x, y), np.arctan2(y, x) + self._random.uniform(0, 2 * np.pi)

    def _lay(self, square: tuple[slice, slice], height: np.ndarray, colour: np.ndarray | tuple[float, ...]) -> None:
        """On top of what is there. It covers the pixels where its `height` is above 0."""
        cover = height.clip(0, 1)
        self.height[square] += cover * (np.median(self.height[square]) + height - self.height[square]).clip(0)
        self.colour[square] += cover[..., None] * (colour - self.colour[square])

    def add_stone(self, radius: float, colour: tuple[float, ...]) -> None:
        square, away, bearing = self._place(radius)
        outline = 1 + sum(
            0.3 / n * self._random.random() * np.cos(n * (bearing + self._random.random())) for n in (2, 3, 5)
        )
        dome = np.sqrt((1 - (away / outline) ** 2).clip(0))
        rough, crusted = self._roughness[square], (3 * self._crusts[square] + self._roughness[square] - 2.5).clip(0, 1)
        mottled = np.exp(0.15 * rough)[..., None] * (colour + crusted[..., None] * np.subtract(CRUST, colour))
        self._lay(square, dome * (0.6 * radius + 1.2 * rough), mottled)

    def add_starfish(self, radius: float, colour: tuple[float, ...]) -> None:
        square, away, bearing = self._place(radius)
        from_arm = (bearing + 0.25 * away**2) % (2 * np.pi / 5) - np.pi / 5
        ridge = 0.25 - 0.2 * away - away * np.abs(np.sin(from_arm))
        self._lay(square, 1.6 * radius * ridge, np.exp(0.12 * self._roughness[square])[..., None] * colour)

    def add_urchin(self, radius: float) -> None:
        square, away, bearing = self._place(radius)
        spines = np.cos(23 * bearing) * np.cos(4 * bearing)
        self._lay(square, radius * (0.8 + 0.3 * spines - away), np.exp(0.5 * spines * away)[..., None] * URCHIN)

    def log_reflectance(self) -> np.ndarray:
        down, across = np.gradient(self.height)
        facing = (SHADING_LIGHT[2] - across * SHADING_LIGHT[0] - down * SHADING_LIGHT[1]) / np.sqrt(
            1 + across**2 + down**2
        )
        sheltered = (cv2.GaussianBlur(self.height, (0, 0), 7) - self.height).clip(0)
        shading = (0.3 + 0.9 * facing.clip(0)) * np.exp(-0.15 * sheltered)
        return np.log(self.colour * shading[..., None] / SAND)


def sea_bed(random: np.random.Generator) -> np.ndarray:
    bed = SeaBed(random)
    for radius in np.sort(random.lognormal(1.25, 0.7, 22_000).clip(2, 30)):
        bed.add_stone(radius, SHELL if radius < 5 and random.random() < 0.2 else ROCKS[random.integers(len(ROCKS))])
    for _ in range(400):
        bed.add_urchin(random.uniform(10, 17))
    for _ in range(330):
        bed.add_starfish(random.uniform(14, 30), STARFISH[random.integers(len(STARFISH))])
    return bed.log_reflectance()


def main() -> None:
    dive, tick = Dive(CONDITIONS, sea_bed(np.random.default_rng(SEED)), SEED), Fraction(1, RATE)
    frames = [planar(av.VideoFrame.from_ndarray(each.seen, "bgr24")) for each in dive.frames(FRAMES)]
    with av.open(str(LAMP_LIT_CLIP), "w") as container:
        writer = VideoWriter(container, frames[0], 1 / tick, tick, {"preset": "slow", "crf": "23"})
        for index, frame in enumerate(frames):
            writer.write(Timed(frame, index * tick, tick))
        writer.flush()


if __name__ == "__main__":
    main()
