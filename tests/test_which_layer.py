"""The comparison of layers is fair: no contender sees a target, and ties are scored as usual."""

import gzip
import importlib
import json

import numpy as np
import pytest

from tests.helpers import ROOT, integration, slow


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def write_splits(folder, name, rows):
    folder.mkdir()
    for split in ("train", "valid", "test"):
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        (folder / f"{name}-{split}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))


@pytest.mark.parametrize(
    "name", [integration("both"), *map(slow, ["lstm", "transformer", "dnc", "delta", "window"])]
)
def test_no_contender_sees_a_later_step(benchmark, name):
    task = benchmark("sequence_tasks").Parity(None)
    model = task.model(benchmark("which_layer").CONTENDERS[name](task, 2))
    bits = np.random.default_rng(0).integers(2, size=(2, 80))
    change = np.abs(model(bits) - model(bits ^ (np.arange(80) == 70))).max(axis=(0, 2))
    assert change[:70].max() < 1e-5 < change[70]


def test_a_step_is_given_only_what_came_before_its_target(benchmark, tmp_path):
    tasks, rng = benchmark("sequence_tasks"), np.random.default_rng(0)
    write_splits(tmp_path / "music", "nottingham", [[[1], [2], [3, 4]], [[5], [6]]])
    x, y, weights = next(tasks.Nottingham(tmp_path).batches("test", rng))
    assert [np.flatnonzero(keys).tolist() for keys in x[weights > 0]] == [[5], [1], [2]]
    assert [np.flatnonzero(keys).tolist() for keys in y[weights > 0]] == [[6], [2], [3, 4]]

    write_splits(tmp_path / "tracing", "statics2011", [{"skills": [7, 8, 9], "correct": [1, 0, 1]}])
    inputs, y, _ = next(tasks.Statics(tmp_path).batches("test", rng))
    assert [x[0].tolist() for x in inputs] == [[7, 8, 9], [0, 7, 8], [0, 2, 1]]
    assert y.ravel().tolist() == [1, 0, 1]


def test_the_area_under_the_curve_counts_a_tie_as_half(benchmark):
    score = benchmark("sequence_tasks").Statics.score
    logits, targets = np.array([[0.1], [0.4], [0.4], [0.8]]), np.array([[0], [0], [1], [1]])
    assert score(None, logits, targets) == 3.5 / 4


@pytest.mark.integration
def test_a_default_layer_learns_recall_in_150_batches(benchmark):
    script = benchmark("delta_recall")
    assert script.trained(script.DeltaNet, seed=0)[0] >= 99
