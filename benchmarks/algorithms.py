"""Trains the algorithmic tasks with their default options, and tests them on fresh sequences.

    python benchmarks/algorithms.py copy      NTM and DNC on five seeds, then an LSTM for as long
    python benchmarks/algorithms.py others    repeat copy, recall, priority sort and slot reuse
    python benchmarks/algorithms.py graph     graph traversal, for --minutes

Runs are kept under --out, and the same command resumes them.
"""

import argparse
import math
from pathlib import Path

import keras

from keras_attnmem import AlgorithmLearner


def train(out, task, cell, minutes, seed=0):
    """The trained task, the minutes that it took, and the start of its row."""
    keras.backend.clear_session()
    learner = AlgorithmLearner(task=task, cell=cell)
    folder = out / f"{task}-{cell}-{seed}"
    last = learner.fit(seed=seed, max_minutes=minutes, run_folder=folder)["log"][-1]
    steps, minutes = round(last["epoch"] * learner.settings.steps_per_epoch), last["seconds"] / 60
    return learner, minutes, [task, cell, seed, steps, f"{minutes:.1f}"]


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names):
    row("Task", "Cell", "Seed", "Steps", "Minutes", *names)
    print("|---" * (5 + len(names)) + "|")


def copy(out):
    header("Lengths 1-20", "40", "80", "120")
    longest = 0
    for cell, seed in [
        *((cell, seed) for cell in ("ntm", "dnc") for seed in range(5)),
        ("lstm", 0),
    ]:
        learner, minutes, start = train(out, "copy", cell, longest if cell == "lstm" else 15, seed)
        longest = max(longest, minutes)
        row(
            *start,
            *(f"{learner.evaluate(length=n)['bit_errors']:.3f}" for n in (None, 40, 80, 120)),
        )


def others(out):
    """Priority sort is tested on the paper's 20 vectors, and the rest on all their lengths."""
    header("Bit errors", "Cost in bits")
    for task, seeds in {"repeat-copy": 5, "recall": 5, "priority-sort": 5, "slot-reuse": 1}.items():
        for seed in range(seeds):
            learner, _, start = train(out, task, "dnc", 30, seed)
            found = learner.evaluate(length=20 if task == "priority-sort" else None)
            row(*start, found["bit_errors"], found["loss"] / math.log(2))


def graph(out, minutes):
    lengths = 1, 5, 10, 15, 20
    header(*(f"{length} steps" for length in lengths))
    learner, _, start = train(out, "graph", "dnc", minutes)
    row(*start, *(f"{learner.evaluate(length=n)['accuracy']:.1%}" for n in lengths))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["copy", "others", "graph"])
    parser.add_argument("--out", type=Path, default=Path("runs/algorithms"))
    parser.add_argument("--minutes", type=float, default=120)
    args = parser.parse_args()
    if args.part == "graph":
        graph(args.out, args.minutes)
    else:
        {"copy": copy, "others": others}[args.part](args.out)
