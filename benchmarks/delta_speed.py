"""Times `DeltaNet` beside the `Qwen3NextGatedDeltaNet` of transformers on PyTorch.

    make peers
    python benchmarks/delta_speed.py --peer .venv-peers/bin/python

Each side runs in its own process with all cores, in turns, and a ratio is the median of the
rounds' ratios. A training step is forward, backward and Adam, and ours is a plain `fit`.
Without `--peer`, it shows how the time grows with the length, and how far it is from the limit.
"""

import argparse
import collections
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from dnc_limits import fastest
from dnc_speed import StepTimer

from keras_attnmem import DeltaNet, SlidingWindowAttention, export
from keras_attnmem.serving.saved_export import SavedExport
from keras_attnmem.serving.session import open_session

# batch, steps, width, heads, size of a head
ROWS = [(32, 128, 64, 2, 32), (8, 512, 128, 4, 32), (2, 4096, 256, 4, 64)]


def compiled(layer, width):
    model = keras.Sequential([keras.Input((None, width)), layer])
    model.compile("adam", "mse", jit_compile=False)
    return model


def build(row, use_kernel="auto"):
    _, _, width, heads, size = row
    layer = DeltaNet(width, heads, size, size, return_sequences=True, use_kernel=use_kernel)
    return compiled(layer, width)


def batch_of(row):
    return np.random.default_rng(0).normal(size=row[:3]).astype("float32")


def train_seconds(model, x, count):
    timer, data = StepTimer(), tf.data.Dataset.from_tensors((x, x)).repeat(count)
    model.fit(data, callbacks=[timer], shuffle=False, verbose=0)
    return statistics.median(timer.seconds)


def call_seconds(function, count):
    seconds = []
    for _ in range(count):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def compare(row, peer, rounds, calls):
    """Prints a line for each way to run the layer, and returns the ratio of the default `fit`."""

    def theirs(mode, count):
        print(mode, count, *row, file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    model, plain, x = build(row), build(row, use_kernel=False), batch_of(row)
    pairs = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, open_session(export(model, folder)) as run:
        size = SavedExport.at(folder).specs("step")["state"].shape[1]
        request = {"inputs": x[:1, 0], "state": np.zeros((1, size), "float32")}
        for _ in range(rounds + 1):
            their_time = theirs("train", 3)
            pairs["training"].append((train_seconds(model, x, 5), their_time))
            pairs["training in stock ops"].append((train_seconds(plain, x, 3), their_time))
            ours = call_seconds(lambda: model.predict_on_batch(x), calls)
            pairs["inference"].append((ours, theirs("predict", calls)))
            ours = call_seconds(lambda: run("step", request), 100)
            pairs["one step of the export"].append((ours, theirs("step", 100)))
    ratios = {}
    for kind, (_, *times) in pairs.items():  # The first round warms up.
        ratios[kind] = statistics.median(b / a for a, b in times)
        milliseconds = (f"{t:.0f}" if t > 10 else f"{t:.2f}" for t in 1000 * np.median(times, 0))
        sizes = "{}, {:,}, {}, {} of {}".format(*row)
        print("|", " | ".join([sizes, kind, *milliseconds, f"{ratios[kind]:.1f}"]), "|", flush=True)
    return ratios["training"]


def scaling():
    print("| Steps | DeltaNet, ms | Window of 64, ms | Peak memory, MB |\n|---|---|---|---|")
    models = build((2, None, 128, 4, 32)), compiled(SlidingWindowAttention(64), 128)
    for steps in (1024, 4096, 16384):
        x = batch_of((2, steps, 128))
        cells = [1000 * train_seconds(model, x, 7) for model in models]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print("|", " | ".join(f"{n:,.0f}" for n in (steps, *cells, peak)), "|", flush=True)


def operations(row):
    """Two for each multiply-add. A gradient costs as much again for each of a product's factors,
    but none is needed for the inputs."""
    batch, steps, width, heads, size = row
    inputs, outputs = width * 4 * heads * size, heads * size * width
    memory = 3 * heads * size**2  # Two reads and a write.
    return 2 * batch * steps * (2 * inputs + 3 * outputs + 3 * memory)


def limits():
    square = tf.random.normal((2048, 2048))
    rate = 2 * 2048**3 / fastest(lambda: square @ square)
    print(f"\nProducts: {rate / 1e9:.0f} GFLOPS\n")
    print("| Batch, steps, width, heads | ms | Arithmetic | Times the limit |\n|---|---|---|---|")
    for row in ROWS:
        seconds, limit = train_seconds(build(row), batch_of(row), 21), operations(row) / rate
        cells = (f"{x:.1f}" for x in (1000 * seconds, 1000 * limit, seconds / limit))
        print("|", " | ".join(["{}, {:,}, {}, {} of {}".format(*row), *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python that has torch and transformers")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=3, help="of inference, in each side's turn")
    args = parser.parse_args()
    if not args.peer:
        scaling()
        return limits()
    command = [args.peer, Path(__file__).with_name("delta_peer.py"), "cpu"]
    print("| Batch, steps, width, heads | Job | ms | Peer | Ratio |\n|---|---|---|---|---|")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        ratios = [compare(row, peer, args.rounds, args.calls) for row in ROWS]
    print(f"\nGeometric mean of the ratios in training: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
