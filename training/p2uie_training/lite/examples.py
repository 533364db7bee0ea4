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
from p2uie_training.lite.colour import SOME_WATER
from p2uie_training.lite.dive import TINT, shallow_water, simulate_dive, stretch_exposure, white_balance
from p2uie_training.lite.lamps import simulate_lamps
from p2uie_training.lite.light import Light
from p2uie_training.lite.maps import mean

# Pairs are the ends of a range that is drawn from.
MONO_CHANCE = 0.08
PASTED_LABEL, MISSING_LABEL = 0.3, 0.15  # weights of an outline of open water, where a true one has 1

MORE_WATER_CHANCE, MORE_WATER = 0.4, (0, 3)  # metres, added to a real photo
MORE_HAZE = 0, 0.5
EXPOSURE_MAKES_UP = 0.7  # share of the light that the added water takes
REAL_EXPOSURE = 0.7, 1.15
NO_CAST_CHANCE, NO_CAST, NO_CAST_HAZE = 0.15, (0.6, 1), (0.2, 0.6)
VEIL = 0.9, 1.3  # over the photo's mean

WHITE = 0.6, 0.88  # the least that a well-exposed photo's highlights reach
SHALLOW_BALANCE = 0.4  # how much of `white_balance` its target gets
VARIED_CHANCE, AIR_SATURATION = 0.3, (0.8, 1.5)
BLUEST_AIR = 1.08  # green and blue over red
WARM_CHANCE, WARM_LIGHT = 0.3, rgb(0, 0.2, 0.4)  # the most that it takes from each channel

UNLIT_LEVEL, UNLIT_TINT, UNLIT_GLOW = (0, 0.22), (0.6, 1.2), (0, 0.5)  # the level is the square of the first
KEEP_CONTRAST, KEEP_WATER = (0.1, 0.25), (-5, 5)  # metres, and below 0 there is none


def _with_targets(
    source: ExampleSource,
    image: Tensor,
    water: Tensor,
    label_weight: Tensor | float,
    cast_free: Tensor | None = None,
    light: Light | None = None,
) -> TrainingBatch:
    """Targets for underwater pictures. `cast_free` and `light` are the truth, where a simulation knows it."""
    mono = chance(len(image), MONO_CHANCE)

    def through_camera(pictures: Tensor) -> Tensor:
        return torch.lerp(pictures, luma(pictures), mono)

    image = through_camera(image)
    views, water = source.views(image), source.views(water)[0]
    noise = through_camera(sensor_noise(views))
    views = views + noise
    if cast_free is not None:
        cast_free = torch.lerp(source.views(cast_free) + luma(noise), views, mono)
    if light:
        light = Light(through_camera(source.views(light.plain)[0]), source.views(light.share)[0])
    target = targets.enhance(views, water, source.config.look, light, cast_free)
    ones = torch.ones_like(water)
    return overlay(TrainingBatch(image, views, target, ones, water, label_weight * ones), source)


def dive(source: ExampleSource, count: int) -> TrainingBatch:
    """Clean photos under the whole of equation 7."""
    clean, distance_map = source.scenes(count)
    shot = simulate_dive(with_gear(white_balance(clean)), distance_map, source.config.water.types)
    return _with_targets(source, shot.image, shot.water, PASTED_LABEL, shot.cast_free)


def lamps(source: ExampleSource, count: int) -> TrainingBatch:
    """Real sea-bed texture under simulated lamps."""
    shot = simulate_lamps(source.crops.draw(count).photos, source.config.water.types)
    return _with_targets(source, shot.image, shot.water, 1.0, shot.cast_free, shot.light)


def shallow(source: ExampleSource, count: int) -> TrainingBatch:
    """Clean photos under a little clear water. They need their own colours back, and no more contrast."""
    clean, distance_map = source.scenes(count)
    clean = torch.lerp(clean, white_balance(clean), SHALLOW_BALANCE)
    clean = with_gear(stretch_exposure(clean, torch.tensor(WHITE).mean()))
    image = shallow_water(clean, distance_map, source.config.water.types)
    return overlay(source.pair(image, clean, noisy=True), source)


