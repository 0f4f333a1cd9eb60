"""Six kinds of sequence layer on one task, with equal CPU time and equal learning rates to try.

    taskset -c 0 python benchmarks/which_layer.py TASK DATA --seconds 30

DATA holds the folders `omniglot`, `music` and `tracing`. The learning rate, and the moment whose
weights are kept, are chosen on validation data. The test data are scored once for each layer.
"""

import argparse
import itertools
import sys
import time
from pathlib import Path

import keras
import numpy as np
from keras import layers
from sequence_tasks import TASKS

from keras_attnmem import DNC, models

WARM_UP_BATCHES = 3
"""These trace the training step for any length, and are not timed."""


def recurrent(layer, task):
    """The last layer also sees the inputs, as it does through the others' residual connections."""

    def body(x):
        return layers.Concatenate()([x, layers.Dropout(task.dropout)(layer(x))])

    return body


def transformer(task, num_blocks):
    """The blocks of `causal_blocks`, mixing by a short convolution and full causal attention."""

    def norm(x):
        return layers.LayerNormalization(epsilon=1e-6)(x)

    def body(x):
        for _ in range(num_blocks):
            near = layers.DepthwiseConv1D(4)(layers.ZeroPadding1D((3, 0))(norm(x)))
            attention = layers.MultiHeadAttention(task.width // 32, 32)
            x += layers.Dropout(task.dropout)(attention(near, near, use_causal_mask=True))
            hidden = layers.Dense(2 * task.width, "silu")(norm(x))
            x += layers.Dropout(task.dropout)(layers.Dense(task.width)(hidden))
        return norm(x)

    return body


def blocks(task, num_blocks, kind):
    options = {} if kind == "window" else task.delta_options
    return models.causal_blocks(task.width, num_blocks, kind, dropout=task.dropout, **options)


CONTENDERS = {
    "lstm": lambda task, _: recurrent(layers.LSTM(2 * task.width, return_sequences=True), task),
    "transformer": transformer,
    "dnc": lambda task, _: recurrent(
        DNC(task.width, controller_units=task.width, return_sequences=True), task
    ),
    "delta": lambda task, num_blocks: blocks(task, num_blocks, "delta"),
    "window": lambda task, num_blocks: blocks(task, num_blocks, "window"),
    "both": lambda task, num_blocks: blocks(task, num_blocks, "both"),
}


def evaluate(model, task, split):
    rng, logits, targets = np.random.default_rng([1, split == "test"]), [], []
    for x, y, weights in task.batches(split, rng):
        logits.append(model.predict_on_batch(x)[weights > 0])
        targets.append(y[weights > 0])
    return task.score(np.concatenate(logits), np.concatenate(targets))


def train(task, name, peak, args):
    """Returns the best validation score, the model with those weights, and the number of batches.

    The learning rate rises for a twentieth of the time, and then falls in a line to zero.
    """
    keras.utils.set_random_seed(args.seed)
    model = task.model(CONTENDERS[name](task, args.blocks))
    optimizer = keras.optimizers.AdamW(peak / 20, args.weight_decay, global_clipnorm=1.0)
    loss = task.loss(from_logits=True, reduction="mean_with_sample_weight")
    model.compile(optimizer, loss, jit_compile=False)
    rng = np.random.default_rng([0, args.seed])
    batches = (batch for _ in itertools.count() for batch in task.batches("train", rng))
    for batch in itertools.islice(batches, WARM_UP_BATCHES):
        model.train_on_batch(*batch)
    used, checkpoints = 0.0, []
    for end in np.linspace(0, 1, args.checks + 1)[1:]:
        while used < end:
            batch, started = next(batches), time.process_time()
            optimizer.learning_rate = peak * min(20 * used, 1 - used)
            model.train_on_batch(*batch)
            used += (time.process_time() - started) / args.seconds
        checkpoints.append((evaluate(model, task, "valid"), model.get_weights()))
    scores = ", ".join(f"{score:.3f}" for score, _ in checkpoints)
    print(f"{name} at {peak}: {scores} on validation", file=sys.stderr, flush=True)
    score, weights = best(task, checkpoints)
    model.set_weights(weights)
    return score, model, int(optimizer.iterations)


def best(task, results):
    """The result with the best score, which is its first item. Of equals, the last."""
    sign = 1 if task.higher_is_better else -1
    return max(reversed(results), key=lambda result: np.nan_to_num(sign * result[0], nan=-np.inf))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=30, help="CPU time of each run")
    parser.add_argument("--layers", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[0.001, 0.003, 0.01])
    parser.add_argument("--weight-decay", type=float, default=0.1)
    parser.add_argument("--blocks", type=int, default=2)
    parser.add_argument("--checks", type=int, default=4, help="validations in each run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-test", action="store_true", help="for choosing settings")
    args = parser.parse_args()
    task = TASKS[args.task](args.data)
    print("| Layer | Weights | Learning rate | Batches | Validation | Test |")
    for name in args.layers:
        runs = [(*train(task, name, rate, args), rate) for rate in args.learning_rates]
        valid, model, count, rate = best(task, runs)
        test = "" if args.no_test else f"{evaluate(model, task, 'test'):.3f}"
        cells = name, f"{model.count_params():,}", rate, count, f"{valid:.3f}", test
        print("|", *(f"{cell} |" for cell in cells), flush=True)
        keras.backend.clear_session()


if __name__ == "__main__":
    main()
