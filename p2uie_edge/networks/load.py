"""A model's networks in torch, ready to run or export."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from p2uie_edge.errors import P2uieError
from p2uie_edge.models.resolve import Model
from p2uie_edge.networks import lite

SIDES = range(32, 2048 + 1)  # of a working size


def as_arrays(result: Tensor | tuple[Tensor, ...]) -> list[np.ndarray]:
    """What a network returned, as float32 on the host."""
    return [tensor.float().cpu().numpy() for tensor in (result if isinstance(result, tuple) else [result])]


@dataclass
class Networks:
    parts: dict[str, nn.Module]  # in the order that they run
    side: int  # of the square that the model was trained on
    multiple: int | None = None  # None where that square is the only size
    upcast_attention: bool = False
    prepare_export: Callable[[nn.Module], None] = lambda part: None  # changes a part in place

    def size_for(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        """The frame's shape at the trained area."""
        if not self.multiple:
            return self.side, self.side
        stretch = min(max(frame_size[0] / frame_size[1], 1 / 4), 4) ** 0.5
        width, height = (round(self.side * scale / self.multiple) * self.multiple for scale in (stretch, 1 / stretch))
        return width, height

    def checked_size(self, size: tuple[int, int]) -> tuple[int, int]:
        if not self.multiple and tuple(size) != (self.side, self.side):
            raise P2uieError(f"lite always works at {self.side}x{self.side}")
        if self.multiple and any(side not in SIDES or side % self.multiple for side in size):
            rule = f"a multiple of {self.multiple} from {SIDES[0]} to {SIDES[-1]}"
            raise P2uieError(f"each side of the working size is {rule}, not {size[0]}x{size[1]}")
        return size


def load_networks(model: Model, vae: str | None = None) -> Networks:
    if not model.has_weights:
        raise P2uieError(f"{model.name}: this is a bundle; use the checkpoint that it was exported from")
    if model.kind == "lite" and model.folder:
        if vae:
            raise P2uieError("lite has no VAE to swap")
        return Networks({"lite": lite.Lite.load(model.folder)}, lite.SIZE)
    from p2uie_edge.networks.diffusion import load_checkpoint
    from p2uie_edge.networks.fold import fold, unfuse_attention

    checkpoint = load_checkpoint(model.folder, vae)
    upcast = bool(checkpoint.unet.config.upcast_attention)
    return Networks(fold(checkpoint), checkpoint.size, checkpoint.multiple, upcast, unfuse_attention)
