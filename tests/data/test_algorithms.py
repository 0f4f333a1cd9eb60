"""Each task is solved here from its inputs alone, and must match its targets."""

import time

import numpy as np
import pytest

from keras_attnmem.data import algorithm_dataset
from keras_attnmem.data.algorithm_batches import ALGORITHMS, graph, with_next_labels


def solve_copy(x):
    ends = np.flatnonzero(x[:, -1])
    return x[: ends[0], :-1]


def solve_slot_reuse(x):
    return np.concatenate([x[end - 5 : end, :-1] for end in np.flatnonzero(x[:, -1])])


def solve_repeat_copy(x):
    (end,) = np.flatnonzero(x[:, 8])
    repeats = round(x[end, 9] * np.sqrt(99 / 12) + 5.5)
    return [*([*row, 0] for _ in range(repeats) for row in x[:end, :8]), [0] * 8 + [1]]


def solve_recall(x):
    items = [x[start + 1 : start + 4, :6].tolist() for start in np.flatnonzero(x[:, 6])]
    opening, closing = np.flatnonzero(x[:, 7])
    return items[items.index(x[opening + 1 : closing, :6].tolist()) + 1]


def solve_priority_sort(x):
    (end,) = np.flatnonzero(x[:, 9])
    assert 2 <= end <= 20 and abs(x[:end, 8]).max() <= 1
    return [row[:8] for row in sorted(x[:end], key=lambda row: -row[8])][: end - end // 5]


def solve_graph(x):
    _, *phases = np.flatnonzero(x[:, 90])
    edges = {row[:60].tobytes(): row[:90] for row in x[: phases[0]]}
    degrees = np.unique(x[: phases[0], :30], axis=0, return_counts=True)[1]
    assert len(edges) == phases[0] and 3 <= len(degrees) <= 10 and set(degrees) <= {2, 3, 4}
    walks = []
    for query, answer in np.reshape(phases, (-1, 2)):
        assert not x[query:answer, 60:90].any() and not x[query + 1 : answer, :30].any()
        node = x[query, :30]
        for row in x[query:answer]:
            walks.append(edges[np.concatenate([node, row[30:60]]).tobytes()])
            node = walks[-1][60:]
    return walks


@pytest.mark.parametrize("name", ALGORITHMS)
def test_targets_follow_from_inputs(name):
    solve = globals()["solve_" + name.replace("-", "_")]
    for inputs, targets, due in algorithm_dataset(name, 3).take(20).as_numpy_iterator():
        for x, y, answers in zip(inputs, targets, due == 1, strict=True):
            np.testing.assert_array_equal(y[answers], solve(x))
            assert not y[~answers].any() and not x[answers, : y.shape[1]].any()


def test_a_hint_moves_labels_within_each_walk_and_nothing_else():
    inputs, targets, due = plain = graph(np.random.default_rng(0), 2, 3, num_walks=2)
    expected, steps = targets.copy(), np.flatnonzero(due[0])
    expected[:, steps, 30:60] = targets[:, steps[[1, 2, 2, 4, 5, 5]], 30:60]
    np.testing.assert_equal(with_next_labels(plain), (inputs, expected, due))


def test_a_stream_resumes_at_any_batch():
    (whole,) = algorithm_dataset("copy", seed=3).skip(5).take(1)
    (resumed,), (other,) = (algorithm_dataset("copy", seed=s, start=5).take(1) for s in (3, 4))
    assert np.array_equal(whole[0], resumed[0]) and not np.array_equal(whole[0], other[0])


def test_no_batch_is_made_in_the_background():
    calls = []

    def lengths():
        calls.append(None)
        return [2]

    batches = iter(algorithm_dataset("copy", lengths=lengths))
    calls.clear()
    for _ in range(30):
        next(batches)
    time.sleep(0.2)
    assert len(calls) == 30
