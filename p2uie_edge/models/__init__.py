"""What a MODEL argument can be: a bundle, a checkpoint, or the lite weights that ship here."""

from pathlib import Path

LITE = Path(__file__).parent / "lite"
LITE_WEIGHTS = "lite.safetensors"
