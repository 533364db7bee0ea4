"""The first stages of MobileNetV3-Small (Howard et al. 2019), named so that timm's weights load."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional


class _SqueezeExcite(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(width, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.adaptive_avg_pool2d(x, 1)
        return x * functional.hardsigmoid(self.conv_expand(self.conv_reduce(pooled).relu()))


def _depthwise(width: int, kernel: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, kernel, stride, kernel // 2, groups=width, bias=False)


def _conv_bn(conv: nn.Conv2d, norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
    if norm.training:
        return norm(conv(x))
    # Fixed statistics fold into the filter, which saves a pass over the features.
    scale = norm.weight * (norm.get_buffer("running_var") + norm.eps).rsqrt()
    weight, bias = conv.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.get_buffer("running_mean") * scale
    return functional.conv2d(x, weight, bias, conv.stride, conv.padding, groups=conv.groups)


class _Separable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _depthwise(16, 3, 2), nn.BatchNorm2d(16)
        self.se = _SqueezeExcite(16, 8)
        self.conv_pw, self.bn2 = nn.Conv2d(16, 16, 1, bias=False), nn.BatchNorm2d(16)

    def forward(self, x: Tensor) -> Tensor:
        return _conv_bn(self.conv_pw, self.bn2, self.se(_conv_bn(self.conv_dw, self.bn1, x).relu_()))


class _Inverted(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int = 1, squeezed: int = 0) -> None:
        super().__init__()
        self.conv_pw, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv_dw, self.bn2 = _depthwise(width, 5 if squeezed else 3, stride), nn.BatchNorm2d(width)
        self.se = _SqueezeExcite(width, squeezed) if squeezed else nn.Identity()
        self.conv_pwl, self.bn3 = nn.Conv2d(width, outputs, 1, bias=False), nn.BatchNorm2d(outputs)
        self.act = nn.Hardswish() if squeezed else nn.ReLU(inplace=True)
        self.residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self.act(_conv_bn(self.conv_dw, self.bn2, self.act(_conv_bn(self.conv_pw, self.bn1, x))))
        y = _conv_bn(self.conv_pwl, self.bn3, self.se(y))
        return x + y if self.residual else y


class MobileNet(nn.Module):
    """Returns features at strides 4, 8, 16, 16 and 32, with 16, 24, 40, 48 and 96 channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = nn.Conv2d(3, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16)
        stages: list[list[nn.Module]] = [
            [_Separable()],
            [_Inverted(16, 72, 24, 2), _Inverted(24, 88, 24)],
            [_Inverted(24, 96, 40, 2, 24), _Inverted(40, 240, 40, 1, 64), _Inverted(40, 240, 40, 1, 64)],
            [_Inverted(40, 120, 48, 1, 32), _Inverted(48, 144, 48, 1, 40)],
            [_Inverted(48, 288, 96, 2, 72)],
        ]
        self.blocks = nn.ModuleList(nn.Sequential(*stage) for stage in stages)

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [functional.hardswish(_conv_bn(self.conv_stem, self.bn1, x), inplace=True)]
        for stage in self.blocks:
            features.append(stage(features[-1]))
        return features[1:]
