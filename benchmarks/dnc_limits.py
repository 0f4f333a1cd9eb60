"""How far a DNC's training step is from the limits of the machine, at the sizes of dnc_speed.py."""

import timeit

import numpy as np
import tensorflow as tf
from dnc_speed import FEATURES, ROWS, build, train_seconds


def operations(row, interface):
    """Two for each multiply-add, and the gradient as twice the forward pass."""
    batch, steps, slots, word, reads, units = row
    seen = units + reads * word
    products = (FEATURES + seen) * 4 * units + units * interface + seen * FEATURES
    memory = (2 * reads + 5) * slots * word  # Two norms, the look-ups, erase, add and the reads.
    links = (2 * reads + 2) * slots**2
    return 6 * batch * steps * (products + memory + links)


def traffic(row):
    """Bytes of memory and links. Each is read and written forward, again to repeat the write,
    and again for its gradient, which also reads it as it was before and after the step."""
    batch, steps, slots, word, *_ = row
    return 4 * 8 * batch * steps * slots * (word + slots)


@tf.function
def doubled(vector):
    for _ in tf.range(100):
        vector += vector
    return vector


def fastest(function):
    return min(timeit.repeat(function, number=1, repeat=7))


def main():
    square, vector = tf.random.normal((2048, 2048)), tf.random.normal([2**20])
    matrix_rate = 2 * 2048**3 / fastest(lambda: square @ square)
    cache_rate = 100 * 8 * 2**20 / fastest(lambda: doubled(vector))
    print(
        f"Products: {matrix_rate / 1e9:.0f} GFLOPS. A pass over 4 MB: {cache_rate / 1e9:.0f} GB/s\n"
    )
    print("| Sizes | ms | Of one step | Arithmetic | Traffic | Times the limit |")
    print("|---" * 6 + "|")
    for row in ROWS:
        model = build(row)
        train_seconds(model, row, 1)
        whole, fixed = (train_seconds(model, (row[0], n, *row[2:]), 21) for n in (row[1], 1))
        interface = model.layers[0].cell.to_interface.units
        limits = operations(row, interface) / matrix_rate, traffic(row) / cache_rate
        times = [f"{ms:.1f}" for ms in 1000 * np.array([whole, fixed, *limits])]
        sizes = "{}, {}, {} × {}, {}, {}".format(*row)
        print("|", " | ".join([sizes, *times, f"{whole / max(limits):.1f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
