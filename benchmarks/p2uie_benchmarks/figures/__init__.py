"""Every quality figure in the README and the model cards: `p2uie figures DATA/dev`."""
