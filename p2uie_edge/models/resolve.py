"""The one resolver of MODEL."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from p2uie_edge.errors import P2uieError
from p2uie_edge.models import LITE_WEIGHTS, SHIPPED
from p2uie_edge.models.bundle import MANIFEST, Bundle
from p2uie_edge.models.estimators import ESTIMATORS, Estimator


@dataclass(frozen=True)
class Model:
    name: str
    kind: str  # a key of ESTIMATORS
    folder: Path | None  # None for the published checkpoint
    bundle: Bundle | None
    has_weights: bool  # torch can load it: to run, export or train on

    @property
    def estimator(self) -> Estimator:
        return ESTIMATORS[self.kind]


def resolve(model: str | os.PathLike[str]) -> Model:
    name = os.fspath(model)
    if name == "paper":
        return Model(name, "diffusion", None, None, True)
    folder = SHIPPED.get(name) or Path(name).expanduser()
    if not folder.is_dir():
        raise P2uieError(f"{name}: no such model; give lite, mini, paper, or the folder of a bundle or checkpoint")
    bundle = Bundle.load(folder) if (folder / MANIFEST).exists() else None
    if (folder / LITE_WEIGHTS).exists():
        return Model(name, "lite", folder, bundle, True)
    if (folder / "unet").is_dir():
        return Model(name, "diffusion", folder, bundle, True)
    if bundle:
        return Model(name, bundle.kind, folder, bundle, False)
    hint = f"; did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
    raise P2uieError(f"{name}: not a model, since it has no {MANIFEST}, {LITE_WEIGHTS} or unet folder{hint}")
