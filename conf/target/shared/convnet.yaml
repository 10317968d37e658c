# null: as the recipe has it
epochs: null
batch_size: null
learning_rate: null
weight_decay: null
label_smoothing: null
augment: true

# null: the network's own, or else the dataset's size and ImageNet's preprocessing
image_size: null
crop: null
mean: null
std: null

weights: null  # a file, timm or torchvision: the target is then not trained, and needs split=listed
hardware: ${trainer}
