"""An imported model beside transformers with padded batches, on texts of mixed length.

python -m benchmarks.speed.imported distilbert/distilgpt2 BUNDLE TEXT        `undula import` makes the bundle
"""

import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer

import undula
from benchmarks.harness import Server, table

TEXTS, SHORTEST, LONGEST = 64, 20, 2000  # characters, spread evenly in their logarithm


def with_transformers(model, tokenizer, batch, by_length):
    @torch.inference_mode()
    def score(texts):
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]) * by_length)
        totals = np.zeros(len(texts))
        for first in range(0, len(order), batch):
            part = order[first : first + batch]
            rows = tokenizer(
                [tokenizer.bos_token + texts[at] for at in part], padding=True, return_tensors="pt"
            )
            # The padding is on the right, so attention needs no mask, and takes its fastest kernel.
            logits = model(input_ids=rows.input_ids[:, :-1], use_cache=False).logits
            targets = rows.input_ids[:, 1:].masked_fill(rows.attention_mask[:, 1:] == 0, -100)
            losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
            totals[part] = -losses.view_as(targets).sum(1)
        return totals

    return score


def rows(name, bundle, texts, client):
    torch.set_num_threads(os.cpu_count())
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    local = undula.load(bundle)
    ways = {
        "Undula, in process": lambda texts: [score.log_likelihood for score in local.perplexity_many(texts)],
        "Undula, over HTTP": lambda texts: [score.log_likelihood for score in client.perplexity_many(texts)],
        **{
            f"transformers, batches of {n} by length": with_transformers(model, tokenizer, n, True)
            for n in (2, 4, 8)
        },
        "transformers, batches of 4 as they come": with_transformers(model, tokenizer, 4, False),
    }
    counts = np.array([len(tokenizer(text).input_ids) for text in texts])
    first = None
    for way, score in ways.items():
        score(texts[:2])
        started = time.perf_counter()
        totals = np.array(score(texts))
        seconds = time.perf_counter() - started
        first = first or (totals, seconds)
        gap = np.abs((totals - first[0]) / counts).max()
        yield way, f"{counts.sum() / seconds:,.0f}", f"{seconds / first[1]:.2f}", f"{gap:.0e}"


if __name__ == "__main__":
    name, bundle, text, rng = *sys.argv[1:3], Path(sys.argv[3]).read_text(encoding="utf-8"), random.Random(0)
    lengths = (round(SHORTEST * (LONGEST / SHORTEST) ** rng.random()) for _ in range(TEXTS))
    texts = [text[(at := rng.randrange(len(text) - length)) : at + length] for length in lengths]
    with Server("--models", bundle) as server, undula.Client(server.url) as client:
        header = ["Scored by", "Tokens a second", "Time, over the first's", "Largest gap, nats a token"]
        table(header, rows(name, bundle, texts, client))
