"""Between HLG, the HDR that phones record, and the SDR that the models know (ITU-R BT.2100, BT.2408 and BT.2087)."""

from __future__ import annotations

import cv2
import numpy as np

_A, _B, _C = 0.17883277, 0.28466892, 0.55991073
_REFERENCE_WHITE = 0.26496256  # scene light at 75% of the signal, which is SDR's white
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]])
_BT709_TO_BT2020 = np.linalg.inv(_BT2020_TO_BT709)


def to_sdr(signal: np.ndarray, bt2020: bool) -> tuple[np.ndarray, np.ndarray]:
    """BT.709 RGB from 0 to 1, and each pixel's headroom: the factor by which it was dimmed to fit, keeping its hue."""
    light = np.where(signal <= 0.5, signal * signal / 3, (np.exp((signal - _C) / _A) + _B) / 12)
    if bt2020:
        light = cv2.transform(light, _BT2020_TO_BT709)
    sdr = np.sqrt(np.maximum(light, 0) / _REFERENCE_WHITE)
    headroom = np.maximum(np.maximum(sdr[..., :1], sdr[..., 1:2]), np.maximum(sdr[..., 2:], 1))
    return sdr / headroom, headroom


def from_sdr(sdr: np.ndarray, headroom: np.ndarray, bt2020: bool) -> np.ndarray:
    light = np.square(sdr * headroom) * _REFERENCE_WHITE
    if bt2020:
        light = cv2.transform(light, _BT709_TO_BT2020)
    light = light.clip(0, 1)
    return np.where(light <= 1 / 12, np.sqrt(3 * light), _A * np.log(np.maximum(12 * light, 1) - _B) + _C)
