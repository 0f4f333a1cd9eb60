"""Training an LSTM language model of 10,000 words beside the same model in PyTorch.

    python benchmarks/lstm_speed.py --peer .venv-peers/bin/python

The two sides take turns, on random tokens, with each recipe's sizes, optimiser and clipping.
"""

import argparse
import dataclasses
import json
import subprocess
import time
from pathlib import Path

import keras
import numpy as np

from keras_attnmem import models
from keras_attnmem.tasks.lm.settings import RECIPES
from keras_attnmem.tasks.lm.training import LanguageModule
from keras_attnmem.training.allocator import keep_freed_memory

WORDS, TOKENS_A_ROUND = 10_000, 12_000


def compare(name, recipe, peer, args):
    steps = TOKENS_A_ROUND // (recipe.batch_size * recipe.unroll)
    ids = np.random.default_rng(0).integers(WORDS, size=100_000)
    network = models.LanguageNetwork(WORDS, "lstm", **recipe.network())
    module = LanguageModule(network, ids, ids, recipe, 0)

    def ours():
        started = time.perf_counter()
        module.model.fit(module.batches(0, 0), steps_per_epoch=steps, shuffle=False, verbose=0)
        return time.perf_counter() - started

    def theirs():
        request = {**dataclasses.asdict(recipe), "words": WORDS, "device": args.device}
        print(json.dumps([request, steps]), file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    seconds = np.array([[ours(), theirs()] for _ in range(1 + args.rounds)])[1:]
    here, there = np.median(steps * recipe.batch_size * recipe.unroll / seconds, axis=0)
    ratio = np.median(seconds[:, 1] / seconds[:, 0])
    print(f"| {name} | {here:,.0f} | {there:,.0f} | {ratio:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python that has torch")
    parser.add_argument("--device", default="cpu:0", help="such as cpu:0 or gpu:0")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    keep_freed_memory()  # As training does.
    command = [args.peer, Path(__file__).with_name("lstm_peer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    print("| Recipe | Tokens a second | PyTorch | Ratio |\n|---|---|---|---|")
    with subprocess.Popen(command, **pipes) as peer, keras.device(args.device):
        for name, recipe in RECIPES.items():
            compare(name, recipe, peer, args)


if __name__ == "__main__":
    main()
