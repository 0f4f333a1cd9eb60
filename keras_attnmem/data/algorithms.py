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
    """Returns an endless dataset of one of the algorithmic tasks of the NTM and DNC papers.

    Args:
        task: `"copy"`, `"repeat-copy"`, `"recall"`, `"priority-sort"`, `"slot-reuse"` or `"graph"`.
        batch_size: Number of sequences in a batch. They all have one length. Defaults to `16`.
        lengths: The lengths from which each batch draws its own, such as the number of vectors to
            copy. A curriculum passes a function that returns them, which is called before each
            batch. Defaults to `None`, for the paper's.
        seed: Random seed, an integer or a sequence of them. Batch i depends only on this, i and
            the lengths. Defaults to `0`.
        start: Index of the first batch, for resuming. Defaults to `0`.

    Returns:
        A `tf.data.Dataset` of `(inputs, targets, sample_weight)` for `model.fit`, of shapes
            `[batch, steps, input_size]`, `[batch, steps, output_size]` and `[batch, steps]`. The
            weight is 1 at the steps where an answer is due, and 0 elsewhere.

    Example:

        >>> dataset = keras_attnmem.data.algorithm_dataset("copy", batch_size=2, lengths=[3])
        >>> inputs, targets, sample_weight = next(iter(dataset))
        >>> tuple(inputs.shape), tuple(targets.shape), sample_weight[0].numpy().tolist()
        ((2, 7, 9), (2, 7, 8), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0])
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
