"""Training: water synthesis, data sets, targets and the loop."""
