"""The kinds of example that a stage's `mix` can name, and the batches that are drawn from a mix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from p2uie_edge.networks.lite import Lite
from p2uie_training.data import layout
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.photos import Crops, Item
from p2uie_training.data.source import ExampleSource
from p2uie_training.data.split import split
from p2uie_training.lite import examples as lite
from p2uie_training.paper import stages
from p2uie_training.paper.masks import manifest

if TYPE_CHECKING:
    from p2uie_training.config import Config


class Kind(NamedTuple):
    draw: Callable[[ExampleSource, int], TrainingBatch]
    photos: str  # the set that it is made from, in `Data.items`


KINDS = {
    "bias": Kind(stages.bias, "clean"),
    "haze": Kind(stages.haze, "haze"),
    "cascade": Kind(stages.cascade, "masked"),
    "synthetic_haze": Kind(stages.synthetic_haze, "clean"),
    "labelled": Kind(stages.labelled, "labelled"),
    "tinted": Kind(stages.tinted, "clean"),
    "dive": Kind(lite.dive, "clean"),
    "lamps": Kind(lite.lamps, "underwater"),
    "shallow": Kind(lite.shallow, "clean"),
    "real": Kind(lite.real, "underwater"),
    "air": Kind(lite.air, "clean"),
    "dark": Kind(lite.dark, "none"),
    "keep": Kind(lite.keep, "underwater"),
    "taught": Kind(lite.taught, "taught"),
}


@dataclass
class Data:
    folder: Path
    masks: Path | None = None  # what `p2uie masks` wrote

    def items(self, config: Config, mix: dict[str, int]) -> dict[str, list[Item]]:
        """The sets of photos that `mix` needs."""
        finders: dict[str, Callable[[], list[Item]]] = {
            "clean": lambda: layout.clean_photos(self.folder, config.water.background_beyond, self.masks),
            "haze": lambda: layout.haze_pairs(self.folder),
            "underwater": lambda: layout.real_photos(self.folder),
            "taught": lambda: layout.taught_pairs(self.folder),
            "labelled": lambda: layout.taught_pairs(self.folder, "labels"),
            "masked": lambda: manifest.training_items(self.masks or self.folder, config.masks.use),
            "none": list,
        }
        return {name: finders[name]() for name in sorted({KINDS[kind].photos for kind in mix if mix[kind]})}


class ExampleMixer:
    """Draws from torch's global generator, which the loop seeds at every step."""

    def __init__(
        self, config: Config, data: Data, mix: dict[str, int], held_out: bool, start: Path | None = None
    ) -> None:
        def repeats(item: Item) -> int:
            return max((config.repeat.get(part, 1) for part in item.photo.parts[len(data.folder.parts) :]), default=1)

        network = Lite.load(start) if start and mix.get("keep") else None
        self._mix, self._sources = mix, {}
        for name, items in data.items(config, mix).items():
            items = [item for item in split(items, held_out) for _ in range(repeats(item))]
            if name == "haze":
                crops = Crops(items, config.size, config.haze_crop, config.haze_turn)
            else:
                crops = Crops(items, config.size, whole=config.whole_photos)
            self._sources[name] = ExampleSource(config, crops, network)

    def draw(self) -> TrainingBatch:
        kinds = [(KINDS[name], count) for name, count in self._mix.items() if count]
        return TrainingBatch.join([kind.draw(self._sources[kind.photos], count) for kind, count in kinds])
