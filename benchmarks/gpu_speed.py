"""Times a training step of `DeltaNet` or `DNC` on a GPU, beside its peer on PyTorch.

    KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false python benchmarks/gpu_speed.py delta

It runs on any back end, and needs no TensorFlow on the others. The sides take turns, in float32,
with their data on the GPU. Ours is a plain `compile` and `fit`. transformers takes the kernels of
flash-linear-attention if that package is installed.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

import keras

from keras_attnmem import DNC, DeltaNet

FEATURES = 10
ROWS = {
    # batch, steps, width, heads, size of a head
    "delta": [
        (32, 128, 64, 2, 32),
        (8, 512, 128, 4, 32),
        (2, 4096, 256, 4, 64),
        (8, 4096, 1024, 8, 128),
    ],
    # batch, steps, slots, word, read heads, controller
    "dnc": [(16, 40, 16, 16, 4, 64), (16, 40, 128, 20, 1, 100), (4, 100, 256, 64, 4, 256)],
}


def delta(batch, steps, width, heads, size):
    """The layer, its inputs' shape, and the request for the peer."""
    layer = DeltaNet(width, heads, size, size, return_sequences=True)
    return layer, (batch, steps, width), ["train", 15, batch, steps, width, heads, size]


def dnc(batch, steps, slots, word, reads, units):
    layer = DNC(FEATURES, slots, word, reads, controller_units=units, return_sequences=True)
    request = ["train", FEATURES, batch, steps, slots, word, reads, units]
    return layer, (batch, steps, FEATURES), request


def train_seconds(model, x, count):
    """For one step of `count`. `fit` ends by fetching the loss, so it waits for the device."""
    batches = ((x, x) for _ in itertools.count())
    started = time.perf_counter()
    model.fit(batches, steps_per_epoch=count, shuffle=False, verbose=0)
    return (time.perf_counter() - started) / count


def compare(layer, shape, request, peer, rounds):
    """Our milliseconds, the peer's, their ratio, and the seconds of our first step."""

    def theirs():
        print(*request, file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    model = keras.Sequential([keras.Input((None, shape[-1])), layer])
    model.compile("adam", "mse")
    x = keras.random.normal(shape, seed=0)
    first, _ = train_seconds(model, x, 1), theirs()
    count = max(3, round(0.5 / train_seconds(model, x, 3)))
    times = [(train_seconds(model, x, count), theirs()) for _ in range(rounds)]
    ours, other = (1000 * statistics.median(side) for side in zip(*times, strict=True))
    return ours, other, statistics.median(b / a for a, b in times), first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layer", choices=ROWS)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has the peer")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="gpu:0", help="the peer's device")
    args = parser.parse_args()
    command = [args.peer, Path(__file__).with_name(f"{args.layer}_peer.py"), args.device]
    build = {"delta": delta, "dnc": dnc}[args.layer]
    print("| Sizes | ms | Peer | Ratio | First step, s |\n|---|---|---|---|---|")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for row in ROWS[args.layer]:
            cells = (f"{x:.2f}" for x in compare(*build(*row), peer, args.rounds))
            print("|", " | ".join([", ".join(map(str, row)), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
