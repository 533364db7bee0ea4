# What `p2uie adapt` runs.
format: 2
base: lite
compile: false
look: {fine_gain: 1.6}  # tuned to the plain targets, a model shows fewer corners than the shipped one
masks: {limit: 400}
check_every: 250
final:
  start: lite
  steps: 1500
  mix: {real: 18, dark: 1, keep: 5}
  learning_rate: 4.0e-4
  warmup: 50
  freeze_backbone: true
