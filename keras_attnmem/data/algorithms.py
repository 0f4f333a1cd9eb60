"""The algorithmic tasks as `tf.data` streams."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.constants import MAX_ALGORITHM_LENGTH
from keras_attnmem.data.algorithm_batches import ALGORITHMS, Algorithm, Batch
from keras_attnmem.data.pipelines import from_numpy, without_autotuning


def algorithm_dataset(
    task: str,
    batch_size: int = 16,
    lengths: Sequence[int] | Callable[[], Sequence[int]] | None = None,
    seed: int | Sequence[int] = 0,
    start: int = 0,
) -> tf.data.Dataset:
    """An endless stream of `(inputs, targets, sample_weight)` batches for `model.fit`.

    Args:
        task: `"copy"`, `"repeat-copy"`, `"recall"`, `"priority-sort"`, `"slot-reuse"` or `"graph"`.
        batch_size: sequences in a batch. They all have one length.
        lengths: each batch draws its length from these; the paper's by default. A curriculum
            passes a function, which is asked before each batch.
        seed: batch i depends only on this, i and the lengths.
        start: the number of the first batch.
    """
    algorithm = ALGORITHMS[checks.choice("task", task, ALGORITHMS)]
    checks.integer("batch_size", batch_size)
    choices = algorithm.lengths if lengths is None else lengths
    for length in choices() if callable(choices) else choices:
        checks.integer("length", length, low=algorithm.lengths[0], high=MAX_ALGORITHM_LENGTH)
    return stream(algorithm, batch_size, choices, seed, start)


def stream(
    algorithm: Algorithm,
    batch_size: int,
    choices: Sequence[int] | Callable[[], Sequence[int]],
    seed: int | Sequence[int],
    start: int,
    practice: Callable[[np.random.Generator, int, int], Batch] | None = None,
) -> tf.data.Dataset:
    """`algorithm_dataset`, with the batches of `practice` if it is given."""
    make = practice or algorithm.practice or algorithm.make

    def batch(index: int) -> Batch:
        rng = np.random.default_rng([*np.atleast_1d(seed), index])
        length = rng.choice(choices() if callable(choices) else choices)
        return make(rng, batch_size, int(length))

    shapes = [[algorithm.input_size], [algorithm.output_size], []]
    specs = [tf.TensorSpec([batch_size, None, *shape]) for shape in shapes]
    indices = tf.data.Dataset.counter(start)
    return without_autotuning(indices.map(lambda index: from_numpy(batch, index, specs)))
