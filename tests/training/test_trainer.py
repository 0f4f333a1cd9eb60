"""Seeds, restarts, resuming and stopping, which every task shares."""

import json
import signal
import subprocess
import sys
import time

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.data import generate_stories
from keras_attnmem.tasks import registry
from keras_attnmem.training import trainer
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import assert_close, python

STORIES = generate_stories(120)


def fit(settings=None, **options):
    task = ka.QuestionAnswerer(**{"model": "memn2n", "num_hops": 1, **(settings or {})})
    return task, task.fit(STORIES, **{"epochs": 6, "verbose": False, **options})


def at_epoch_end(function):
    return [keras.callbacks.LambdaCallback(on_epoch_end=function)]


@pytest.mark.integration
def test_an_interrupted_run_resumes_to_the_very_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    whole, result = fit(restarts=2)
    calls = []

    def interrupt(epoch, logs):
        calls.append(epoch)
        if len(calls) == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(restarts=2, run_folder=tmp_path, callbacks=at_epoch_end(interrupt))
    assert ka.load(tmp_path).predict("", "")["confidence"] > 0
    fit(restarts=2, run_folder=tmp_path, callbacks=at_epoch_end(interrupt))
    assert calls == [*range(6)] * 2
    assert_close(ka.load(tmp_path).model.get_weights(), whole.model.get_weights(), 0)
    log = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["loss"] for row in log] == [row["loss"] for row in result["log"]]

    (tmp_path / "task.keras").unlink()
    fit(restarts=2, run_folder=tmp_path, callbacks=at_epoch_end(interrupt))
    assert len(calls) == 12  # A finished run trains no more, and has its task again.
    assert (tmp_path / "task.keras").exists()
    with pytest.raises(ka.InputError, match="another run, which differs in: seed"):
        fit(restarts=2, run_folder=tmp_path, seed=1)


def test_restarts_differ_and_the_best_on_held_out_data_is_kept():
    held_out = generate_stories(50, seed=1)
    task, result = fit(restarts=3, validation_data=held_out)
    assert len({row["loss"] for row in result["log"] if row["epoch"] == 1}) == 3
    best = max(row["val_accuracy"] for row in result["log"] if row["epoch"] > 1)
    assert (
        task.evaluate(held_out)["accuracy_without_threshold"]
        == result["best"]["val_accuracy"]
        == best
    )


@pytest.mark.parametrize(("recipe", "restarts"), [("default", {1}), ("paper", {1, 2})])
def test_only_the_default_recipe_ends_its_restarts_at_a_solved_task(recipe, restarts):
    rows = [(f"Ada went to the {room}.", "Where is Ada?", room) for room in ("attic", "hall")]
    task = ka.QuestionAnswerer(model="memn2n", num_hops=1, recipe=recipe)
    result = task.fit(rows * 200, epochs=30, restarts=2, verbose=False)
    assert result["finished"] and {row["restart"] for row in result["log"]} == restarts


@pytest.mark.slow
def test_select_train_keeps_the_restart_with_the_least_training_error():
    finals = []
    task = ka.QuestionAnswerer(num_hops=1, recipe="paper", select="train")
    record = keras.callbacks.LambdaCallback(
        on_train_end=lambda _: finals.append(task.evaluate(STORIES)["accuracy_without_threshold"])
    )
    task.fit(
        STORIES,
        generate_stories(5, seed=1),
        epochs=6,
        restarts=4,
        callbacks=[record],
        verbose=False,
    )
    assert len(set(finals)) > 1 and task.evaluate(STORIES)["accuracy_without_threshold"] == max(
        finals
    )


def test_a_time_limit_leaves_a_usable_run_that_resumes_exactly(tmp_path):
    paper = {"recipe": "paper"}
    _, result = fit(paper, max_minutes=1e-6, run_folder=tmp_path)
    assert not result["finished"] and len(result["log"]) == 1
    assert not any(switch.numpy() for switch in ka.load(tmp_path).model.non_trainable_weights)
    fit(paper, run_folder=tmp_path)
    resumed = ka.load(tmp_path).model.get_weights()
    same, other = (fit(paper, seed=seed)[0].model.get_weights() for seed in (0, 1))
    assert_close(resumed, same, 0)
    assert not np.allclose(resumed[0], other[0])


