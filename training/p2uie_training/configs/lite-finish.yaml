# The last steps of the shipped weights, after `lite`: gentler on the most turbid water, and less so on the rest.
base: lite
seed: 1
look:
  white_pull: 0.62
  detail: 0.122
  min_gain: 1.3
  clear_gain: 1.8
  max_gain: 3.1
  fine_gain: 1.42
  rich_gain: 0.33
  rich_texture: 0.03
color: {steps: 0}
final: {start: runs/lite/model, steps: 1200, learning_rate: 4.0e-4, warmup: 30}
