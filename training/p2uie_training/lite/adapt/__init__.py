"""Tuning the shipped lite to one user's water."""
