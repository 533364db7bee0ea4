"""The lite network: a 128x128 RGB thumbnail in [0, 1] in, a Correction's matrix and 32x32 grid out."""

from __future__ import annotations

import math
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.models import LITE_WEIGHTS
from p2uie_edge.networks.apply import luma, mix
from p2uie_edge.networks.mobilenet import MobileNet

SIZE = 128
CELL = 4
FEATURES = 10  # of each cell's colour, which bypass the backbone
CONTROLS = 1, 3, 1, 1, 1, 1, 3, 1, 1, 1  # what the network decides for each cell, as named in `analyse`
MID_GREY = 0.45


def _conv(inputs: int, outputs: int, kernel: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU(inplace=True))


def _double(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


def _pool(x: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(x, 1)


def padded(stored: Tensor, like: Tensor) -> Tensor:
    """With zeros at the end of each axis, up to the shape of `like`."""
    missing = [new - old for old, new in zip(stored.shape, like.shape, strict=True)]
    return functional.pad(stored, [count for after in reversed(missing) for count in (0, after)])


def _add_light(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """The first checkpoints have no inputs or outputs for the light. With zeros there, they give what they gave."""
    if len(state.get(f"{prefix}head.bias", ())) == sum(CONTROLS[:-3]):
        state |= {name: padded(state[name], p) for name, p in network.named_parameters(prefix[:-1]) if name in state}


class Lite(nn.Module):
    smoothing: Tensor
    parabola: Tensor
    height: Tensor
    identity: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet()
        self.deep = _conv(96, 64)
        self.colours = nn.Sequential(_conv(FEATURES, 32), _conv(32, 32))
        self.scene = nn.Sequential(_conv(64 + 32 + 9, 96), _conv(96, 64))
        self.to_matrix, self.to_coarse, self.to_cells = (nn.Conv2d(64, n, 1) for n in (9, 48, sum(CONTROLS)))
        self.from_deep, self.lateral = nn.Conv2d(64, 48, 1), nn.Conv2d(48 + FEATURES, 48, 1)
        self.coarse = _conv(48, 32, 3)
        self.middle = nn.Sequential(_conv(32 + 24 + FEATURES, 32), _conv(32, 24, 3))
        self.fine = nn.Sequential(_conv(24 + 16 + FEATURES, 16), _conv(16, 16, 3))
        self.head = nn.Conv2d(16, sum(CONTROLS), 1)
        self.to_water = nn.Conv2d(16, 1, 1)
        for layer in self.to_matrix, self.to_cells, self.head:  # start as the identity
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        at = torch.arange(SIZE // CELL)
        smoothing = torch.softmax(-0.5 * ((at[:, None] - at) / 3) ** 2, dim=1)
        self.register_buffer("smoothing", smoothing, persistent=False)
        across = torch.linspace(-1, 1, SIZE // CELL)
        powers = torch.vander(across, 3)
        self.register_buffer("parabola", powers @ powers.pinverse(), persistent=False)  # least squares, as one product
        self.register_buffer("height", across.view(-1, 1), persistent=False)
        self.register_buffer("identity", torch.eye(3), persistent=False)
        self.register_load_state_dict_pre_hook(_add_light)

    @classmethod
    def load(cls, folder: Path) -> Lite:
        network = cls()
        try:
            network.load_state_dict(load_file(folder / LITE_WEIGHTS))
        except (SafetensorError, RuntimeError) as error:
            raise P2uieError(f"{folder / LITE_WEIGHTS}: not lite weights ({reason(error)})") from error
        return network.eval()

    def save(self, folder: Path, recipe: str = "") -> None:
        # Half precision for the filters halves the file; the small tensors have too wide a range for it.
        state = {name: (t.half() if t.ndim > 1 else t).contiguous() for name, t in self.state_dict().items()}
        save_file(state, folder / LITE_WEIGHTS, {"recipe": recipe})

    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        matrix, grid, _ = self.analyse(thumbnail)
        return matrix, grid

    def _nearby(self, values: Tensor, weight: Tensor) -> Tensor:
        """The weighted mean around each cell."""
        sums = self.smoothing @ torch.cat([values * weight, weight], 1) @ self.smoothing.T
        return sums[:, :3] / sums[:, 3:]

    def analyse(self, thumbnail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The matrix, the grid, and each cell's logit of being open water, which only training uses."""
        cells = functional.avg_pool2d(thumbnail, CELL)
        # Black borders and unlit water are left out of the statistics.
        lit = (cells.amax(1, keepdim=True) * 25 - 0.3).clamp(0.01, 1.0)
        share = lit / _pool(lit)
        mean = _pool(cells * share)
        centred = thumbnail - mean
        power = functional.avg_pool2d(centred * centred, CELL)
        spread = (_pool(power * share) + 1e-5).sqrt()
        variance = (power - (cells - mean) ** 2).clamp_min(0)
        texture = (luma(variance) + 1e-5).log() / 4 + 1.7
        # A lamp's beam is close to a parabola in the logarithm of the level, and `rest` is what that leaves.
        levels = (cells + 0.02).log()
        beam, typical = self.parabola @ levels @ self.parabola, _pool(levels * share)
        rest = levels - beam
        light4 = [luma(beam - typical) * 2, luma(rest) * 2, self.height.expand_as(lit)]
        contrast = (cells - self._nearby(cells, lit)) / (spread + 0.03)
        colour4 = torch.cat([cells * 4 - 1.6, contrast, texture, *light4], 1)
        colour4 = colour4.contiguous(memory_format=torch.channels_last)  # like the features that it joins
        summary = torch.cat([mean * 4 - 1.6, spread.log() + 2.3, (mean + 0.02).log() + 1], 1)

        # The pretrained backbone gets the picture at normal contrast; the colour features bypass it.
        shapes = centred / (spread + 0.04)
        at4, at8, _, at16, at32 = self.backbone(shapes)
        colour8 = functional.avg_pool2d(colour4, 2)
        colour16 = functional.avg_pool2d(colour8, 2)
        deep = self.deep(at32)
        scene = self.scene(torch.cat([_pool(deep), _pool(self.colours(colour8)), summary], 1))
        x = self.lateral(torch.cat([at16, colour16], 1)) + _double(self.from_deep(deep)) + self.to_coarse(scene)
        x = self.middle(torch.cat([_double(self.coarse(x.relu())), at8, colour8], 1))
        x = self.fine(torch.cat([_double(x), at4, colour4], 1))

        matrix = self.identity + 0.5 * self.to_matrix(scene).view(-1, 3, 3)
        controls = (self.head(x) + self.to_cells(scene)).split(CONTROLS, dim=1)
        gain, tint, near, edge, neutral, dim, shift, is_bed, even, expose = controls

        # First the light is evened. It is measured on the sea bed alone, so that a white fish gets no halo.
        light = beam + self._nearby(rest, is_bed.sigmoid() + 0.01)
        lift = even * (typical - light) + expose * (math.log(MID_GREY) - luma(typical))
        lift = (3 * torch.tanh(lift / 3)).exp()
        cells = cells * lift
        mean, wide = _pool(cells * share), self._nearby(cells, lit)

        # Then the contrast is raised around a pivot colour, so that a change of gain needs no change of offset.
        gain = lift * (2.5 * torch.tanh(0.3 * gain + 0.1 * tint)).exp()
        pivot = mean + (0.5 + near) * (wide - mean) + 0.5 * edge * (cells - wide)
        moved = pivot + neutral * (luma(pivot) - pivot) + 0.3 * dim * pivot + 0.1 * shift
        return matrix, torch.cat([gain, moved - gain * mix(pivot / lift, matrix)], 1), self.to_water(x)
