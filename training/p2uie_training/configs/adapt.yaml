# What `p2uie adapt` runs.
base: lite
compile: false
look: {fine_gain: 1.6}  # tuned to the plain targets, a model shows fewer corners than the shipped one
masks: {limit: 400}
check_every: 250
final:
  start: lite
  steps: 1500
  mix: {real: 18, keep: 5, dark: 1, dive: 0, shallow: 0, air: 0}
  learning_rate: 4.0e-4
  warmup: 50
  freeze_backbone: true
