"""Everything that resuming needs, in one safetensors file, so that one rename replaces it all."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim import Optimizer

from p2uie_edge.atomic import atomic
from p2uie_edge.networks.lite import padded


def save_state(path: Path, step: int, learner: nn.Module, optimiser: Optimizer, scaler: Any) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in learner.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
    notes = {"step": str(step), "scaler": json.dumps(scaler.state_dict() if scaler else None)}
    with atomic(path) as partial:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial, notes)


def load_state(path: Path, learner: nn.Module, optimiser: Optimizer, scaler: Any) -> int:
    """Returns how many steps are done."""
    tensors = load_file(path)
    weights = {name.removeprefix("model/"): tensor for name, tensor in tensors.items() if name.startswith("model/")}
    learner.load_state_dict(weights)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    moments: dict[int, dict[str, Any]] = {}
    for name, tensor in tensors.items():
        if name.startswith("optimiser/"):
            _, index, kind = name.split("/")
            # The fused optimiser pairs elements by address, so a moment needs its parameter's layout.
            like = parameters[int(index)].detach()
            moments.setdefault(int(index), {})[kind] = (
                like.clone().copy_(padded(tensor, like)) if tensor.ndim else tensor
            )
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    with safe_open(path, "pt") as file:
        notes = file.metadata()
    if scaler:
        scaler.load_state_dict(json.loads(notes["scaler"]))
    return int(notes["step"])
