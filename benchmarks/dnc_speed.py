"""Times a whole DNC training step (forward, backward, Adam) beside the `dnc` package.

    make peers
    python benchmarks/dnc_speed.py --peer .venv-peers/bin/python

Each side runs in its own process with all cores, in turns, and a ratio is the median of the
rounds' ratios. Both use the paper's model in float32, with one LSTM layer and as many outputs
as inputs. Ours is a plain `compile` and `fit`.
"""

import argparse
import collections
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import DNC, DNCCell, export
from keras_attnmem.serving.session import open_session

# batch, steps, slots, word, read heads, controller
ROWS = [(16, 40, 16, 16, 4, 64), (16, 40, 128, 20, 1, 100), (4, 100, 256, 64, 4, 256)]
FEATURES = 10
PAPER = dict.fromkeys(
    ["use_lookup_mask", "use_deallocation", "use_link_sharpening", "use_layer_norm"], False
)


class StepTimer(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.seconds = []

    def on_train_batch_begin(self, batch, logs=None):
        self.started = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.seconds.append(time.perf_counter() - self.started)


def build(row, kind="DNC"):
    _, _, slots, word, reads, units = row
    arguments = {"controller_units": units, "use_links": kind != "content-only", **PAPER}
    if kind == "RNN(DNCCell)":
        cell = DNCCell(FEATURES, slots, word, reads, **arguments)
        layer = keras.layers.RNN(cell, return_sequences=True)
    else:
        layer = DNC(FEATURES, slots, word, reads, **arguments, return_sequences=True)
    model = keras.Sequential([keras.Input((None, FEATURES)), layer])
    model.compile("adam", "mse", jit_compile=False)
    return model


def batch_of(row):
    return np.random.default_rng(0).normal(size=(*row[:2], FEATURES)).astype("float32")


def train_seconds(model, row, count):
    timer, x = StepTimer(), batch_of(row)
    data = tf.data.Dataset.from_tensors((x, x)).repeat(count)
    model.fit(data, callbacks=[timer], shuffle=False, verbose=0)
    return statistics.median(timer.seconds)


def predict_seconds(predict, row):
    x, seconds = batch_of(row), []
    for _ in range(3):
        started = time.perf_counter()
        predict(x)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def compare(row, peer, rounds):
    """Prints a line for each of our variants, and returns the ratio of the full `DNC`."""

    def theirs(mode):
        print(mode, FEATURES, *row, file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    models = {kind: build(row, kind) for kind in ("DNC", "content-only", "RNN(DNCCell)")}
    first = {kind: train_seconds(model, row, 1) for kind, model in models.items()}
    theirs("train"), theirs("predict")
    pairs = collections.defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        open_session(export(models["DNC"], folder)) as run,
    ):
        predictors = {
            "DNC, inference": models["DNC"].predict_on_batch,
            "the export": lambda x: run("serving_default", {"inputs": x}),
        }
        for _ in range(rounds):
            their_time = theirs("train")
            for kind, model in models.items():
                pairs[kind].append(
                    (train_seconds(model, row, 3 if "RNN" in kind else 7), their_time)
                )
            their_time = theirs("predict")
            for kind, predict in predictors.items():
                pairs[kind].append((predict_seconds(predict, row), their_time))
    ratios = {kind: statistics.median(b / a for a, b in times) for kind, times in pairs.items()}
    for kind, times in pairs.items():
        ours, other = 1000 * np.median(times, axis=0)
        start = f"{first[kind]:.1f}" if kind in first else ""
        sizes = "{}, {}, {} × {}, {}, {}".format(*row)
        cells = [sizes, kind, f"{ours:.0f}", f"{other:.0f}", f"{ratios[kind]:.1f}", start]
        print("|", " | ".join(cells), "|", flush=True)
    return ratios["DNC"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python that has torch and dnc")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu:0", help="such as cpu:0 or gpu:0")
    args = parser.parse_args()
    command = [args.peer, Path(__file__).with_name("dnc_peer.py"), args.device]
    print("| Batch, steps, memory, heads, controller | Layer | ms | Peer | Ratio | First step, s |")
    print("|---|---|---|---|---|---|")
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
        keras.device(args.device),
    ):
        ratios = [compare(row, peer, args.rounds) for row in ROWS]
    print(f"\nGeometric mean of the DNC's ratios: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
