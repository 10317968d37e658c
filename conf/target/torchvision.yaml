defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.Torchvision
name: resnet18  # or with its weights, as in resnet50.IMAGENET1K_V1
pretrained: false  # start the training from torchvision's weights
recipe: adamw
