format: 2
network: diffusion
pretrained: ''
unet:
  block_out_channels:
  - 48
  - 64
  - 64
  down_block_types:
  - DownBlock2D
  - DownBlock2D
  - CrossAttnDownBlock2D
  up_block_types:
  - CrossAttnUpBlock2D
  - UpBlock2D
  - UpBlock2D
  layers_per_block: 1
  attention_head_dim: 2
  cross_attention_dim: 32
  time_embedding_dim: 32
  norm_num_groups: 4
  upcast_attention: true
identity_start: true
vae: stabilityai/sd-vae-ft-mse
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
working_size: 256
seed: 0
precision: bf16
gradient_checkpointing: false
compile: false
workers: 0
check_every: 500
check_batches: 8
repeat: {}
whole_photos: false
haze_crop: 0.64
haze_turn: 30.0
haze_thinnest: 0.0
same_exposure: true
camera_error: 0.22
water:
  types: natural
  max_depth: 5.0
  background_distance: 1.0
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
  with_lite: true
  render: guided
  long_side: 448
  points: 5
  size: 512
  bf16: true
  limit: 500
distil:
  steps: 10000
  mix:
    tinted: 6
  accumulate: 1
  learning_rate: 0.002
  warmup: 100
  weight_decay: 0.01
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
color:
  steps: 1500
  mix:
    bias: 12
  accumulate: 1
  learning_rate: 0.0015
  warmup: 50
  weight_decay: 0.0
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
haze:
  steps: 300
  mix:
    haze: 12
  accumulate: 1
  learning_rate: 0.001
  warmup: 30
  weight_decay: 0.0
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
final:
  steps: 1000
  mix:
    cascade: 12
  accumulate: 1
  learning_rate: 0.001
  warmup: 30
  weight_decay: 0.0
  final_rate: 0.01
  start: base
  loss: pixel
  freeze_backbone: false
