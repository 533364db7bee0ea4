"""Decides which region of a mask can be trained on, which the paper leaves to a person.

The second opinion is lite's own map of open water. The two come from different models and different
evidence, so where they agree they are rarely both wrong.
"""

from __future__ import annotations

from torch import Tensor

SMALLEST = 0.03  # of the frame; a smaller region is not worth training on
BACKGROUND_AGREEMENT, FOREGROUND_AGREEMENT = 0.9, 0.92  # more keeps fewer photos, and less lets in wrong regions


def triage(mask: Tensor, belief: Tensor) -> tuple[str, str]:
    """From a mask of open water and the second opinion's probability: the use, and a remark for a reviewer."""
    share = float(mask.float().mean())
    behind = float(belief[mask].mean()) if share >= SMALLEST else 0.0
    before = 1 - float(belief[~mask].mean()) if 1 - share >= SMALLEST else 0.0
    uses = {(True, True): "both", (True, False): "background", (False, True): "foreground", (False, False): "discard"}
    remark = f"{share:.0%} open water; agreement {behind:.2f} there and {before:.2f} elsewhere"
    return uses[behind >= BACKGROUND_AGREEMENT, before >= FOREGROUND_AGREEMENT], remark
