"""Renders a dive with known poses: a given sea bed under modelled water, lamps, marine snow and a camera's noise.

Lengths are metres, times are seconds, and colours are linear blue, green and red.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

WIDTH, HEIGHT, FOCAL, RATE = 640, 400, 420.0, 20
CENTRE = (WIDTH - 1) / 2, (HEIGHT - 1) / 2
BED_PIXELS, BED_METRES = 3072, 14.0  # a side
SAND = np.array([0.19, 0.22, 0.25], np.float32)  # the sea bed's mean reflectance
GAMMA = 2.2
LAMPS = np.array([[-0.2, -0.1, -0.05], [0.2, -0.1, -0.05]], np.float32)  # in the camera's axes: right, down and forward
BEAM = 7  # the larger, the narrower
SNOW_BOX = np.array([4, 4, 2.5], np.float32)  # the particles fill a box of this size, repeated in every direction
CURRENT = np.array([0.12, 0.05, -0.04], np.float32)  # metres a second, with which they drift
SHUTTER = 0.012
VEIL_STEPS = 12  # along each ray, at which the light that the water scatters back is summed
OPTICS = 0.7  # pixels of blur

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Conditions:
    attenuation: Colour
    scattering: Colour  # toward the camera
    daylight: Colour
    lamps: float = 0.0
    caustics: float = 0.0
    particles: int = 0  # in a cubic metre
    electrons: float = 3000  # in a white pixel: the fewer, the noisier
    texture: float = 1.0  # the sea bed's contrast: 1 is rock, and 0.4 is silt
    altitude: float = 1.3
    pitch: float = 50  # degrees below the horizon
    compressed: bool = False  # as H.264 up a tether


class Rendered(NamedTuple):
    seen: np.ndarray  # what the camera records
    clean: np.ndarray  # the evenly lit sea bed, in no water
    distance: np.ndarray  # along each pixel's ray
    position: np.ndarray


def smooth_noise(random: np.random.Generator, cells: int, side: int) -> np.ndarray:
    return cv2.resize(random.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def pose(time: float, conditions: Conditions, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The camera's position, and its axes as columns. It slides along an arc, rolling and bobbing."""
    angle = seed + 0.115 * time
    altitude = conditions.altitude * (1 + 0.18 * np.sin(0.6 * time + seed))
    position = [BED_METRES / 2 + 3 * np.cos(angle), BED_METRES / 2 + 3 * np.sin(angle), altitude]
    yaw = angle + 2.3 + 0.25 * np.sin(0.7 * time)
    pitch, roll = np.radians(conditions.pitch) + 0.06 * np.sin(1.3 * time), 0.05 * np.sin(1.1 * time + 1)
    forward = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), -np.sin(pitch)])
    right = np.array([np.sin(yaw), -np.cos(yaw), 0])
    down = np.cross(forward, right)
    axes = [right * np.cos(roll) + down * np.sin(roll), down * np.cos(roll) - right * np.sin(roll), forward]
    return np.array(position, np.float32), np.array(axes, np.float32).T


def _as_levels(linear: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.pow(np.maximum(linear, 0), 1 / GAMMA), alpha=255)


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


