"""The algorithmic tasks of the NTM and DNC papers, as NumPy batches.

Every sequence of a batch has the same number of steps, so nothing is padded. Inputs are blank
while answers are due.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Inputs `[batch, steps, in]`, targets `[batch, steps, out]`, and 1 where an answer is due."""

DIGITS = 3
LABEL = 10 * DIGITS


@dataclass(frozen=True)
class Algorithm:
    """A task, whose difficulty is one number: its `length`."""

    make: Callable[[Generator, int, int], Batch]
    """`make(rng, batch_size, length)`."""
    input_size: int
    output_size: int
    lengths: range
    """The lengths trained on."""
    num_classes: int = 0
    """If not 0, the outputs are one-hot groups of this size rather than bits."""
    has_lessons: bool = False
    """Whether lengths are learned one after the other."""
    practice: Callable[[Generator, int, int], Batch] | None = None
    """Takes the place of `make` in training, to give more answers for each step run."""


def _bits(rng: Generator, *shape: int) -> np.ndarray:
    return rng.integers(0, 2, shape).astype("float32")


def _episode(prompt: np.ndarray, answer: np.ndarray) -> Batch:
    """The prompt's steps, then the answer's."""
    before, after = prompt.shape[1], answer.shape[1]
    inputs = np.pad(prompt, [(0, 0), (0, after), (0, 0)]).astype("float32")
    targets = np.pad(answer, [(0, 0), (before, 0), (0, 0)]).astype("float32")
    due = np.zeros(inputs.shape[:2], "float32")
    due[:, before:] = 1
    return inputs, targets, due


def _in_a_row(episodes: list[Batch]) -> Batch:
    inputs, targets, due = (np.concatenate(part, axis=1) for part in zip(*episodes, strict=True))
    return inputs, targets, due


def copy(rng: Generator, batch: int, length: int, width: int = 8) -> Batch:
    """`length` random vectors and a delimiter; answer with the vectors."""
    vectors = _bits(rng, batch, length, width)
    prompt = np.pad(vectors, [(0, 0), (0, 1), (0, 1)])
    prompt[:, -1, -1] = 1
    return _episode(prompt, vectors)


def repeat_copy(rng: Generator, batch: int, length: int) -> Batch:
    """As `copy`, with a count of 1 to 10 beside the delimiter, scaled to mean 0 and variance 1;
    answer with the vectors that many times, then an end marker."""
    vectors, repeats = _bits(rng, batch, length, 8), int(rng.integers(1, 11))
    prompt = np.pad(vectors, [(0, 0), (0, 1), (0, 2)])
    prompt[:, -1, -2:] = 1, (repeats - 5.5) / np.arange(1, 11).std()
    answer = np.pad(np.tile(vectors, (1, repeats, 1)), [(0, 0), (0, 1), (0, 1)])
    answer[:, -1, -1] = 1
    return _episode(prompt, answer)


def recall(rng: Generator, batch: int, length: int) -> Batch:
    """`length` items of three 6-bit vectors, each after a delimiter, then one of them between
    two query delimiters; answer with the item that followed it."""
    items = _bits(rng, batch, length, 3, 6)
    rows, asked = np.arange(batch), rng.integers(0, length - 1, batch)
    listing = np.pad(items, [(0, 0), (0, 0), (1, 0), (0, 2)])
    listing[:, :, 0, 6] = 1
    query = np.pad(items[rows, asked], [(0, 0), (1, 1), (0, 2)])
    query[:, [0, -1], 7] = 1
    prompt = np.concatenate([listing.reshape(batch, -1, 8), query], axis=1)
    return _episode(prompt, items[rows, asked + 1])


def priority_sort(rng: Generator, batch: int, length: int) -> Batch:
    """`length` 8-bit vectors, each beside a priority from -1 to 1, then a delimiter; answer with
    the four fifths that have the highest priorities, in order: 16 of 20."""
    vectors, priorities = _bits(rng, batch, length, 8), rng.uniform(-1, 1, (batch, length, 1))
    prompt = np.pad(np.concatenate([vectors, priorities], axis=-1), [(0, 0), (0, 1), (0, 1)])
    prompt[:, -1, -1] = 1
    order = np.argsort(-priorities, axis=1)[:, : math.ceil(length * 4 / 5)]
    return _episode(prompt, np.take_along_axis(vectors, order, axis=1))


