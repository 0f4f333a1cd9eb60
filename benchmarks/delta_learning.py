"""How soon a `DeltaNet` learns associative recall, and how far it carries parity.

    python benchmarks/delta_learning.py recall
    python benchmarks/delta_learning.py parity

Every batch is fresh, and so is the test set. Training is plain `fit` with Adam.
"""

import argparse
import time

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import DeltaNet


def recall(rng, count, ids=256, pairs=8, length=64):
    """Key-value pairs, and then each key once among blanks. Only its value there is scored."""
    x, y = np.zeros((2, count, length), "int32")
    for row in range(count):
        keys = rng.choice(np.arange(1, ids // 2), pairs, replace=False)
        values = rng.choice(np.arange(ids // 2, ids), pairs, replace=False)
        places = rng.choice(np.arange(2 * pairs, length), pairs, replace=False)
        x[row, : 2 * pairs] = np.stack([keys, values], axis=1).ravel()
        x[row, places], y[row, places] = keys, values
    return x, y, (y > 0).astype("float32")


def parity(rng, count, shortest=3, longest=40):
    """Bits as the ids 1 and 2, with padding. Only the last step is scored."""
    bits, lengths = (
        rng.integers(2, size=(count, longest)),
        rng.integers(shortest, longest + 1, count),
    )
    steps = np.arange(1, longest + 1)
    is_last = (steps == lengths[:, None]).astype("float32")
    return np.where(steps <= lengths[:, None], bits + 1, 0), bits.cumsum(axis=1) % 2, is_last


def train(layer, task, ids, classes, batches, batch_size, learning_rate, rng):
    """The model, and the CPU seconds of its training."""
    layers = keras.layers.Embedding(ids, 64), layer, keras.layers.Dense(classes)
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *layers])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(learning_rate), loss, jit_compile=False)
    data = tf.data.Dataset.from_tensor_slices(task(rng, batches * batch_size)).batch(batch_size)
    started = time.process_time()
    model.fit(data, shuffle=False, verbose=0)
    return model, time.process_time() - started


def accuracy(model, x, y, weights):
    return np.average(model.predict(x, verbose=0).argmax(axis=-1) == y, weights=weights)


def run_recall(name, learning_rate, rng):
    layer = {"DeltaNet": DeltaNet, "LSTM": keras.layers.LSTM}[name](64, return_sequences=True)
    model, seconds = train(layer, recall, 256, 256, 150, 32, learning_rate, rng)
    return 100 * accuracy(model, *recall(rng, 1000)), seconds


def run_parity(name, learning_rate, rng):
    """The score is 0 at chance and 1 without a mistake."""
    options = {"rule": "delta", "use_negative_eigenvalues": name != "DeltaNet"}
    layer = DeltaNet(64, **options, return_sequences=True)
    model, seconds = train(layer, parity, 3, 2, 2000, 64, learning_rate, rng)
    return 2 * accuracy(model, *parity(rng, 2000, 40, 256)) - 1, seconds


TASKS = {
    "recall": (run_recall, ["DeltaNet", "LSTM"]),
    "parity": (run_parity, ["DeltaNet with negative eigenvalues", "DeltaNet"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[0.001, 0.003, 0.01])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    run, names = TASKS[args.task]
    print("| Layer | Learning rate | Each seed | CPU seconds |\n|---|---|---|---|")
    for name in names:
        for learning_rate in args.learning_rates:
            results = []
            for seed in range(args.seeds):
                keras.utils.set_random_seed(seed)
                results.append(run(name, learning_rate, np.random.default_rng(seed)))
            scores = ", ".join(f"{score:.2f}" for score, _ in results)
            seconds = np.median([seconds for _, seconds in results])
            print(f"| {name} | {learning_rate} | {scores} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