class Dive:
    """`bed` is the logarithm of the sea bed's reflectance, relative to SAND."""

    def __init__(self, conditions: Conditions, bed: np.ndarray, seed: int) -> None:
        self._conditions, self._seed, self._attenuation = conditions, seed, np.array(conditions.attenuation, np.float32)
        self._random = random = np.random.default_rng(seed)
        self._reflectance = np.exp(bed * np.float32(conditions.texture)) * SAND
        self._far_reflectance = _blur(self._reflectance, 1.5)  # which does not alias at a distance
        self._relief = 0.09 * smooth_noise(random, 12, 512) + 0.025 * smooth_noise(random, 40, 512)
        self._waves = [smooth_noise(random, 110, 1024) for _ in range(2)]
        self._particles = random.random((int(conditions.particles * SNOW_BOX.prod()), 3), np.float32) * SNOW_BOX
        self._radii = random.lognormal(-7.1, 0.45, len(self._particles))
        x, y = np.meshgrid(np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32))
        rays = np.dstack([(x - CENTRE[0]) / FOCAL, (y - CENTRE[1]) / FOCAL, np.ones_like(x)])
        self._vignette = 1 / np.square(rays).sum(-1, keepdims=True)
        self._rays = rays * np.sqrt(self._vignette)
        self._coarse_rays = cv2.resize(self._rays, (WIDTH // 8, HEIGHT // 8), interpolation=cv2.INTER_AREA)
        self._exposure: float | None = None

    def frames(self, count: int) -> Iterator[Rendered]:
        return (self._frame(index / RATE) for index in range(count))

    def _light(self, points: np.ndarray) -> np.ndarray:
        """At points in the camera's axes."""
        light = np.array(self._conditions.daylight, np.float32)
        for lamp in LAMPS:
            offset = points - lamp
            away = np.linalg.norm(offset, axis=-1, keepdims=True)
            beam = np.exp((offset[..., 2:] / away - 1) * BEAM - away * self._attenuation)
            light = light + self._conditions.lamps * beam / (away * away + 0.05)
        return light

    def _frame(self, time: float) -> Rendered:
        position, axes = pose(time, self._conditions, self._seed)
        east, north, up = cv2.split(cv2.transform(self._rays, axes))
        distance = position[2] / -up

        def on_the_bed(layer: np.ndarray, shift: float = 0) -> np.ndarray:
            scale = len(layer) / BED_METRES
            x, y = (
                (position[i] + np.float32(shift) + distance * along) * scale for i, along in enumerate((east, north))
            )
            return cv2.remap(layer, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

        for _ in range(6):  # each ray closes in on where it meets the relief
            distance += 0.8 * ((position[2] - on_the_bed(self._relief)) / -up - distance)
        far = (distance / -up / 3 - 0.7).clip(0, 1)[..., None]
        clean = on_the_bed(self._reflectance) * (1 - far) + on_the_bed(self._far_reflectance) * far

        reach = cv2.resize(distance, self._coarse_rays.shape[1::-1], interpolation=cv2.INTER_AREA)[..., None]
        light = cv2.resize(self._light(self._coarse_rays * reach), (WIDTH, HEIGHT))
        if self._conditions.caustics:
            ripples = on_the_bed(self._waves[0], 0.9 * time) + on_the_bed(self._waves[1], -0.7 * time)
            light *= 1 + self._conditions.caustics * (3 * np.exp(-4 * np.abs(ripples))[..., None] - 0.5)
        direct = clean * light * np.exp(distance[..., None] * -self._attenuation)
        forward_scatter = 1 - np.exp(distance[..., None] * (-0.35 * min(self._conditions.attenuation)))
        arriving = direct + forward_scatter * (_blur(direct, 2.5) - direct) + self._veil(reach)
        seen = self._exposed(arriving + self._snow(time, distance))
        return Rendered(seen, _as_levels(_blur(clean, OPTICS)), distance, position)

    def _veil(self, reach: np.ndarray) -> np.ndarray:
        along = (reach * ((step + 0.5) / VEIL_STEPS) for step in range(VEIL_STEPS))
        lit = sum(self._light(self._coarse_rays * away) * np.exp(-self._attenuation * away) for away in along)
        return cv2.resize(lit * np.array(self._conditions.scattering, np.float32) * reach / VEIL_STEPS, (WIDTH, HEIGHT))

    def _particles_at(self, time: float) -> np.ndarray:
        """In the camera's axes."""
        position, axes = pose(time, self._conditions, self._seed)
        return ((self._particles + CURRENT * time - position + SNOW_BOX / 2) % SNOW_BOX - SNOW_BOX / 2) @ axes

    def _snow(self, time: float, distance: np.ndarray) -> np.ndarray:
        """Each particle in front of the sea bed is a streak, as long as it moves while the shutter is open."""
        snow = np.zeros((HEIGHT, WIDTH, 3), np.float32)
        opening, closing = self._particles_at(time), self._particles_at(time + SHUTTER)
        for i in np.flatnonzero((opening[:, 2] > 0.12) & (np.abs(opening[:, :2]) < 0.8 * opening[:, 2:]).all(1)):
            start, end = (at[i, :2] / at[i, 2] * FOCAL + (WIDTH / 2, HEIGHT / 2) for at in (opening, closing))
            away, length = np.linalg.norm(opening[i]), np.hypot(*(start - end))
            column, row = np.clip(start, 0, (WIDTH - 1, HEIGHT - 1)).astype(int)
            if length < 60 and away < distance[row, column]:
                radius = self._radii[i] * FOCAL / away
                width = max(1, round(2 * radius + 0.6 / away))  # out of focus when near
                reflected = self._light(opening[i]) * np.exp(-self._attenuation * away) * 2.4 * radius**2
                colour = reflected / (width * (width + length))
                cv2.line(snow, start.astype(int).tolist(), end.astype(int).tolist(), colour.tolist(), width)
        return snow

    def _exposed(self, arriving: np.ndarray) -> np.ndarray:
        """The lens, the automatic exposure and the sensor."""
        seen, electrons = _blur(arriving, OPTICS) * self._vignette, self._conditions.electrons
        wanted = float(min(0.2 / seen.mean(), 0.95 / np.percentile(seen[::8, ::8], 99)))
        self._exposure = wanted if self._exposure is None else self._exposure + 0.1 * (wanted - self._exposure)
        seen *= self._exposure
        grain = 2 * _blur(self._random.standard_normal(seen.shape, np.float32), 0.55)  # as demosaicing leaves it
        return _as_levels(seen + grain * np.sqrt(seen * electrons + 4) / electrons)