class Poison(keras.callbacks.Callback):
    """Spoils the weights once, after the third epoch."""

    is_spent = False

    def on_epoch_end(self, epoch, logs=None):
        if epoch == 2 and not self.is_spent:
            self.is_spent = True
            self.model.set_weights([np.nan * w for w in self.model.get_weights()])


def test_a_loss_that_is_not_finite_ends_its_restart_and_keeps_the_best_weights(tmp_path):
    with pytest.raises(ka.InputError, match="stopped being finite in epoch 4.*were kept"):
        fit(run_folder=tmp_path, callbacks=[Poison()])
    assert all(np.isfinite(w).all() for w in ka.load(tmp_path).model.get_weights())
    _, result = fit(restarts=2, callbacks=[Poison()])
    assert [row["restart"] for row in result["log"]] == [1] * 3 + [2] * 6


def test_a_task_that_ranks_only_its_last_weights_keeps_finite_ones_too(tmp_path):
    with pytest.raises(ka.InputError, match="stopped being finite in epoch 4.*were kept"):
        pairs = [("Hi.", "Hello."), ("Hey.", "Hello."), ("Bye.", "Go.")]
        ka.Responder(units=4).fit(pairs, run_folder=tmp_path, callbacks=[Poison()], verbose=False)
    assert all(np.isfinite(w).all() for w in ka.load(tmp_path).model.get_weights())


def test_an_interrupt_in_linear_start_restores_the_softmax_and_checkpoints_reload(tmp_path):
    def interrupt(epoch, logs):
        raise KeyboardInterrupt

    task = ka.QuestionAnswerer(model="memn2n", num_hops=1)
    callbacks = [keras.callbacks.ModelCheckpoint(tmp_path / "net.keras"), *at_epoch_end(interrupt)]
    with pytest.raises(KeyboardInterrupt):
        task.fit(STORIES, callbacks=callbacks, verbose=False)
    assert not any(switch.numpy() for switch in task.model.non_trainable_weights)
    reloaded = keras.saving.load_model(tmp_path / "net.keras")
    assert_close(reloaded.trainable_weights, task.model.trainable_weights, 0)


@pytest.mark.integration
def test_a_killed_command_resumes(tmp_path):
    file, run = tmp_path / "stories.jsonl", tmp_path / "run"
    file.write_text("\n".join(json.dumps(example._asdict()) for example in STORIES))
    command = ["-m", "keras_attnmem", "train", "qa", "--train", file, "--restarts", "6"]
    command += ["--model", "memn2n", "--out"]
    process = subprocess.Popen([sys.executable, *command, run])
    while not (run / "checkpoint.npz").exists() and process.poll() is None:
        time.sleep(0.05)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    python(*command, run), python(*command, tmp_path / "whole")
    assert_close(*(ka.load(path).model.get_weights() for path in (run, tmp_path / "whole")), 0)


TASKS = [name for name in registry.TASKS if name != "documents"]  # That one has no batches.


def batches_of(name):
    turns = [("", "Hi.", "Hello.")]
    data = {"qa": STORIES, "dialog": turns, "lm": ["a b"], "algorithm": None}
    arguments = FitArguments(data.get(name, [turns[0][1:]]), epochs=1)
    return registry.task_class(name)()._prepare(arguments, None).batches(0, 0)


@pytest.mark.parametrize("task", TASKS)
def test_no_task_leaves_a_tuner_thread_for_the_end_of_fit_to_wait_on(task):
    assert batches_of(task).options().autotune.enabled is False


ABANDONING = """
import gc
from tests.training.test_trainer import TASKS, batches_of
for task in TASKS:
    cycle = [iter(batches_of(task))]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    gc.collect()
"""


@pytest.mark.slow
def test_batches_that_are_left_unread_are_collected_quietly():
    assert "Traceback" not in python("-c", ABANDONING, env={"TF_CPP_MIN_LOG_LEVEL": "0"}).stderr
