# Makes the `mini` weights that ship in the package: the paper's three stages, at a size that one CPU core can train.
format: 2
base: paper
pretrained: ""
vae: stabilityai/sd-vae-ft-mse
unet:
  block_out_channels: [48, 64, 64]
  down_block_types: [DownBlock2D, DownBlock2D, CrossAttnDownBlock2D]
  up_block_types: [CrossAttnUpBlock2D, UpBlock2D, UpBlock2D]
  layers_per_block: 1
  attention_head_dim: 2
  cross_attention_dim: 32
  time_embedding_dim: 32
  norm_num_groups: 4
  upcast_attention: true
identity_start: true
size: 128
working_size: 256
whole_photos: false
same_exposure: true
camera_error: 0.22
haze_thinnest: 0
water: {types: natural, background_distance: 1}
masks:
  features: facebook/dinov2-small
  segmenter: facebook/sam2.1-hiera-tiny
  size: 512
  with_lite: true
  bf16: true
  render: guided
  long_side: 448
  limit: 500
gradient_checkpointing: false
workers: 0
check_every: 500
distil: {steps: 10000, mix: {tinted: 6}, learning_rate: 2.0e-3}
color: {steps: 1500, accumulate: 1, mix: {bias: 12}, loss: pixel, learning_rate: 1.5e-3, warmup: 50}
haze: {steps: 300, accumulate: 1, mix: {haze: 12}, loss: pixel, learning_rate: 1.0e-3, warmup: 30}
final: {steps: 1000, accumulate: 1, mix: {cascade: 12}, learning_rate: 1.0e-3, warmup: 30}
