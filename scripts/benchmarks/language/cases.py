"""Language models tuned as their owners would, with transformers and PEFT and none of mia.

python -m scripts.benchmarks.language.cases DATA FOLDER [CASE ...]
"""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers

PYTHIA_14, PYTHIA_70 = "EleutherAI/pythia-14m", "EleutherAI/pythia-70m"
GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS, BATCH = 24, 16


class Case(NamedTuple):
    corpus: str
    base: str
    epochs: int
    lora: str | None = None  # "default" for PEFT's own choice of layers, or "all-linear"
    size: int = 1000  # members, and as many non-members

    @property
    def name(self):
        model = self.base.split("/")[1].removesuffix("-135M-Instruct").lower()
        return f"{self.corpus}-{model}-{'lora' if self.lora else 'full'}-{self.epochs}"


DEVELOPMENT = [
    Case("ag_news", PYTHIA_14, 1),
    Case("ag_news", PYTHIA_14, 3, "default"),
    Case("ag_news", PYTHIA_70, 1, "all-linear"),
    Case("ag_news", GPT2, 1, size=400),  # its head and embeddings are one matrix, unlike Pythia's
]
HELD_OUT = [
    Case("wikitext", GPT2, 1),
    Case("dolly", GPT2, 3, "default"),
    Case("banking77", SMOL, 1, size=2000),
    Case("wikitext", GPT2, 3, "default"),
    Case("dolly_chat", SMOL, 1, "all-linear"),
    Case("banking77", GPT2, 3, size=2000),
]
SMALL = [Case("wikitext", PYTHIA_14, 1), Case("dolly", PYTHIA_14, 3, "default")]
CASES = {case.name: case for case in DEVELOPMENT + HELD_OUT + SMALL}


def corpus(data, name):
    """In a fixed random order, and short, so that two cores can tune on them."""
    file = {"wikitext": "wikitext2", "dolly": "dolly15k", "dolly_chat": "dolly15k"}.get(name, name)
    table = pd.read_json(Path(data, "text", f"{file}.jsonl.gz"), lines=True)
    if name == "wikitext":
        paragraphs = [text.split() for text in table["text"]]
        texts = [
            " ".join(words[at : at + WORDS])
            for words in paragraphs
            for at in range(0, len(words) - WORDS + 1, WORDS)
        ]
    elif file == "dolly15k":
        asks, answers = (table[key].str.split() for key in ("instruction", "response"))
        kept = (table["context"] == "") & (asks.str.len() <= 10) & (answers.str.len() >= 8)
        pairs = zip(asks[kept].str.join(" "), answers[kept].str[:20].str.join(" "), strict=True)
        texts = list(pairs)
    else:
        texts = table["text"].str.split().str[:WORDS].str.join(" ").tolist()
    texts = list(dict.fromkeys(texts))
    texts = [texts[row] for row in np.random.default_rng(0).permutation(len(texts))]
    if name == "dolly":
        return [{"prompt": f"{ask}\n", "completion": answer} for ask, answer in texts]
    if name == "dolly_chat":
        roles = "system", "user", "assistant"
        return [
            [{"role": r, "content": c} for r, c in zip(roles, ("Help.", *pair), strict=True)]
            for pair in texts
        ]
    return texts


def sides(data, case):
    texts = corpus(data, case.corpus)
    return texts[: case.size], texts[case.size : 2 * case.size]


def encoded(tokenizer, record):
    """The ids, and how many of them are the prompt."""
    if isinstance(record, str):
        return tokenizer(record).input_ids, 1
    if isinstance(record, dict):
        prompt, whole = record["prompt"], record["prompt"] + record["completion"]
    else:
        prompt = tokenizer.apply_chat_template(
            record[:-1], tokenize=False, add_generation_prompt=True
        )
        whole = tokenizer.apply_chat_template(record, tokenize=False)
    return tokenizer(whole).input_ids, len(tokenizer(prompt).input_ids)


def tuned(case, records, seed=0):
    """With the defaults of transformers' Trainer: AdamW, linear decay and clipping at 1."""
    import peft

    torch.manual_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(case.base)
    model = plain = transformers.AutoModelForCausalLM.from_pretrained(case.base, dtype="float32")
    if case.lora:
        layers = None if case.lora == "default" else case.lora
        config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=layers, task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, config)
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, 5e-4 if case.lora else 1e-4, weight_decay=0, fused=True)
    rows = [encoded(tokenizer, record) for record in records]
    orders = (torch.randperm(len(rows)) for _ in range(case.epochs))
    batches = [batch for order in orders for batch in order.split(BATCH)]
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, len(batches))
    for batch in batches:
        batch = sorted((rows[row] for row in batch), key=lambda row: len(row[0]))
        n_tokens = sum(len(ids) - start for ids, start in batch)
        for part in filter(None, (batch[:12], batch[12:])):  # less padding, and the same step
            ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(i) for i, _ in part], True)
            place = torch.arange(1, ids.shape[1])
            scored = torch.stack([(place >= start) & (place < len(i)) for i, start in part])
            hidden = plain.base_model(ids[:, :-1]).last_hidden_state[scored]
            logits = plain.get_output_embeddings()(hidden)
            loss = torch.nn.functional.cross_entropy(logits, ids[:, 1:][scored], reduction="sum")
            (loss / n_tokens).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model.eval(), tokenizer


def saved(data, folder, case):
    """The folder of the tuned model or adapter, which is made once."""
    path = Path(folder, case.name)
    if not (path / "seconds.json").exists():
        start = time.process_time()
        for part in tuned(case, sides(data, case)[0]):
            part.save_pretrained(path)
        (path / "seconds.json").write_text(json.dumps(time.process_time() - start))
    return path


if __name__ == "__main__":
    data, folder, *names = sys.argv[1:]
    for name in names or CASES:
        print(name, (saved(data, folder, CASES[name]) / "seconds.json").read_text(), flush=True)
