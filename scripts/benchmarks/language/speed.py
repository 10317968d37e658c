"""The time and memory of audits of a language model, beside plain loops.

python -m scripts.benchmarks.language.speed DATA FOLDER [CASE]
"""

import sys
import time
from pathlib import Path

import pandas as pd
import torch
import transformers

import mia
from scripts.benchmarks.language import cases
from scripts.benchmarks.language.power import PUBLISHED
from scripts.measure import measure

SIDE, LOOPED, BATCH = 300, 15, 32
# The published attacks that ask the target alone, and those that ask its base too.
ALONE, PAIRED = 4, 4


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@torch.no_grad()
def forward(models, tokenizer, texts):
    """Sorted by length, and with nothing made of the logits."""
    texts = sorted(texts, key=lambda text: len(tokenizer(text).input_ids))
    for model in models:
        for at in range(0, len(texts), BATCH):
            model(**tokenizer(texts[at : at + BATCH], padding=True, return_tensors="pt"))


@torch.no_grad()
def one_by_one(models, tokenizer, texts):
    """Only the passes that each attack would make, without its arithmetic."""
    for asked in [models[:1]] * ALONE + [models] * PAIRED:
        for text in texts:
            for model in asked:
                model(**tokenizer(text, return_tensors="pt")).logits.log_softmax(2)


def published(data, folder, case):
    names = cases.saved(data, folder, case), case.base
    models = [transformers.AutoModelForCausalLM.from_pretrained(n, dtype="float32") for n in names]
    tokenizer = transformers.AutoTokenizer.from_pretrained(case.base, pad_token="<|endoftext|>")
    members, others = (side[:SIDE] for side in cases.sides(data, case))
    options = {"base": models[1], "tokenizer": tokenizer, "attacks": PUBLISHED}
    mia.audit(models[0], members[:20], others[:20], **options)  # the imports
    plain = seconds(lambda: forward(models, tokenizer, members + others))
    own = seconds(lambda: mia.audit(models[0], members, others, **options))
    loop = seconds(lambda: one_by_one(models, tokenizer, members[:LOOPED])) * 2 * SIDE / LOOPED
    print(
        f"{case.name}: the audit takes {own:.1f} s, {own / plain:.2f}x the forward passes' "
        f"{plain:.1f} s, and is {loop / own:.1f}x as fast as the loop's {loop:.0f} s",
        flush=True,
    )
    options["attacks"] = ["gradient"]
    weights = mia.audit(models[0], members, others, **options).summary["attacks"][0]["seconds"]
    epoch = seconds(lambda: cases.tuned(case._replace(epochs=1), members))
    print(
        f"`gradient` takes {weights:.1f} s, and an epoch on the members {epoch:.1f} s", flush=True
    )


def memory(data, folder, case):
    chunks = cases.corpus(data, case.corpus)[case.size :]
    long = [" ".join(chunks[at : at + 50]) for at in range(0, 2000, 50)]
    for name, texts in [("200 texts", chunks[:200]), ("2,000", chunks[:2000]), ("40 long", long)]:
        file = Path(folder, "texts.jsonl")
        table = pd.DataFrame({"text": texts}).assign(member=lambda rows: rows.index % 2)
        table.to_json(file, orient="records", lines=True)
        options = ["--model", cases.saved(data, folder, case), "--base", case.base]
        options += ["--attack", ",".join(PUBLISHED), "--out", Path(folder, "out")]
        print(
            name,
            measure([Path(sys.executable).with_name("mia"), "audit", file, *options]),
            flush=True,
        )


if __name__ == "__main__":
    data, folder, *name = sys.argv[1:]
    if not name:  # first, as a child's peak starts from its parent's
        memory(data, folder, cases.SMALL[0])
    for own in [cases.CASES[each] for each in name] or [cases.SMALL[0], cases.HELD_OUT[0]]:
        published(data, folder, own)
