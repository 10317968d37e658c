"""Language models small enough to tune in a second, made and tuned without mia."""

import copy
import functools

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHAT = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
_SYLLABLES = [a + b for a in "bdfgklmnprst" for b in "aeiou"]
WORDS = [a + b for a in _SYLLABLES[::3] for b in _SYLLABLES[1::3]]


def sentences(n, seed=0, words=WORDS, length=(6, 14)):
    rng, odds = np.random.default_rng(seed), 1 / (np.arange(len(words)) + 10)
    sizes = rng.integers(*length, n)
    return [" ".join(rng.choice(words, size, p=odds / odds.sum())) for size in sizes]


@functools.cache
def _vocabulary():
    own = Tokenizer(models.BPE())
    own.pre_tokenizer, own.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["</s>", "<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    own.train_from_iterator(sentences(2000, 99), trainer)
    return own.to_str()


def tokenizer(chat=None):
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()), eos_token="</s>", chat_template=chat
    )


def network(kind="gpt2", head="AutoModelForCausalLM", **changes):
    options = {"vocab_size": 700, "bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
    options |= {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    options |= {"max_position_embeddings": 96, "initializer_range": 0.2}
    if kind != "gpt2":
        options |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 24}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **options | changes)
    return getattr(transformers, head).from_config(config).eval()


def tuned(base, records, lora=None, epochs=2, rate=1e-3, on_prompts=False, own=None):
    """On strings, or on (prompt, answer) pairs that are joined as they are."""
    model, own = copy.deepcopy(base), own or tokenizer()
    torch.manual_seed(1)
    if lora is not None:
        import peft

        model = peft.get_peft_model(
            model, peft.LoraConfig(**{"target_modules": "all-linear"} | lora)
        )
    own.pad_token = own.eos_token
    pairs = [("", each) if isinstance(each, str) else each for each in records]
    batch = own(["".join(pair) for pair in pairs], padding=True, return_tensors="pt")
    labels = batch.input_ids.where(batch.attention_mask == 1, -100)
    for row, (prompt, _) in enumerate(pairs):
        labels[row, : 0 if on_prompts else len(own(prompt).input_ids)] = -100
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], rate)
    for _ in range(epochs):
        for rows in torch.randperm(len(pairs)).split(25):
            model(batch.input_ids[rows], labels=labels[rows]).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    return model.eval()


@functools.cache
def pretrained(kind="gpt2"):
    return tuned(network(kind), sentences(500, 98), epochs=1, rate=2e-3)


def saved(folder, model, own=None):
    model.save_pretrained(folder)
    (own or tokenizer()).save_pretrained(folder)
    return folder


def found(results, level=0):
    """Each attack's TPR."""
    return {
        row["name"]: row["at_fpr"][level]["calibrated"]["tpr"] for row in results.summary["attacks"]
    }
