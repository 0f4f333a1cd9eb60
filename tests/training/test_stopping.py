"""Time limits, time budgets, signals and failures."""

import json
import os
import signal
import subprocess
import sys
import time
import types

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.storage.checkpoint import Checkpoint
from keras_attnmem.training import clock
from tests.helpers import FIXTURES, ROOT, assert_close, integration, slow
from tests.storage.unfinished_runs import RUNS, fit


def at_step_end(function):
    return [keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: function(step))]


class SecondsBySteps(keras.callbacks.Callback):
    """The trainer's clock, in which a step takes a second and nothing else takes any time."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.rates, start = [], time.monotonic()
        fake = types.SimpleNamespace(monotonic=lambda: start + len(self.rates))
        monkeypatch.setattr(clock, "time", fake)

    def on_train_batch_end(self, step, logs=None):
        self.rates.append(float(self.model.optimizer.learning_rate))


@pytest.mark.parametrize("name", [integration("lm"), slow("algorithm"), slow("qa")])
def test_a_budget_holds_the_whole_schedule(name, monkeypatch):
    steps = SecondsBySteps(monkeypatch)
    _, result = fit(name, epochs=1000, budget_minutes=1, callbacks=[steps])
    assert result["finished"] and 58 <= len(steps.rates) <= 62
    assert steps.rates[-1] < max(steps.rates) / 7 and steps.rates[20] == max(steps.rates)


def test_a_budget_counts_the_whole_run_and_a_limit_one_call(monkeypatch, tmp_path):
    calls = []
    for limit in (0.5, None):
        calls.append(SecondsBySteps(monkeypatch))
        options = {"budget_minutes": 1, "max_minutes": limit, "callbacks": calls[-1:]}
        _, result = fit("algorithm", epochs=1000, restarts=2, run_folder=tmp_path, **options)
        assert result["finished"] == (limit is None)
    assert [len(call.rates) for call in calls] == pytest.approx([30, 30], abs=2)
    assert {row["restart"] for row in result["log"]} == {1, 2}


@pytest.mark.parametrize(
    "name", [integration(n) if n in ("algorithm", "translate") else slow(n) for n in RUNS]
)
def test_ctrl_c_keeps_the_place_within_the_epoch(name, tmp_path):
    steps, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(step):
        steps.append(step)
        if len(steps) == 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fit(name, run_folder=tmp_path, callbacks=at_step_end(interrupt))
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    resumed, result = fit(name, run_folder=tmp_path, callbacks=at_step_end(interrupt))
    whole, expected = fit(name)
    assert steps == [*range(len(steps) // 2)] * 2
    assert_close(resumed.model.get_weights(), whole.model.get_weights(), 1e-6)
    assert [r["loss"] for r in result["log"]] == pytest.approx([r["loss"] for r in expected["log"]])


@pytest.mark.integration
def test_sigterm_saves_the_command_and_says_so(tmp_path):
    options = "--cell lstm --controller-units 4 --steps-per-epoch 60000 --out".split()
    command = [sys.executable, "-m", "keras_attnmem", "train", "algorithm", *options, tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, cwd=ROOT) as process:
        shown = b""
        while b" left" not in shown and process.poll() is None:
            shown += os.read(process.stderr.fileno(), 4096)
        process.terminate()
        errors = process.communicate()[1].decode()
    assert b"epoch 1/20, step" in shown
    assert process.returncode == 143 and "trains on from here" in errors
    progress = Checkpoint.from_bytes((tmp_path / "checkpoint.npz").read_bytes()).progress
    assert progress["epoch"] == 0 and progress["step"] > 1
    assert ka.load(tmp_path).predict(np.zeros((2, 9)))["outputs"].shape == (2, 8)


@pytest.mark.parametrize("failure", ["callback", "checkpoint"])
def test_a_failed_fit_leaves_a_trained_task_as_it_was(failure, tmp_path):
    task, text = ka.load(FIXTURES / "unfinished-runs" / "lm"), ["other words"] * 20
    before = task.next_words("Le")
    options = {"epochs": 1, "run_folder": tmp_path, "verbose": False}
    with pytest.raises(ZeroDivisionError):
        task.fit(text, callbacks=at_step_end(lambda step: 1 / (step - 3)), **options)
    if failure == "checkpoint":
        (tmp_path / "checkpoint.npz").write_bytes(b"PK")
        with pytest.raises(ka.InputError, match="damaged"):
            task.fit(text, **options)
    assert task.next_words("Le") == before
    assert ka.load(task.save(tmp_path / "after.keras")).next_words("Le") == before


def test_a_fit_that_fails_before_any_step_leaves_no_random_network():
    task = ka.LanguageModel(units=4, embedding_size=4)
    with pytest.raises(ka.InputError, match="own schedule"):
        task.fit(["a b"], callbacks=[keras.callbacks.ReduceLROnPlateau()])
    with pytest.raises(ka.InputError, match="is not trained"):
        task.predict("a")


def test_tensorboard_gets_each_epoch_with_its_date(tmp_path):
    started = time.time()
    fit("algorithm", run_folder=tmp_path)
    (file,) = tmp_path.glob("events.*")
    found = [
        (event.step, event.wall_time >= int(started), value.simple_value)
        for event in tf.compat.v1.train.summary_iterator(str(file))
        for value in event.summary.value
        if value.tag == "val_loss"
    ]
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert found == [(row["epoch"], True, pytest.approx(row["val_loss"])) for row in rows]
