batch_size: 16
weight_decay: 0.0
max_tokens: 512  # longer texts are cut off
lora_rank: 0  # 0: all weights are tuned
lora_alpha: 16
lora_layers: []  # names, or all-linear; by default PEFT's choice
run_code: false  # let the model's own files run code
hardware: ${trainer}
