"""A run: stages in order, in one folder. The same command carries on from wherever it stopped."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from p2uie_edge.atomic import atomic, exclusive
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.sampling import footage_in
from p2uie_edge.models.resolve import resolve
from p2uie_training.config import ALL_STAGES, DISTIL, STAGES, Config, Stage, load_config
from p2uie_training.data.layout import check_folders, underwater_folder
from p2uie_training.examples import KINDS, Data
from p2uie_training.loop import PROGRESS, Trainer, make_accelerator
from p2uie_training.paper.masks.models import locate_models


def _training_settings(config: Config, name: str) -> Config:
    """`config` without the settings that cannot change this stage's weights."""
    if name == DISTIL:
        kept = "network", "vae", "autoencoder", "seed", "precision", "repeat", DISTIL
        return Config(**{key: getattr(config, key) for key in kept})
    others: dict[str, Any] = {other: Stage() for other in STAGES if other != name}
    masks = replace(Config().masks, use=config.masks.use)
    speed_only: dict[str, Any] = {"workers": 0, "compile": False, "gradient_checkpointing": False}
    return replace(config, check_every=1, check_batches=1, masks=masks, **speed_only, **others)


def _stored_config(model: Path) -> Config:
    return load_config(str((model / "config.yaml").resolve()))


def _finished(config: Config, name: str, run: Path) -> bool:
    model = run / name / "model"
    if not (model / PROGRESS).exists():
        return False
    if _training_settings(_stored_config(model), name) != _training_settings(config, name):
        raise P2uieError(f"{run / name}: it was trained with another config; use a new folder, or that config")
    return json.loads((model / PROGRESS).read_bytes())["step"] == config.stage(name).steps


def _finished_model(config: Config, name: str, run: Path) -> Path:
    if not _finished(config, name, run):
        raise P2uieError(f"{run}: the {name} stage is needed first; run `p2uie train {name}`, or `p2uie train all`")
    return run / name / "model"


def _start(config: Config, name: str, run: Path) -> Path | None:
    if name == DISTIL:
        return None
    if config.distil.steps:
        _finished_model(config, DISTIL, run)
    start = config.stage(name).start
    if start == "previous":
        earlier = [other for other in STAGES[: STAGES.index(name)] if config.stage(other).steps]
        return _finished_model(config, earlier[-1], run) if earlier else None
    if start == "base":
        return None
    model = resolve(start)
    if model.kind != config.network or not model.has_weights or not model.folder:
        raise P2uieError(f"{start}: {name}.start must be the folder of a {config.network} checkpoint")
    return model.folder


def _check_run_folder(config: Config, run: Path) -> None:
    """Refuses a folder in which a run would write over what no run made."""
    for stage in (run / name for name in ALL_STAGES):
        if any(stage.glob("*")) and not (stage / "curves").is_dir() and not (stage / "model" / PROGRESS).exists():
            raise P2uieError(f"{stage}: it was not made by a run, so nothing is written there")
    for model in filter(Path.exists, (run / name / "model" for name in ("", *ALL_STAGES))):
        if not (model / PROGRESS).exists():
            raise P2uieError(f"{model}: it was not made by a run, so it is never replaced")
        if _stored_config(model).network != config.network:
            raise P2uieError(f"{model}: it was trained with another config; use a new folder, or that config")


def _check_data(config: Config, name: str, data: Data, masks_pending: bool) -> None:
    """Finds the faults in a stage's data now, not after hours of training."""
    mix = dict(config.stage(name).mix)
    reads_footage = masks_pending and mix.pop("cascade", 0)
    if reads_footage or any(KINDS[kind].photos in ("clean", "underwater") for kind in mix):
        check_folders(data.folder, data.masks)
    if reads_footage:
        footage_in([underwater_folder(data.folder)])
    data.items(config, mix)


def train(config: Config, which: str, folder: Path, run: Path, masks: Path | None = None) -> Path:
    """Trains one stage or "all", and returns RUN/model or, while there is only an autoencoder, its folder."""
    names = [name for name in ALL_STAGES if which in (name, "all") and config.stage(name).steps]
    if not names:
        raise P2uieError(f"the config has no steps for {which!r}; the stages are {', '.join(ALL_STAGES)} and all")
    if not folder.is_dir():
        raise P2uieError(f"{folder}: no such folder")
    if run.resolve().is_relative_to(folder.resolve()):
        raise P2uieError(f"{run}: it is inside the data folder, whose pictures would all be trained on")
    _check_run_folder(config, run)
    data, names = Data(folder, masks or run / "masks"), [name for name in names if not _finished(config, name, run)]
    # Masks are made only before a stage begins: new ones would change a resumed stage's batches.
    masks_pending = {name: not masks and not (run / name).exists() for name in names}
    for name in names:
        _check_data(config, name, data, masks_pending[name])
    if any(masks_pending[name] and "cascade" in config.stage(name).mix for name in names):
        locate_models(config.masks)  # one may be gated, which should not be found out after two stages
    if names and config.compile and not shutil.which(os.environ.get("CXX", "c++")):
        raise P2uieError("`compile: true` needs a C++ compiler; install one, or --set compile=false")

    accelerator = make_accelerator(config)
    with exclusive(run / "model") if accelerator.is_main_process else nullcontext():
        for name in names:
            if _finished(config, name, run):  # by another run, while the data was being checked
                continue
            if masks_pending[name] and "cascade" in config.stage(name).mix:
                color, haze = (str(_finished_model(config, stage, run)) for stage in ("color", "haze"))
                if accelerator.is_main_process:
                    from p2uie_training.paper.masks.make import make_masks

                    make_masks([underwater_folder(folder)], run / "masks", config.masks, color, haze)
                accelerator.wait_for_everyone()
            Trainer(config, name, data, run / name, _start(config, name, run), accelerator).run()
            accelerator.wait_for_everyone()
            accelerator.free_memory()
        last = [name for name in ALL_STAGES if (run / name / "model").exists()][-1]
        if accelerator.is_main_process and last != DISTIL:
            with atomic(run / "model") as partial:
                shutil.copytree(run / last / "model", partial, symlinks=True)
    accelerator.end_training()
    return run / DISTIL / "model" if last == DISTIL else run / "model"