def slot_reuse(rng: Generator, batch: int, length: int) -> Batch:
    """`length` copy tasks of five 6-bit vectors in a row, with no reset between them."""
    return _in_a_row([copy(rng, batch, 5, width=6) for _ in range(length)])


def graph(rng: Generator, batch: int, length: int, num_walks: int = 1) -> Batch:
    """A random graph's edges in random order, then a start and `length` edge labels to follow;
    answer with the edges walked. Further walks on the same graph may follow.

    There are 3 to 10 nodes, each joined to its 2 to 4 nearest neighbours in the unit square. An
    edge is three labels from 0 to 999 (source, label, destination), one-hot by digit. The last
    two inputs mark the first step of a phase, and the steps where an answer is due.
    """
    nodes = int(rng.integers(3, 11))
    degrees = np.minimum(rng.integers(2, 5, nodes), nodes - 1)
    graphs = [_graph_and_walks(rng, degrees, length, num_walks) for _ in range(batch)]
    listing, answers = (_one_hot(np.array(part)) for part in zip(*graphs, strict=True))
    episodes = [_episode(_with_marks(listing), listing[:, :0])]
    for answer in np.swapaxes(answers, 0, 1):
        query = answer.copy()
        query[:, :, 2 * LABEL :] = query[:, 1:, :LABEL] = 0
        inputs, targets, due = _episode(_with_marks(query), answer)
        inputs[:, length, -2], inputs[:, :, -1] = 1, due
        episodes.append((inputs, targets, due))
    return _in_a_row(episodes)


def graph_practice(rng: Generator, batch: int, length: int, least_walks: int = 2) -> Batch:
    """`graph`, with as many walks as make about 12 steps."""
    return graph(rng, batch, length, max(12 // length, least_walks))


def with_next_labels(batch: Batch) -> Batch:
    """A batch of `graph` in which each answer but a walk's last has the label of the next."""
    inputs, targets, due = batch
    hinted, labels = targets.copy(), slice(LABEL, 2 * LABEL)
    is_followed = due[:, 1:, None] * due[:, :-1, None] > 0
    hinted[:, :-1, labels] = np.where(is_followed, targets[:, 1:, labels], targets[:, :-1, labels])
    return inputs, hinted, due


def _with_marks(triples: np.ndarray) -> np.ndarray:
    marked = np.pad(triples, [(0, 0), (0, 0), (0, 2)])
    marked[:, 0, -2] = 1
    return marked


def _graph_and_walks(
    rng: Generator, degrees: np.ndarray, length: int, num_walks: int
) -> tuple[np.ndarray, np.ndarray]:
    nodes = len(degrees)
    points = rng.random((nodes, 2))
    nearest = np.linalg.norm(points[:, None] - points, axis=-1).argsort(axis=1)[:, 1:]
    names, labels = (rng.choice(10**DIGITS, nodes, replace=False) for _ in range(2))
    own_labels = rng.permuted(np.tile(labels, (nodes, 1)), axis=1)[:, 1:]
    table = np.stack(np.broadcast_arrays(names[:, None], own_labels, names[nearest]), axis=-1)
    at, walks = rng.integers(nodes, size=num_walks), []
    for _ in range(length):
        edges = rng.integers(degrees[at])
        walks.append(table[at, edges])
        at = nearest[at, edges]
    return rng.permutation(table[np.arange(nodes - 1) < degrees[:, None]]), np.stack(walks, axis=1)


def _one_hot(triples: np.ndarray) -> np.ndarray:
    digits = triples[..., None] // 10 ** np.arange(DIGITS)[::-1] % 10
    return np.eye(10, dtype="float32")[digits].reshape(*triples.shape[:-1], 3 * LABEL)


ALGORITHMS = {
    "copy": Algorithm(copy, 9, 8, range(1, 21)),
    "repeat-copy": Algorithm(repeat_copy, 10, 9, range(1, 11)),
    "recall": Algorithm(recall, 8, 6, range(2, 7)),
    "priority-sort": Algorithm(priority_sort, 10, 8, range(2, 21)),
    "slot-reuse": Algorithm(slot_reuse, 7, 6, range(1, 11)),
    "graph": Algorithm(
        graph,
        3 * LABEL + 2,
        3 * LABEL,
        range(1, 21),
        10,
        has_lessons=True,
        practice=graph_practice,
    ),
}