def real(source: ExampleSource, count: int) -> TrainingBatch:
    """Real underwater photos, some with more water added, with targets from their own statistics."""
    crops = source.crops.draw(count)
    photo, water, more = with_panel(crops.photos, crops.layers), crops.layers, chance(count, MORE_WATER_CHANCE)
    tint = draw_water(count, source.config.water.types) ** (more * uniform(count, *MORE_WATER))
    photo = photo * tint / luma(tint) ** EXPOSURE_MAKES_UP
    # A camera's white balance can leave haze with no cast, and such a sea bed must not be taken for air.
    no_cast = chance(count, NO_CAST_CHANCE) * (mean(water) < SOME_WATER)
    photo = photo + no_cast * uniform(count, *NO_CAST) * (luma(mean(photo)) - mean(photo))
    haze = torch.maximum(more * uniform(count, *MORE_HAZE), no_cast * uniform(count, *NO_CAST_HAZE))
    image = torch.lerp(photo, mean(photo) * uniform(count, *VEIL) ** (1 + no_cast), haze)
    image = image * uniform(count, *REAL_EXPOSURE) * uniform(count, *TINT, 3)
    # Photos without a mask are taken to be all sea bed, which is only mostly true.
    return _with_targets(source, image.clamp(0, 1), water, torch.where(crops.has_layers, 1.0, MISSING_LABEL))


def air(source: ExampleSource, count: int) -> TrainingBatch:
    """Pictures from above the surface, to be left alone."""
    clean = source.crops.draw(count).photos
    # Shuffled colours add variety, but would also turn a warm light into a cast like water's.
    varied = with_gear(shuffle_colours(white_balance(white_balance(clean))))
    clean = torch.lerp(clean, varied, chance(count, VARIED_CHANCE))
    clean = torch.lerp(luma(clean), clean, uniform(count, *AIR_SATURATION))
    # A dim or blue picture cannot be told from one in clear water, so none is shown as air.
    average = mean(clean) + 1e-2
    blueness = (average[:, 1:].mean(1, keepdim=True) / average[:, :1] / BLUEST_AIR).clamp_min(1)
    clean = torch.cat([clean[:, :1] * blueness, clean[:, 1:]], 1) * uniform(count, *TINT, 3)
    clean = stretch_exposure(clean, uniform(count, *WHITE))
    # Water never turns a picture orange, as a deck light or a low sun does.
    clean = clean * (1 - chance(count, WARM_CHANCE) * uniform(count, 0, 1).sqrt() * WARM_LIGHT)
    return overlay(source.pair(clean, clean, noisy=True), source)


def dark(source: ExampleSource, count: int) -> TrainingBatch:
    """Unlit frames, to be left alone."""
    glow = 1 + uniform(count, *UNLIT_GLOW) * smooth_noise(count, 3, source.config.size)
    image = uniform(count, *UNLIT_LEVEL) ** 2 * uniform(count, *UNLIT_TINT, 3) * glow
    image = (image + uniform(count, 0, 1 / 255) * torch.randn_like(image)).clamp(0, 1)
    return source.pair(image, image, noisy=True)


@torch.no_grad()
def keep(source: ExampleSource, count: int) -> TrainingBatch:
    """Pictures unlike the footage, on which the starting weights' output is to be kept."""
    photo = source.crops.draw(count).photos
    image = (photo - mean(photo)) / (photo.std((2, 3), keepdim=True) + 1e-2) * uniform(count, *KEEP_CONTRAST)
    image = with_gear(image + source.config.look.brightness)
    image = image * draw_water(count, source.config.water.types) ** uniform(count, *KEEP_WATER).relu()
    batch = source.pair(image, image, noisy=True)
    if source.start:
        return batch._replace(target=limit(batch.views, affine(batch.views, *source.start(image))))
    return batch


def taught(source: ExampleSource, count: int) -> TrainingBatch:
    """Underwater photos, and what another model made of them."""
    photo, target, _ = source.crops.draw(count)
    return source.pair(photo, target)
