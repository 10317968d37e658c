defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.Timm
name: resnet18.a1_in1k
pretrained: false  # start the training from timm's weights
recipe: adamw
