"""Where the two pretrained models behind the masks are."""

from __future__ import annotations

from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from p2uie_edge.errors import P2uieError
from p2uie_edge.networks.hub import locate
from p2uie_training.config import Masks

OPEN_FEATURES, OPEN_SEGMENTER = "facebook/dinov2-small", "facebook/sam2.1-hiera-tiny"
_FILES = ["config.json", "model.safetensors"]


def _locate(name: str, default: str) -> Path:
    if not name and not all(isinstance(try_to_load_from_cache(default, file), str) for file in _FILES):
        raise P2uieError(
            f"masks need {default}, and only a model that is named is downloaded. "
            "Name `masks.features` and `masks.segmenter` in the config, as `--config lite` does"
        )
    return locate(name or default, _FILES)


def locate_models(settings: Masks) -> tuple[Path, Path]:
    """The folders of the DINO model and of SAM 2."""
    try:
        features = _locate(settings.features, OPEN_FEATURES)
    except P2uieError as error:
        if not settings.features.startswith("facebook/dinov3"):
            raise
        raise P2uieError(
            f"DINOv3 is gated: ask for access on its Hugging Face page and run `hf auth login`, or use the open "
            f"DINOv2 with --set masks.features={OPEN_FEATURES}. The cause: {error}"
        ) from error
    return features, _locate(settings.segmenter, OPEN_SEGMENTER)
