"""Decides which region of a mask can be trained on, which the paper leaves to a person.

SAM's own mask, before anything is added to it, is checked against a second opinion: lite's map of open water, or
the frame's smoothness.
"""

from __future__ import annotations

from torch import Tensor

MIN_REGION = 0.03  # of the frame; a smaller region is not worth training on
# The agreement that open water and the rest each need. Higher keeps fewer photos, and lower admits wrong regions.
WITH_LITE = 0.86, 0.92
WITH_SMOOTHNESS = 0.65, 0.75  # even a true mask agrees less with it, as water has specks and sand is smooth


def triage(mask: Tensor, water_probability: Tensor, needed: tuple[float, float] = WITH_LITE) -> tuple[str, str]:
    """From SAM's mask of open water and a second opinion's probability of it: the use, and a remark."""
    share = float(mask.float().mean())
    background = float(water_probability[mask].mean()) if share >= MIN_REGION else 0.0
    foreground = 1 - float(water_probability[~mask].mean()) if 1 - share >= MIN_REGION else 0.0
    uses = {(True, True): "both", (True, False): "background", (False, True): "foreground", (False, False): "discard"}
    remark = f"{share:.0%} open water; agreement {background:.2f} there and {foreground:.2f} elsewhere"
    return uses[background >= needed[0], foreground >= needed[1]], remark
