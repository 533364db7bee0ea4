"""What a MODEL can be (a bundle, a checkpoint, or the lite weights that ship here), and running one on frames."""

from pathlib import Path

LITE = Path(__file__).parent / "lite"
LITE_WEIGHTS = "lite.safetensors"
