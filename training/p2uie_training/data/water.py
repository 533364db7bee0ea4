"""The paper's water model. Pictures are (batch, 3, height, width) RGB in [0, 1]; lengths are metres."""

from __future__ import annotations

from enum import Enum

import torch
from torch import Tensor

from p2uie_training.data.tensors import uniform

# Light left after one metre (R, G, B) in Jerlov's types I, IA, IB, II, III, 1, 3, 5, 7 and 9.
JERLOV = torch.tensor([
    (0.805, 0.961, 0.982), (0.804, 0.955, 0.975), (0.830, 0.950, 0.968), (0.800, 0.925, 0.940),
    (0.750, 0.885, 0.890), (0.750, 0.885, 0.875), (0.710, 0.820, 0.800), (0.670, 0.730, 0.670),
    (0.620, 0.610, 0.500), (0.550, 0.460, 0.290),
])  # fmt: skip


class WaterTypes(Enum):
    paper = "paper"  # anything that equation 17 allows, red water included
    jerlov = "jerlov"
    natural = "natural"  # a continuous range from clear blue to turbid yellow-green


def draw_water(count: int, types: WaterTypes) -> Tensor:
    """Nrer, the share of each channel that survives a metre, as (count, 3, 1, 1)."""
    if types is WaterTypes.jerlov:
        return JERLOV[torch.randint(len(JERLOV), (count,))].view(count, 3, 1, 1)
    if types is WaterTypes.natural:
        green = uniform(count, 0.04, 0.2)
        red = green + uniform(count, 0.05, 0.35)
        blue = (green + uniform(count, -0.12, 0.17)).clamp_min(0.02)
        return torch.exp(-torch.cat([red, green, blue], 1))
    kept = torch.empty(0, 3)
    while len(kept) < count:
        draws = torch.rand(2 * count, 3)
        kept = torch.cat([kept, draws[(draws.sum(1) > 1.3) & (draws.amax(1) > 0.6)]])
    return kept[:count].view(count, 3, 1, 1)


def veiling_light(nrer: Tensor, depth: Tensor) -> Tensor:
    """B. The paper gives no rule; here it is the light that reaches `depth`, times 0.8 to 1.5."""
    return uniform(len(nrer), 0.8, 1.5) * nrer**depth


def underwater(clean: Tensor, nrer: Tensor, depth: Tensor, distance: Tensor, veil: Tensor) -> Tensor:
    """Equation 7: a scene `depth` below the surface, seen from `distance` away."""
    transmission = torch.exp(nrer.log() * distance)
    return (clean * nrer**depth * transmission + veil * (1 - transmission)).clamp(0, 1)


def colour_bias(
    clean: Tensor, nrer: Tensor, depth: Tensor, background: Tensor, veil: Tensor, background_distance: float
) -> Tensor:
    """Equation 8 with the foreground at distance 0: only the `background` mask gets backscatter."""
    return (clean * nrer**depth + veil * (1 - nrer ** (background * background_distance))).clamp(0, 1)
