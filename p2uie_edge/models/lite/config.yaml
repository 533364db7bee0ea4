network: lite
pretrained: timm/mobilenetv3_small_100.lamb_in1k
unet: {}
vae: ''
size: 128
seed: 1
precision: fp32
gradient_checkpointing: false
compile: true
workers: 1
check_every: 500
check_batches: 8
repeat:
  kodak: 10
  coco: 3
  imagenet: 2
  middlebury: 4
  GT: 3
  oceandark: 2
haze_crop: 0.64
haze_turn: 30.0
water:
  types: natural
  max_depth: 5.0
  background_distance: 5.0
  background_beyond: 100.0
look:
  cast_removal: 0.92
  local_cast: 0.25
  shading_cast: 0.5
  warmth: 0.4
  black_kept: 0.15
  white_pull: 0.62
  max_stretch: 2.2
  brightness: 0.4
  brightness_pull: 0.05
  detail: 0.133
  detail_radius: 0.12
  min_gain: 1.3
  clear_gain: 1.6
  max_gain: 3.5
  fine_gain: 1.42
  rich_gain: 0.33
  rich_texture: 0.03
  rich_colour: 0.07
  lamp_gain: 0.3
  water_gain: 0.85
  saturation_power: 0.35
masks:
  use: true
  features: facebook/dinov2-small
  segmenter: facebook/sam2.1-hiera-tiny
  points: 5
  size: 512
  limit: 2000
color:
  steps: 500
  mix:
    bias: 5
    dive: 10
    shallow: 4
    air: 4
    dark: 1
  accumulate: 1
  learning_rate: 0.002
  warmup: 100
  final_rate: 0.3
  start: base
  loss: pixel
  freeze_backbone: false
haze:
  steps: 0
  mix: {}
  accumulate: 1
  learning_rate: 3.0e-05
  warmup: 100
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
final:
  steps: 1000
  mix:
    real: 11
    dive: 2
    shallow: 5
    air: 5
    dark: 1
  accumulate: 1
  learning_rate: 0.0004
  warmup: 30
  final_rate: 0.01
  start: runs/lite/model
  loss: pixel
  freeze_backbone: false
