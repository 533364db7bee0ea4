format: 2
network: lite
pretrained: timm/mobilenetv3_small_100.lamb_in1k
unet: {}
identity_start: false
vae: ''
autoencoder:
  width: 32
  encoder_blocks:
  - 0
  - 0
  - 2
  - 1
  decoder_blocks:
  - 1
  - 2
  - 0
  - 0
  size: 96
  latents: 1000
size: 128
seed: 0
precision: fp32
gradient_checkpointing: false
compile: true
workers: 1
check_every: 500
check_batches: 8
repeat:
  kodak: 10
  gb82: 6
  flickr: 2
  middlebury: 4
  GT: 3
  oceandark: 2
whole_photos: false
haze_crop: 0.64
haze_turn: 30.0
water:
  types: natural
  max_depth: 5.0
  background_distance: 5.0
  background_beyond: 100.0
look:
  brightness: 0.47
  brightness_pull: 0.1
  dimmest: 0.39
  beam_end: 0.5
  unlit: 0.03
  lit: 0.065
  cast_removal: 0.92
  local_cast: 0.25
  shading_cast: 0.5
  warmth: 0.5
  blue_kept: 0.15
  saturation_power: 0.5
  black_kept: 0.15
  white_pull: 0.62
  max_stretch: 2.5
  detail: 0.133
  detail_radius: 0.12
  min_gain: 1.45
  clear_gain: 1.7
  max_gain: 3.5
  fine_gain: 1.45
  rich_gain: 0.33
  rich_texture: 0.03
  rich_colour: 0.08
  water_gain: 0.88
masks:
  use: true
  features: facebook/dinov2-small
  segmenter: facebook/sam2.1-hiera-tiny
  with_lite: true
  render: direct
  long_side: 768
  points: 5
  size: 512
  limit: 2000
distil:
  steps: 0
  mix: {}
  accumulate: 1
  learning_rate: 3.0e-05
  warmup: 100
  weight_decay: 0.01
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
color:
  steps: 300
  mix:
    bias: 6
    dive: 11
    shallow: 6
    air: 4
    dark: 1
  accumulate: 1
  learning_rate: 0.002
  warmup: 100
  weight_decay: 0.01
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
  weight_decay: 0.01
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
final:
  steps: 11000
  mix:
    real: 9
    lamps: 7
    dive: 1
    shallow: 6
    air: 4
    dark: 1
  accumulate: 1
  learning_rate: 0.002
  warmup: 100
  weight_decay: 0.01
  final_rate: 0.01
  start: previous
  loss: pixel
  freeze_backbone: false
