defaults:
  - shared/tuning@_here_

_target_: mia.models.language.CausalLm
name: distilbert/distilgpt2  # on the Hugging Face Hub, or a folder
epochs: 1
learning_rate: 0.0001  # for LoRA, about 0.0005
template: auto  # or chat, or a text with {prompt} and {answer}
loss_on: answers  # or all
window: 2048  # the most tokens that are read at once
