# The last steps of the shipped weights, after `lite`: more pictures in air, so that fewer are taken for clear water.
format: 2
base: lite
seed: 1
final:
  start: runs/lite/model
  steps: 1000
  mix: {real: 11, dive: 2, shallow: 5, air: 5, dark: 1}
  learning_rate: 4.0e-4
  warmup: 30
