"""Training configs. A file may start from another with `base:`, and overrides it key by key.

With `format: 2`, a stage's `mix` replaces its base's. Format 1 has no `format` key, and merges the two.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from p2uie_edge.errors import P2uieError, reason
from p2uie_training.data.water import WaterTypes
from p2uie_training.examples import KINDS
from p2uie_training.lite.style import TargetStyle
from p2uie_training.migrations import FIRST_LITE_MIXES, migrated

BUILT_IN = Path(__file__).parent / "configs"
STAGES = ("color", "haze", "final")
DISTIL = "distil"  # an optional stage before those, which trains an autoencoder for them
ALL_STAGES = (DISTIL, *STAGES)
FORMAT = 2
log = logging.getLogger(__name__)


class LearnerSpec(NamedTuple):
    module_class: str  # imported only when it is used
    sizes: Sequence[int]
    precisions: Sequence[str]
    losses: Sequence[str]
    two_views: bool  # its loss takes a smooth and a sharp view of each picture


LEARNERS = {
    "lite": LearnerSpec("lite.learner:LiteLearner", [128], ["fp32"], ["pixel"], two_views=True),
    "diffusion": LearnerSpec(
        "paper.learner:DiffusionLearner", range(32, 2049, 8), ["fp32", "fp16", "bf16"], ["pixel", "latent"], False
    ),
}


@dataclass
class Water:
    types: WaterTypes = WaterTypes.paper
    max_depth: float = 5.0  # metres below the surface
    background_distance: float = 5.0  # metres of water in front of the background
    background_beyond: float = 100.0  # metres in a depth map, past which a pixel is background


@dataclass
class Masks:
    use: bool = True  # False trains stage III on stage II's whole picture, as in the paper's ablation
    features: str = ""  # a DINO model. Without a name, here and below, a default is used but never downloaded
    segmenter: str = ""  # a SAM 2 model
    with_lite: bool = True  # lite's map of open water guides and checks SAM; False is the paper's method alone
    render: str = "direct"  # of a diffusion stage's pictures, which become the targets; or guided
    long_side: int = 768  # of the stored frames, at most
    points: int = 5  # prompts for each class
    size: int = 512  # the side at which the segmenter works
    bf16: bool = False  # for DINO and SAM: faster where the hardware has it, and far slower where it has not
    limit: int = 2000  # the most frames to mask


@dataclass
class Autoencoder:
    """The tiny autoencoder that `distil` trains, with `vae` as its teacher."""

    width: int = 32
    encoder_blocks: list[int] = field(default_factory=lambda: [0, 0, 2, 1])  # from full size down to an eighth
    decoder_blocks: list[int] = field(default_factory=lambda: [1, 2, 0, 0])  # and back up
    size: int = 96  # of its training crops
    latents: int = 1000  # crops that the teacher encodes


@dataclass
class Stage:
    steps: int = 0  # 0 leaves the stage out of `train all`
    mix: dict[str, int] = field(default_factory=dict)  # examples of each kind in one process's batch
    accumulate: int = 1
    learning_rate: float = 3e-5
    warmup: int = 100
    weight_decay: float = 0.01  # AdamW's; with 0 it is Adam
    final_rate: float = 0.01  # of `learning_rate`, reached along a cosine
    start: str = "base"  # base, previous, or a checkpoint
    loss: str = "pixel"  # or latent, for the diffusion model
    freeze_backbone: bool = False  # lite only


@dataclass
class Config:
    network: str = "lite"  # or diffusion
    pretrained: str = ""  # lite's backbone or the base diffusion model; without one, the weights are seeded
    unet: dict[str, Any] = field(default_factory=dict)  # the shape of a seeded UNet
    identity_start: bool = False  # a seeded UNet starts by passing its latent through, and learns only the change
    vae: str = ""  # in place of the base model's; a seeded UNet without one gets a seeded VAE
    autoencoder: Autoencoder = field(default_factory=Autoencoder)
    size: int = 128
    working_size: int = 0  # the side at which a trained diffusion model runs, if not at `size`
    seed: int = 0
    precision: str = "fp32"  # or fp16, bf16: mixed precision for the diffusion model
    gradient_checkpointing: bool = False
    compile: bool = False  # a minute or two at the start, for faster steps; it needs a C++ compiler
    workers: int = 1  # processes that prepare batches, for each process that trains
    check_every: int = 500  # steps between validations, each followed by a checkpoint
    check_batches: int = 8
    repeat: dict[str, int] = field(default_factory=dict)  # folder name: how many times its photos count
    whole_photos: bool = False  # squashed to `size` and mirrored, in place of random crops and turns; not for haze
    haze_crop: float = 0.64  # of the short side: the paper's 768 of 1200
    haze_turn: float = 30.0  # degrees
    haze_thinnest: float = 1.0  # each hazy photo keeps from this share of its haze to all of it
    same_exposure: bool = False  # the input of stages I and II is as bright as its target, as if a camera metered it
    camera_error: float = 0.0  # in stage I's input: the spread of the log of a wrong exposure and white balance
    water: Water = field(default_factory=Water)
    look: TargetStyle = field(default_factory=TargetStyle)
    masks: Masks = field(default_factory=Masks)
    distil: Stage = field(default_factory=Stage)
    color: Stage = field(default_factory=Stage)
    haze: Stage = field(default_factory=Stage)
    final: Stage = field(default_factory=Stage)

    @property
    def learner(self) -> LearnerSpec:
        return LEARNERS[self.network]

    def stage(self, name: str) -> Stage:
        return getattr(self, name)

    def as_yaml(self) -> str:
        return f"format: {FORMAT}\n" + OmegaConf.to_yaml(OmegaConf.structured(self))


def _read(name: str, beside: Path, above: tuple[Path, ...] = ()) -> Any:
    """The config `name`, merged over its bases. `above` holds the files that led here."""
    known = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
    path = BUILT_IN / f"{name}.yaml" if name in known else beside / name
    if not path.is_file():
        raise P2uieError(f"{name}: no such config; give a YAML file or one of {', '.join(known)}")
    if path.resolve() in above:
        raise P2uieError(f"{path}: it is its own base")
    try:
        with path.open("rb") as file:
            layer: Any = OmegaConf.load(file)
    except (yaml.YAMLError, OSError) as error:
        raise P2uieError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error
    if not OmegaConf.is_dict(layer):
        raise P2uieError(f"{path}: a config is a mapping of keys to values")
    layer = migrated(layer, path)
    version = str(layer.pop("format", 1))
    if version not in ("1", str(FORMAT)):
        raise P2uieError(f"{path}: format {version} is not one that this release reads; it reads 1 and {FORMAT}")
    if version == str(FORMAT) and "base" in layer and not layer.base:
        raise P2uieError(f"{path}: `base` is empty; name a config, or remove the line")
    base = layer.pop("base", None)
    merged = _read(str(base), path.parent, (*above, path.resolve())) if base else OmegaConf.structured(Config)
    for stage in ALL_STAGES:
        if OmegaConf.is_dict(mix := OmegaConf.select(layer, f"{stage}.mix")):
            if version == str(FORMAT):
                merged[stage].mix = {}
            elif base == "lite":
                merged[stage].mix = FIRST_LITE_MIXES.get(stage, {})
            if kept := [kind for kind, count in merged[stage].mix.items() if count and kind not in mix]:
                log.warning("%s: %s.mix also has its base's %s; `format: 2` drops them", path, stage, ", ".join(kept))
    return OmegaConf.merge(merged, layer)


def _problems(config: Config) -> list[str]:
    if config.network not in LEARNERS:
        return [f"network is {' or '.join(LEARNERS)}"]
    learner, tiny = config.learner, config.autoencoder
    blocks = tiny.encoder_blocks, tiny.decoder_blocks
    rules = {
        f"precision is {' or '.join(learner.precisions)} for {config.network}": config.precision in learner.precisions,
        "size is 128 for lite, and a multiple of 8 from 32 to 2048 for diffusion": config.size in learner.sizes,
        "working_size is 0, or a size that the network takes": config.working_size in (0, *learner.sizes),
        "check_every and check_batches are at least 1": min(config.check_every, config.check_batches) >= 1,
        "workers and seed are not negative": min(config.workers, config.seed) >= 0,
        "every repeat is from 1 to 1000": all(1 <= times <= 1000 for times in config.repeat.values()),
        "haze_crop is from 0.1 to 1": 0.1 <= config.haze_crop <= 1,
        "haze_thinnest is from 0 to 1": 0 <= config.haze_thinnest <= 1,
        "masks.size is 256, 512 or 1024": config.masks.size in (256, 512, 1024),
        "masks.render is direct or guided": config.masks.render in ("direct", "guided"),
        "masks.long_side is at least 32": config.masks.long_side >= 32,
        "masks.points and masks.limit are at least 1": min(config.masks.points, config.masks.limit) >= 1,
        "distil needs `network: diffusion`, and a `vae` to learn from": not config.distil.steps
        or (config.network == "diffusion" and bool(config.vae)),
        "autoencoder.width and autoencoder.latents are at least 1": min(tiny.width, tiny.latents) >= 1,
        "autoencoder.size is a multiple of 8 from 32 to 2048": tiny.size in LEARNERS["diffusion"].sizes,
        "the autoencoder's blocks are four counts each": all(len(each) == 4 and min(each) >= 0 for each in blocks),
    }
    for name in ALL_STAGES:
        stage = config.stage(name)
        rules |= {f"{name}.mix.{kind} is not one of {', '.join(KINDS)}": kind in KINDS for kind in stage.mix} | {
            f"{name}.mix needs at least one example": not stage.steps or sum(stage.mix.values()) > 0,
            f"{name}.steps and its mix are not negative": min([stage.steps, *stage.mix.values()]) >= 0,
            f"{name}.accumulate and {name}.warmup are at least 1": min(stage.accumulate, stage.warmup) >= 1,
            f"{name}.learning_rate is above 0": stage.learning_rate > 0,
            f"{name}.weight_decay is not negative": stage.weight_decay >= 0,
            f"{name}.loss is {' or '.join(learner.losses)} for {config.network}": stage.loss in learner.losses,
            f"{name}.loss must be pixel for masks to apply": stage.loss == "pixel" or not stage.mix.get("cascade"),
        }
    return [rule for rule, holds in rules.items() if not holds]


def load_config(name: str | None, overrides: Sequence[str] = ()) -> Config:
    """`name` is a built-in config, a file, or None for the defaults. `overrides` are like `final.mix.air=2`."""
    try:
        base = Config if name is None else _read(name, Path())
        changes = migrated(OmegaConf.from_dotlist(list(overrides)), "--set")
        config = cast(Config, OmegaConf.to_object(OmegaConf.merge(base, changes)))
    except (OmegaConfBaseException, yaml.YAMLError, TypeError) as error:  # TypeError: a list in place of a mapping
        key = getattr(error, "full_key", None) or "bad value"
        raise P2uieError(f"{name or '--set'}: {key}: {reason(error)}") from error
    if problems := _problems(config):
        raise P2uieError(f"{name or '--set'}: {problems[0]}")
    for stage in map(config.stage, ALL_STAGES):  # a count of 0 and no entry must compare equal when a run is resumed
        stage.mix = {kind: count for kind, count in stage.mix.items() if count}
    return config
