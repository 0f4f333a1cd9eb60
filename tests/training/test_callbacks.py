"""Keras's callbacks act, or are refused with the reason."""

import keras
import pytest
from keras.callbacks import (
    BackupAndRestore,
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
)

import keras_attnmem as ka
from tests.helpers import integration, python, slow
from tests.storage.unfinished_runs import RUNS, fit


@pytest.mark.parametrize("name", [slow("algorithm"), integration("qa")])
def test_a_rate_that_is_reduced_on_a_plateau_stays_reduced(name):
    plateau = ReduceLROnPlateau(factor=0.1, patience=1, min_delta=1e9)
    plain, reduced = (fit(name, epochs=4, callbacks=c)[1]["log"] for c in ([], [plateau]))
    ratios = [b["learning_rate"] / a["learning_rate"] for a, b in zip(plain, reduced, strict=True)]
    assert ratios == pytest.approx([1, 1, 0.1, 0.01])


@pytest.mark.slow
def test_a_scheduler_and_early_stopping_act():
    scheduler = LearningRateScheduler(lambda epoch, _: 0.5**epoch / 64)
    stopping = EarlyStopping("learning_rate", mode="max", patience=2, restore_best_weights=True)
    _, result = fit("algorithm", epochs=9, callbacks=[scheduler, stopping])
    assert [row["learning_rate"] for row in result["log"]] == [1 / 64, 1 / 128, 1 / 256]
    assert result["finished"] and result["best"]["val_loss"] == result["log"][0]["val_loss"]


def test_the_epoch_chosen_by_a_callbacks_own_metric_survives_a_pause(tmp_path):
    def callbacks():
        own = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs: logs.update(own=-abs(epoch - 1))
        )
        return [own, EarlyStopping("own", mode="max", patience=9, restore_best_weights=True)]

    pause = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (epoch - 3))
    with pytest.raises(ZeroDivisionError):
        fit("algorithm", epochs=5, run_folder=tmp_path, callbacks=[*callbacks(), pause])
    _, result = fit("algorithm", epochs=5, run_folder=tmp_path, callbacks=callbacks())
    assert result["best"] == result["log"][1] and len(result["log"]) == 5


@pytest.mark.integration
def test_stopping_in_linear_start_reports_the_network_that_is_kept():
    valid, stop = RUNS["qa"][2][:60], EarlyStopping(min_delta=9, restore_best_weights=True)
    task, result = fit("qa", epochs=60, validation_data=valid, callbacks=[stop])
    assert task.evaluate(valid)["accuracy_without_threshold"] == result["best"]["val_accuracy"]


class SettingTheRate(keras.callbacks.Callback):
    def on_train_batch_begin(self, step, logs=None):
        self.model.optimizer.learning_rate = 0.5


@pytest.mark.parametrize(
    ("name", "callback", "options", "message"),
    [
        ("lm", ReduceLROnPlateau(), {}, "own schedule.*ReduceLROnPlateau"),
        ("lm", SettingTheRate(), {}, "own schedule.*a callback"),
        ("algorithm", EarlyStopping("val_auc", mode="max"), {}, "'val_auc'.*one of: .*val_loss"),
        ("algorithm", BackupAndRestore("unused"), {}, "Give `run_folder`"),
        ("algorithm", LearningRateScheduler(min), {"budget_minutes": 1}, "counts epochs"),
        ("algorithm", print, {}, "a list of Keras callbacks"),
    ],
)
def test_one_that_could_not_act_is_refused(name, callback, options, message):
    with pytest.raises(ka.InputError, match=message):
        fit(name, callbacks=[callback], **options)


LOADING = """
import sys, keras, keras_attnmem
print(*(keras.saving.load_model(file).count_params() for file in sys.argv[1:]))
"""


@pytest.mark.slow
def test_each_tasks_model_checkpoint_loads_after_a_bare_import(tmp_path):
    files = {name: tmp_path / f"{name}.keras" for name in RUNS}
    tasks = [fit(n, epochs=1, callbacks=[ModelCheckpoint(file)])[0] for n, file in files.items()]
    counts = python("-c", LOADING, *files.values()).stdout.split()
    assert counts == [str(task.model.count_params()) for task in tasks]
