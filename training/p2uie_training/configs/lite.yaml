# Makes the weights that ship in the package. docs/model-card.md has the command.
format: 2
network: lite
pretrained: timm/mobilenetv3_small_100.lamb_in1k
compile: true
repeat: {kodak: 10, gb82: 6, flickr: 2, middlebury: 4, GT: 3, oceandark: 2}
water: {types: natural}
masks: {features: facebook/dinov2-small, segmenter: facebook/sam2.1-hiera-tiny}
color:
  steps: 300
  mix: {bias: 6, dive: 11, shallow: 6, air: 4, dark: 1}
  learning_rate: 2.0e-3
  final_rate: 0.3
final:
  start: previous
  steps: 11000
  mix: {real: 9, lamps: 7, dive: 1, shallow: 6, air: 4, dark: 1}
  learning_rate: 2.0e-3
