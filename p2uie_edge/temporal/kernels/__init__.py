"""The per-pixel loops of motion, history and the tracking picture. Each holds no GIL.

A `wide` argument is a coarse map that has been enlarged across only (`images.widen`). An index is unsigned where the
compiler could not otherwise tell that it is never negative, which would keep its loop from being vectorised.
"""

from p2uie_edge.temporal.kernels.frames import reduce, show, show_enlarged
from p2uie_edge.temporal.kernels.history import blend, dark_changes, surprise, weigh
from p2uie_edge.temporal.kernels.images import convolve, enlarge, halve, median_of_medians, roughness
from p2uie_edge.temporal.kernels.motion import correlation, lucas_kanade_sums, normal_equations, relax, warp

__all__ = [
    "blend",
    "convolve",
    "correlation",
    "dark_changes",
    "enlarge",
    "halve",
    "lucas_kanade_sums",
    "median_of_medians",
    "normal_equations",
    "reduce",
    "relax",
    "roughness",
    "show",
    "show_enlarged",
    "surprise",
    "warp",
    "weigh",
]
