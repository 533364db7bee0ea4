"""From an input, through the Enhancer, to an output: one pipeline for each kind of input."""
