"""The recipe of the shipped lite weights: its examples, targets and loss, and `adapt`."""
