"""Where training examples come from. A stage's config says how many of each kind make up a batch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from p2uie_edge.networks.apply import affine, limit, luma
from p2uie_edge.networks.lite import Lite
from p2uie_training import layout, targets
from p2uie_training.augment import overlay, shuffle_colours, with_gear, with_panel
from p2uie_training.batch import Batch
from p2uie_training.config import Config
from p2uie_training.dive import chance, dive, field, lamp_beam, random_farness, shallows, well_exposed, white_balance
from p2uie_training.masks import manifest
from p2uie_training.photos import Crops, Item, split
from p2uie_training.water import colour_bias, draw_water, uniform, veiling_light

# Which set of photos each kind of example is made from.
_SETS = {
    "bias": "clean",
    "dive": "clean",
    "shallow": "clean",
    "air": "clean",
    "haze": "haze",
    "real": "real",
    "keep": "real",
    "cascade": "masked",
    "taught": "taught",
}


@dataclass
class Data:
    folder: Path
    masks: Path | None = None  # what `p2uie masks` wrote

    def items(self, config: Config, mix: dict[str, int]) -> dict[str, list[Item]]:
        finders = {
            "clean": lambda: layout.clean_photos(self.folder, config.water.background_beyond),
            "haze": lambda: layout.haze_pairs(self.folder),
            "real": lambda: layout.real_photos(self.folder),
            "taught": lambda: layout.taught_pairs(self.folder),
            "masked": lambda: manifest.training_items(self.masks or self.folder, config.masks.use),
        }
        return {name: finders[name]() for name in sorted({_SETS[kind] for kind in mix if mix[kind] and kind in _SETS})}


def _flags(values: list[bool]) -> Tensor:
    return torch.tensor(values).view(-1, 1, 1, 1)


class Sources:
    """Draws from torch's global generator, which the loop seeds at every step."""

    def __init__(
        self, config: Config, data: Data, mix: dict[str, int], held_out: bool, start: Path | None = None
    ) -> None:
        self.config, self.mix, self._crops = config, mix, {}
        for name, items in data.items(config, mix).items():
            items = [i for i in split(items, held_out) for _ in range(self._times(i, data.folder))]
            turned = (config.haze_crop, config.haze_turn) if name == "haze" else ()
            self._crops[name] = Crops(items, config.size, *turned)
        self._start = Lite.load(start) if start and mix.get("keep") else None

    def _times(self, item: Item, folder: Path) -> int:
        parts = item.photo.parts[len(folder.parts) :]
        return max((self.config.repeat.get(part, 1) for part in parts), default=1)

    def draw(self) -> Batch:
        return Batch.join([getattr(self, kind)(count) for kind, count in self.mix.items() if count])

    def views(self, image: Tensor) -> Tensor:
        """For lite, a smooth and a sharp half-size copy: their difference stands for a frame's fine detail."""
        if self.config.network != "lite":
            return image[None].clone()
        rows = image[..., ::2, :] + image[..., 1::2, :]
        return torch.stack([(rows[..., ::2] + rows[..., 1::2]) / 4, image[..., ::2, ::2]])

    def _grain(self, views: Tensor) -> Tensor:
        """Noise for the sharp view alone: it shows the gain where the picture itself is flat."""
        grain = torch.zeros_like(views)
        grain[1:] = 0.012 * torch.randn_like(views[1:, :, :1]) + 0.005 * torch.randn_like(views[1:])
        return grain

    def _pair(self, image: Tensor, target: Tensor, grainy: bool = False) -> Batch:
        views = self.views(image)
        grain, ones = self._grain(views) if grainy else 0, torch.ones_like(views[0, :, :1])
        return Batch(image, views + grain, self.views(target) + grain, ones, 0 * ones, 0 * ones)

    def _enhanced(self, image: Tensor, water: Tensor, known: Tensor, colourless: Tensor | None = None) -> Batch:
        """Targets for underwater pictures; `colourless` is the cast-free truth, where there is one."""
        look, mono = self.config.look, chance(len(image), 0.07)
        image = torch.lerp(image, luma(image), mono)
        views, water = self.views(image), self.views(water)[0]
        grain = self._grain(views)
        views = views + torch.lerp(grain, luma(grain), mono)
        truth = None if colourless is None else torch.lerp(self.views(colourless) + luma(grain), views, mono)
        target = targets.enhance(views, water, look, truth)
        ones = torch.ones_like(water)
        return overlay(Batch(image, views, target, ones, water, known * ones), self.views)

    def _scenes(self, count: int) -> tuple[Tensor, Tensor]:
        """Clean pictures, and how far each pixel is, from 0 to 1."""
        clean, farness, items = self._crops["clean"].draw(count)
        known = _flags([bool(item.layers) for item in items])
        return clean, torch.where(known, farness, random_farness(count, self.config.size))

    def bias(self, count: int) -> Batch:
        """Stage I: a colour bias that is constant in the foreground and in the background."""
        clean, farness = self._scenes(count)
        water = self.config.water
        nrer, depth = draw_water(count, water.types), uniform(count, 0, water.max_depth)
        background, veil = (farness > layout.BACKGROUND).float(), veiling_light(nrer, depth)
        return self._pair(colour_bias(clean, nrer, depth, background, veil, water.background_distance), clean)

    def haze(self, count: int) -> Batch:
        """Stage II: real haze, and the same view without it."""
        return self._pair(*self._crops["haze"].draw(count)[:2])

    def taught(self, count: int) -> Batch:
        """Underwater photos, and what another model made of them."""
        return self._pair(*self._crops["taught"].draw(count)[:2])

    def cascade(self, count: int) -> Batch:
        """Stage III: stage I's picture on the background or stage II's on the foreground, never both at once."""
        photo, layers, items = self._crops["masked"].draw(count)
        coloured, dehazed, water = layers.split([3, 3, 1], dim=1)
        if not self.config.masks.use:
            return self._pair(photo, dehazed)
        either = (torch.rand(count) < 0.5).tolist()
        behind = _flags(
            [i.use == "background" or (i.use == "both" and coin) for i, coin in zip(items, either, strict=True)]
        )
        batch = self._pair(photo, torch.where(behind, coloured, dehazed))
        # A pixel that mixes the two regions belongs to neither.
        mask = (self.views(torch.where(behind, water, 1 - water))[0] > 0.99).float()
        return batch._replace(weight=mask, water=mask * behind, water_known=mask)

    def dive(self, count: int) -> Batch:
        """Clean photos under the whole of equation 7."""
        clean, farness = self._scenes(count)
        # Pasting photos together gives scenes more colours than the clean set has.
        patch = (field(count, 4, self.config.size) > uniform(count, 0, 1)) * chance(count, 0.35)
        clean = white_balance(clean)
        clean = torch.lerp(clean, shuffle_colours(clean.roll(1, 0)), patch)
        shot = dive(with_gear(clean), farness, self.config.water.types)
        return self._enhanced(shot.seen, shot.water, chance(count, 0.3), shot.colourless)

    def shallow(self, count: int) -> Batch:
        """Clean photos under a little clear water. They need their own colours back, and no more contrast."""
        clean, farness = self._scenes(count)
        clean = with_gear(well_exposed(torch.lerp(clean, white_balance(clean), 0.4), torch.tensor(0.75)))
        seen = shallows(clean, farness, self.config.water.types)
        return overlay(self._pair(seen, clean, grainy=True), self.views)

    def real(self, count: int) -> Batch:
        """Real underwater photos, some with more water added, with targets from their own statistics."""
        photo, water, items = self._crops["real"].draw(count)
        photo, water = with_panel(photo, water)
        more = chance(count, 0.4)
        tinted = photo * draw_water(count, self.config.water.types) ** (more * uniform(count, 0, 3))
        dimming = tinted.mean((1, 2, 3), keepdim=True) / (photo.mean((1, 2, 3), keepdim=True) + 1e-6)
        tinted = tinted / (dimming + 1e-3) ** 0.7
        # Lamps and a camera's white balance can leave a sea bed with haze and no cast, and it is not in air.
        balanced = chance(count, 0.15) * (water.mean((2, 3), keepdim=True) < 0.1)
        average = tinted.mean((2, 3), keepdim=True)
        tinted = tinted + balanced * uniform(count, 0.6, 1) * (luma(average) - average)
        veil = tinted.mean((2, 3), keepdim=True) * uniform(count, 0.9, 1.3) + balanced * uniform(count, 0, 0.3)
        image = torch.lerp(
            tinted, veil, torch.maximum(more * uniform(count, 0, 0.5), balanced * uniform(count, 0.2, 0.6))
        )
        image = image * uniform(count, 0.75, 1.15) * uniform(count, 0.93, 1.07, 3)
        image = image * torch.lerp(
            torch.ones(()), (1.15 * lamp_beam(count, image.shape[-1]) - 0.15).relu(), chance(count, 0.06)
        )
        # Photos without a mask are taken to be all sea bed, which is only mostly true.
        known = 0.15 + 0.85 * _flags([bool(item.layers) for item in items])
        return self._enhanced(image.clamp(0, 1), water, known)

    def air(self, count: int) -> Batch:
        """Pictures from above the surface, to be left alone."""
        clean = self._crops["clean"].draw(count)[0]
        # Shuffled colours teach variety, but would also turn a warm light into a cast like water's.
        varied = with_gear(shuffle_colours(white_balance(white_balance(clean))))
        clean = torch.lerp(clean, varied, chance(count, 0.3))
        clean = torch.lerp(luma(clean), clean, uniform(count, 0.8, 1.5))
        # A dim or blue picture cannot be told from one in clear water, so none is shown as air.
        average = clean.mean((2, 3), keepdim=True) + 0.01
        blueness = (average[:, 1:].mean(1, keepdim=True) / average[:, :1] / 1.08).clamp_min(1)
        clean = torch.cat([clean[:, :1] * blueness, clean[:, 1:]], 1) * uniform(count, 0.96, 1.04, 3)
        # Water never turns a picture orange, as a deck light or a low sun does.
        warmth = chance(count, 0.3) * uniform(count, 0.3, 1)
        clean = well_exposed(clean * uniform(count, 0.95, 1.1), uniform(count, 0.68, 0.9))
        clean = clean * (1 - warmth * torch.tensor([0, 0.2, 0.4]).view(3, 1, 1))
        return overlay(self._pair(clean, clean, grainy=True), self.views)

    def dark(self, count: int) -> Batch:
        """Unlit frames, to be left alone."""
        size = self.config.size
        level = uniform(count, 0, 0.22) ** 2 * uniform(count, 0.6, 1.2, 3)
        image = level * (1 + uniform(count, 0, 0.5) * field(count, 3, size))
        image = (image + uniform(count, 0, 0.004) * torch.randn(count, 3, size, size)).clamp(0, 1)
        return self._pair(image, image, grainy=True)

    @torch.no_grad()
    def keep(self, count: int) -> Batch:
        """Pictures unlike the footage, on which the starting weights' answer is to be kept."""
        photo = self._crops["real"].draw(count)[0]
        spread = photo.std((2, 3), keepdim=True) + 0.01
        image = (photo - photo.mean((2, 3), keepdim=True)) / spread * uniform(count, 0.1, 0.25) + 0.45
        image = with_gear(image) * draw_water(count, self.config.water.types) ** (
            chance(count, 0.5) * uniform(count, 0, 5)
        )
        batch = self._pair(image, image, grainy=True)
        if self._start:
            return batch._replace(target=limit(batch.views, affine(batch.views, *self._start(image))))
        return batch
