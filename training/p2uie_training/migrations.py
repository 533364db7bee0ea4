"""Brings configs that earlier releases stored up to date."""

from __future__ import annotations

import logging
from typing import Any

from omegaconf import OmegaConf

RETIRED_LOOK = {"lamp_gain": 0.3}  # with the value that every stored config has
LITE_FINISH = {
    "seed": 1,
    "final": {
        "start": "runs/lite/model",
        "steps": 1000,
        "learning_rate": 4e-4,
        "warmup": 30,
        "mix": {"real": 11, "dive": 2, "shallow": 5, "air": 5, "dark": 1},
    },
}
# A format 1 file with `base: lite` lists only how its mix differs from these.
FIRST_LITE_MIXES = {
    "color": {"bias": 5, "dive": 10, "shallow": 4, "air": 4, "dark": 1},
    "final": {"real": 12, "dive": 3, "shallow": 5, "air": 3, "dark": 1},
}
log = logging.getLogger(__name__)


def migrated(layer: Any, origin: object) -> Any:
    """One file's keys, or those of `--set`, before they are merged with their base's."""
    if OmegaConf.is_dict(layer.get("look")):
        for key, default in RETIRED_LOOK.items():
            if layer.look.pop(key, default) != default:
                log.warning("%s: look.%s no longer has an effect", origin, key)
    if layer.get("base") == "lite-finish":  # a second config, which went on from `lite`
        return OmegaConf.merge(LITE_FINISH, layer, {"base": "lite"})
    return layer
