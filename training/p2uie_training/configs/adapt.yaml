# What `p2uie adapt` runs.
base: lite
compile: false
masks: {limit: 400}
check_every: 250
final:
  start: lite
  steps: 1500
  mix: {real: 18, keep: 5, dark: 1, dive: 0, shallow: 0, air: 0}
  learning_rate: 4.0e-4
  warmup: 50
  freeze_backbone: true
