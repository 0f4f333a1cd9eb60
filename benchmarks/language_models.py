"""Language models on Mikolov's split of the Penn Treebank.

python benchmarks/language_models.py counts DATA     Kneser-Ney, with its time and memory
python benchmarks/language_models.py growth DATA     the same estimate on ten times the text
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

from keras_attnmem import LanguageModel
from keras_attnmem.data.corpus import as_lines


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def estimated(text, order):
    model, started = LanguageModel(model="ngram", order=order), time.process_time()
    model.fit(text)
    return model, time.process_time() - started


def counts(folder):
    estimated(["a b"], 2)  # Loads what is loaded on first use.
    before = peak()
    for order in (2, 3, 5):
        model, seconds = estimated(folder / "ptb.train.txt.gz", order)
        memory, scores = peak() - before, model.evaluate(folder / "ptb.test.txt.gz")
        print(f"| {order} | {scores['perplexity']:.3f} | {seconds:.1f} s | {memory:.2f} GB |")


def growth(folder):
    """The larger text is ten copies, each with its words swapped about, so that none repeats."""
    lines = as_lines(folder / "ptb.train.txt.gz")
    words, rng = sorted({word for line in lines for word in line.split()}), np.random.default_rng(0)
    swaps = [dict(zip(words, rng.permutation(words).tolist(), strict=True)) for _ in range(10)]
    larger = [" ".join(map(swap.get, line.split())) for swap in swaps for line in lines]
    estimated(["a b"], 2)
    small, large = (estimated(text, 5)[1] for text in (lines, larger))
    print(f"{small:.1f} s, and {large:.1f} s for ten times the text: {large / small:.1f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["counts", "growth"])
    parser.add_argument("data", type=Path, help="the folder of ptb.train.txt.gz")
    args = parser.parse_args()
    {"counts": counts, "growth": growth}[args.part](args.data)
