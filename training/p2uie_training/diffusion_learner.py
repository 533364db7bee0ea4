"""The path that tests/diffusion_models.py imports."""

from p2uie_training.paper.learner import seeded_checkpoint

__all__ = ["seeded_checkpoint"]
