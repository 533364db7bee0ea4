# The paper's whole chain in about two minutes: a small seeded UNet in Stable Diffusion's latent space.
format: 2
base: paper
pretrained: ""
vae: stabilityai/sd-vae-ft-mse
unet:
  block_out_channels: [32, 64]
  down_block_types: [CrossAttnDownBlock2D, DownBlock2D]
  up_block_types: [UpBlock2D, CrossAttnUpBlock2D]
  layers_per_block: 1
  attention_head_dim: [2, 2]
  cross_attention_dim: 32
  norm_num_groups: 8
  upcast_attention: true
size: 32
whole_photos: false
precision: fp32
gradient_checkpointing: false
workers: 0
check_every: 150
check_batches: 2
masks: {features: facebook/dinov2-small, segmenter: facebook/sam2.1-hiera-tiny, size: 512, with_lite: true, limit: 16}
color: {steps: 150, accumulate: 1, mix: {bias: 4}, learning_rate: 3.0e-3, warmup: 5}
haze: {steps: 50, accumulate: 1, mix: {haze: 4}, learning_rate: 3.0e-3, warmup: 5}
final: {steps: 50, accumulate: 1, mix: {cascade: 2}, learning_rate: 1.5e-3, warmup: 5}
