"""Steadies a video's Corrections in time."""
