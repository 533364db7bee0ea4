"""Masks of open water for stage III: prompts, segmentation, triage, and the files that hold them."""
