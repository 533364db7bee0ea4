"""The kinds of example in lite's recipe and in `adapt`."""

from __future__ import annotations

import torch
from torch import Tensor

from p2uie_edge.networks.apply import affine, limit, luma
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.source import ExampleSource, sensor_noise
from p2uie_training.data.tensors import chance, rgb, smooth_noise, uniform
from p2uie_training.data.water import draw_water
from p2uie_training.lite import targets
from p2uie_training.lite.augment import overlay, shuffle_colours, with_gear, with_panel
from p2uie_training.lite.dive import lamp_beam, shallow_water, simulate_dive, stretch_exposure, white_balance


def _with_targets(
    source: ExampleSource, image: Tensor, water: Tensor, known: Tensor, cast_free: Tensor | None = None
) -> TrainingBatch:
    """Targets for underwater pictures; `cast_free` is the scene without its colour cast, where that is known."""
    mono = chance(len(image), 0.07)
    image = torch.lerp(image, luma(image), mono)
    views, water = source.views(image), source.views(water)[0]
    noise = sensor_noise(views)
    views = views + torch.lerp(noise, luma(noise), mono)
    truth = None if cast_free is None else torch.lerp(source.views(cast_free) + luma(noise), views, mono)
    target = targets.enhance(views, water, source.config.look, truth)
    ones = torch.ones_like(water)
    return overlay(TrainingBatch(image, views, target, ones, water, known * ones), source.views)


def dive(source: ExampleSource, count: int) -> TrainingBatch:
    """Clean photos under the whole of equation 7."""
    clean, distance_map = source.scenes(count)
    # Pasting photos together gives scenes more colours than the clean set has.
    patch = torch.where(smooth_noise(count, 4, source.config.size) > uniform(count, 0, 1), chance(count, 0.35), 0)
    clean = white_balance(clean)
    clean = torch.lerp(clean, shuffle_colours(clean.roll(1, 0)), patch)
    shot = simulate_dive(with_gear(clean), distance_map, source.config.water.types)
    return _with_targets(source, shot.image, shot.water, chance(count, 0.3), shot.cast_free)


def shallow(source: ExampleSource, count: int) -> TrainingBatch:
    """Clean photos under a little clear water. They need their own colours back, and no more contrast."""
    clean, distance_map = source.scenes(count)
    clean = with_gear(stretch_exposure(torch.lerp(clean, white_balance(clean), 0.4), torch.tensor(0.75)))
    image = shallow_water(clean, distance_map, source.config.water.types)
    return overlay(source.pair(image, clean, noisy=True), source.views)


def real(source: ExampleSource, count: int) -> TrainingBatch:
    """Real underwater photos, some with more water added, with targets from their own statistics."""
    crops = source.crops.draw(count)
    photo, water = with_panel(crops.photos, crops.layers)
    added_water = chance(count, 0.4)
    tinted = photo * draw_water(count, source.config.water.types) ** (added_water * uniform(count, 0, 3))
    dimming = tinted.mean((1, 2, 3), keepdim=True) / (photo.mean((1, 2, 3), keepdim=True) + 1e-6)
    tinted = tinted / (dimming + 1e-3) ** 0.7
    # Lamps and a camera's white balance can leave haze with no colour cast; such a sea bed must not be taken for air.
    balanced = torch.where(water.mean((2, 3), keepdim=True) < 0.1, chance(count, 0.15), 0)
    average = tinted.mean((2, 3), keepdim=True)
    tinted = tinted + balanced * uniform(count, 0.6, 1) * (luma(average) - average)
    veil = tinted.mean((2, 3), keepdim=True) * uniform(count, 0.9, 1.3) + balanced * uniform(count, 0, 0.3)
    haze = torch.maximum(added_water * uniform(count, 0, 0.5), balanced * uniform(count, 0.2, 0.6))
    image = torch.lerp(tinted, veil, haze)
    image = image * uniform(count, 0.75, 1.15) * uniform(count, 0.93, 1.07, 3)
    beam = (1.15 * lamp_beam(count, image.shape[-1]) - 0.15).relu()
    image = image * torch.lerp(torch.ones(()), beam, chance(count, 0.06))
    # Photos without a mask are taken to be all sea bed, which is only mostly true.
    known = torch.where(crops.has_layers, 1.0, 0.15)
    return _with_targets(source, image.clamp(0, 1), water, known)


def air(source: ExampleSource, count: int) -> TrainingBatch:
    """Pictures from above the surface, to be left alone."""
    clean = source.crops.draw(count).photos
    # Shuffled colours add variety, but would also turn a warm light into a cast like water's.
    varied = with_gear(shuffle_colours(white_balance(white_balance(clean))))
    clean = torch.lerp(clean, varied, chance(count, 0.3))
    clean = torch.lerp(luma(clean), clean, uniform(count, 0.8, 1.5))
    # A dim or blue picture cannot be told from one in clear water, so none is shown as air.
    average = clean.mean((2, 3), keepdim=True) + 0.01
    blueness = (average[:, 1:].mean(1, keepdim=True) / average[:, :1] / 1.08).clamp_min(1)
    clean = torch.cat([clean[:, :1] * blueness, clean[:, 1:]], 1) * uniform(count, 0.96, 1.04, 3)
    # Water never turns a picture orange, as a deck light or a low sun does.
    warmth = chance(count, 0.3) * uniform(count, 0.3, 1)
    clean = stretch_exposure(clean * uniform(count, 0.95, 1.1), uniform(count, 0.68, 0.9))
    clean = clean * (1 - warmth * rgb(0, 0.2, 0.4))
    return overlay(source.pair(clean, clean, noisy=True), source.views)


def dark(source: ExampleSource, count: int) -> TrainingBatch:
    """Unlit frames, to be left alone."""
    size = source.config.size
    level = uniform(count, 0, 0.22) ** 2 * uniform(count, 0.6, 1.2, 3)
    image = level * (1 + uniform(count, 0, 0.5) * smooth_noise(count, 3, size))
    image = (image + uniform(count, 0, 0.004) * torch.randn(count, 3, size, size)).clamp(0, 1)
    return source.pair(image, image, noisy=True)


@torch.no_grad()
def keep(source: ExampleSource, count: int) -> TrainingBatch:
    """Pictures unlike the footage, on which the starting weights' output is to be kept."""
    photo = source.crops.draw(count).photos
    spread = photo.std((2, 3), keepdim=True) + 0.01
    image = (photo - photo.mean((2, 3), keepdim=True)) / spread * uniform(count, 0.1, 0.25) + 0.45
    image, nrer = with_gear(image), draw_water(count, source.config.water.types)
    image = image * nrer ** (chance(count, 0.5) * uniform(count, 0, 5))
    batch = source.pair(image, image, noisy=True)
    if source.start:
        return batch._replace(target=limit(batch.views, affine(batch.views, *source.start(image))))
    return batch


def taught(source: ExampleSource, count: int) -> TrainingBatch:
    """Underwater photos, and what another model made of them."""
    photo, target, _ = source.crops.draw(count)
    return source.pair(photo, target)
