"""What a MODEL can be (a bundle, a checkpoint, or the weights that ship here), and running one on frames."""

from pathlib import Path

LITE = Path(__file__).parent / "lite"
MINI = Path(__file__).parent / "mini"
SHIPPED = {"lite": LITE, "mini": MINI}  # each is both a bundle and a checkpoint
NAMES = (*SHIPPED, "paper")  # any other MODEL is a folder
LITE_WEIGHTS = "lite.safetensors"
