"""A flat sea bed filmed with known motion, under lamps, noise, marine snow and caustics."""

from functools import cache

import cv2
import numpy as np

WIDTH, HEIGHT, RATE = 480, 304, 20
SIDE = 1200  # of the sea bed, in pixels


def smooth_noise(rng, cells, size=(SIDE, SIDE)):
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), size, interpolation=cv2.INTER_CUBIC)


@cache
def sea_bed(seed):
    """Stones on sand, with a mean of 0 and a standard deviation of 1."""
    rng = np.random.default_rng(seed)
    bed = sum(smooth_noise(rng, cells) for cells in (25, 50, 100, 200)) / 2
    for _ in range(2500):
        axes = rng.integers(2, 9, 2).tolist()
        cv2.ellipse(bed, rng.integers(0, SIDE, 2).tolist(), axes, rng.uniform(0, 180), 0, 360, rng.normal(0, 1.5), -1)
    bed = cv2.GaussianBlur(bed, (0, 0), 1)
    return (bed - bed.mean()) / bed.std()


def view(x=0.0, y=0.0, zoom=1.0, turn=0.0, tilt=0.0, size=(WIDTH, HEIGHT)):
    """The homography from the sea bed to a frame that looks (x, y) from its centre."""
    a, b = zoom * np.cos(turn), zoom * np.sin(turn)
    to_centre = np.array([[1, 0, -SIDE / 2 - x], [0, 1, -SIDE / 2 - y], [0, 0, 1]])
    to_frame = np.array([[1, 0, size[0] / 2], [0, 1, size[1] / 2], [0, 0, 1]])
    return to_frame @ np.array([[1, 0, 0], [0, 1, 0], [0, -tilt, 1]]) @ [[a, -b, 0], [b, a, 0], [0, 0, 1]] @ to_centre


def cruise(count):
    """Views of a vehicle that moves ahead, rolling and bobbing."""
    return [
        view(12 * np.sin(i / 9) + 2 * i, -3 * i, 1 + 0.08 * np.sin(i / 12), 0.05 * np.sin(i / 10), 6e-4)
        for i in range(count)
    ]


def seen(bed, homography, size=(WIDTH, HEIGHT)):
    return cv2.warpPerspective(bed, homography, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def exposed(levels, rng, noise):
    return (levels + noise * rng.standard_normal(levels.shape, np.float32) + 0.5).clip(0, 255).astype(np.uint8)


def film(views, seed=0, contrast=4.0, noise=3.0, specks=0, caustics=0.0, lamps=True):
    """Grey frames. `contrast`, `noise` and `caustics` are in levels, and `specks` is how many are in a frame."""
    rng, size = np.random.default_rng(seed), (WIDTH, HEIGHT)
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in size))
    beam = 0.4 + 0.6 * np.exp(-1.2 * (x * x + y * y)) if lamps else np.float32(1)
    places, speeds = rng.random((specks, 2)) * size, rng.normal((9, 4), 4, (specks, 2))
    radii, glints = rng.integers(1, 4, specks), rng.uniform(15, 120, specks)
    waves = [smooth_noise(rng, 16, (WIDTH, WIDTH))[:HEIGHT] for _ in range(2)]
    frames = []
    for index, homography in enumerate(views):
        snow = np.zeros((HEIGHT, WIDTH), np.float32)
        for place, radius, glint in zip((places + index * speeds) % size, radii, glints, strict=True):
            cv2.circle(snow, place.astype(int).tolist(), int(radius), glint, -1)
        ridges = np.exp(-4 * np.abs(np.roll(waves[0], 11 * index, 1) + np.roll(waves[1], -8 * index, 0)))
        scene = 130 + contrast * seen(sea_bed(seed), homography) + caustics * ridges
        frames.append(exposed(beam * (scene + cv2.GaussianBlur(snow, (0, 0), 0.7)), rng, noise))
    return frames
