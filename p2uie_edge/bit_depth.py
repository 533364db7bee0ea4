"""Machine-vision cameras put 10, 12 or 14 bits in a 16-bit sample, and do not say how many."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed

SENSOR_DEPTHS = (10, 12, 14, 16)


class BitDepth:
    """One camera's depth: `bits` if it is given, or else the least that has held every frame so far.

    Judging by all frames, not by the last, keeps a dark stretch of a dive from being brightened in steps.
    """

    def __init__(self, bits: int | None = None) -> None:
        if bits is not None and bits not in range(8, 17):
            raise P2uieError(f"bits is a whole number from 8 to 16, not {bits!r}")
        self._stated = None if bits is None else int(bits)
        self.reset()

    def reset(self) -> None:
        self._peak = 0
        self._bits_seen = 0  # every bit that has been set in some sample
        self._widened = True  # every sample is a byte written twice, which is how 8 bits become 16

    @property
    def bits(self) -> int:
        if self._stated:
            return self._stated
        least = next(depth for depth in SENSOR_DEPTHS if self._peak < 2**depth)
        unused_low_bits = (self._bits_seen & -self._bits_seen).bit_length() - 1
        # A sensor's noise toggles the lowest bits. If they are always zero, the data was shifted up already and is
        # only dark, unless it is an 8-bit picture shifted up to exactly this depth.
        shifted_up = unused_low_bits >= 2 and least - unused_low_bits != 8
        return 16 if self._widened or shifted_up else least

    @property
    def settled(self) -> bool:
        """No later frame can change `bits`."""
        return bool(self._stated) or self._peak >= 2 ** SENSOR_DEPTHS[-2]

    def observe(self, frame: Packed) -> None:
        if self.settled or frame.pixels.dtype != np.uint16:
            return
        if frame.mask is not None:
            samples = frame.pixels[frame.mask]
        else:  # some cameras write counters and times into the first or last row
            samples = frame.pixels[1:-1] if len(frame.pixels) > 2 else frame.pixels
        few = samples[:: 1 + len(samples) // 16] if frame.mask is None else samples[:: 1 + len(samples) // 10_000]
        self._peak = max(self._peak, int(samples.max()))
        self._bits_seen |= int(np.bitwise_or.reduce(few, axis=None))
        self._widened = self._widened and not (few % 257).any()

    def expand(self, frame: Packed) -> Packed:
        """`frame`, shifted up to fill 16 bits. Its own `bits`, if it has any, come first."""
        if frame.pixels.dtype != np.uint16:
            return frame
        if not frame.bits:
            self.observe(frame)
        bits = frame.bits or self.bits
        if bits == 16:
            return replace(frame, bits=16)
        pixels = np.minimum(frame.pixels, 2**bits - 1)
        pixels <<= 16 - bits
        if frame.mask is not None:
            pixels[~frame.mask] = frame.pixels[~frame.mask]
        return replace(frame, pixels=pixels, bits=16, disposable=True)
