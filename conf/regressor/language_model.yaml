_target_: mia.attacks.regressors.language.LanguageRegressor
name: EleutherAI/pythia-70m  # on the Hugging Face Hub, or a folder
ensemble: 5
epochs: 4
batch_size: 16
learning_rate: 0.00002
weight_decay: 0.0
max_tokens: 512
run_code: false
hardware: ${trainer}
