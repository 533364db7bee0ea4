# With lite-finish, makes the weights that ship in the package. docs/model-card.md has the commands.
format: 2
network: lite
pretrained: timm/mobilenetv3_small_100.lamb_in1k
compile: true
repeat: {kodak: 10, coco: 3, imagenet: 2, middlebury: 4, GT: 3, oceandark: 2}
water: {types: natural}
masks: {features: facebook/dinov2-small, segmenter: facebook/sam2.1-hiera-tiny}
color:
  steps: 500
  mix: {bias: 5, dive: 10, shallow: 4, air: 4, dark: 1}
  learning_rate: 2.0e-3
  final_rate: 0.3
final:
  start: previous
  steps: 18000
  mix: {real: 12, dive: 3, shallow: 5, air: 3, dark: 1}
  learning_rate: 2.0e-3
