network: lite
pretrained: timm/mobilenetv3_small_100.lamb_in1k
size: 128
seed: 0
precision: 'no'
workers: 0
check_every: 500
repeat:
  kodak: 15
  middlebury: 5
  GT: 3
  oceandark: 2
water:
  types: natural
  max_depth: 5.0
  background_distance: 5.0
  background_beyond: 0.7
look:
  cast_removal: 0.85
  local_cast: 0.45
  brightness: 0.44
  brightness_pull: 0.2
  black_kept: 0.25
  white_pull: 0.75
  max_stretch: 3.0
  level_follow: 1.0
  detail: 0.13
  detail_radius: 0.1
  detail_power: 1.0
  min_gain: 1.1
  max_gain: 5.5
  clear_gain: 1.6
  fine_gain: 1.28
  water_gain: 0.75
  saturation_power: 0.6
color:
  steps: 0
  mix: {}
  learning_rate: 3.0e-05
  warmup: 100
  start: base
final:
  steps: 4000
  mix:
    real: 13
    dive: 7
    air: 3
    dark: 1
  learning_rate: 0.0015
  warmup: 100
  start: base
