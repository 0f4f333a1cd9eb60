import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.tasks.algorithm.inference import scorer
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import assert_close, normal, serve


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("copy", "lstm"),
        *(pytest.param(*x, marks=pytest.mark.slow) for x in [("graph", "dnc"), ("recall", "ntm")]),
    ],
)
def test_trains_saves_and_exports(name, cell, tmp_path):
    task = ka.AlgorithmLearner(
        task=name, cell=cell, controller_units=16, batch_size=4, steps_per_epoch=15
    )
    log = task.fit(epochs=3, run_folder=tmp_path / "run", verbose=False)["log"]
    assert len({row["val_loss"] for row in log}) == 3
    x = normal(2, 9, ALGORITHMS[name].input_size)
    outputs = np.stack([row["outputs"] for row in task.predict(x)])
    loaded = ka.load(tmp_path / "run")
    assert_close(loaded.predict(x[0].tolist())["outputs"], outputs[0])
    version = loaded.export(tmp_path / "export")
    size = sum(sum(layer.state_size) for layer in task.model.layers if hasattr(layer, "cell"))
    first = {"inputs": x[:, 0], "state": np.zeros((2, size))}
    whole, step = serve(
        [(version, "serving_default", {"inputs": x}), (version, "step", first)], tmp_path
    )
    assert_close([whole["outputs"], step["outputs"]], [outputs, outputs[:, 0]])
    if cell == "lstm":
        with pytest.raises(ka.InputError, match="no memory"):
            task.evaluate(memory_size=9)
    else:
        assert loaded.with_memory_size(70).explain(x[0])["write_weights"].shape == (9, 1, 70)
    with pytest.raises(ka.InputError, match=r"`inputs` must be finite numbers of shape \[steps"):
        task.predict([[1, 2]])


def test_bit_errors_are_counted_per_sequence_on_answer_steps_only():
    def copier(x):  # Right but for one bit of each answer, and all wrong before the answers.
        shifted = tf.roll(x[..., :8], 6, axis=1)
        return (
            (2 * shifted - 1)
            * ([-1.0] + [1.0] * 7)
            * np.repeat([-1.0, 1.0], [6, 5])[:, None].astype("f")
        )

    x = keras.Input((11, 9))
    model = keras.Model(x, keras.layers.Lambda(copier, (11, 8))(x))
    scores = scorer(ALGORITHMS["copy"], model)([5], [0], 2, 4)
    assert (scores["bit_errors"], scores["accuracy"]) == (5, 0)


def test_lessons_advance_when_passed_and_mix_in_other_lengths():
    module = ka.AlgorithmLearner(task="graph", batch_size=1)._prepare(FitArguments(), None)
    module.on_epoch_begin(5, [{"val_accuracy": a} for a in (0.5, 0.96, 0.8, 0.99, 0.2)])
    lengths = [np.argmin(due[0, ::-1]) for *_, due in module.batches(0, 0).take(300)]
    assert set(lengths) == set(range(1, 21))
    assert np.mean(np.equal(lengths, 3)) == pytest.approx(0.2, abs=0.06)


def test_a_run_goes_on_with_the_recipe_that_it_stored():
    learner, stored = ka.AlgorithmLearner(task="copy"), {"optimizer": "adam", "epochs": 7}
    module = learner._prepare(arguments := FitArguments(recipe=stored), None)
    assert module.epochs == 7 and type(module.model.optimizer) is keras.optimizers.Adam
    assert stored.items() < arguments.recipe.items()


@pytest.mark.parametrize(("cell", "noise"), [("dnc", 0.15), ("ntm", 0)])
def test_the_dnc_alone_copies_from_noisy_inputs(cell, noise):
    module = ka.AlgorithmLearner(cell=cell)._prepare(FitArguments(), None)
    inputs, targets, due = next(module.batches(0, 0).as_numpy_iterator())
    clean = targets[:, due[0] > 0]
    assert np.std(inputs[:, : clean.shape[1], :8] - clean) == pytest.approx(noise, abs=0.03)


@pytest.mark.integration
@pytest.mark.parametrize("cell", ["dnc", "ntm"])
def test_a_memory_learns_to_copy(cell):
    task = ka.AlgorithmLearner(cell=cell)
    result = task.fit(epochs=8, verbose=False)
    assert result["best"]["val_bit_errors"] < 4  # Guessing makes 44.


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["dnc", "ntm"])
def test_the_defaults_learn_to_copy(cell):
    task = ka.AlgorithmLearner(cell=cell)
    task.fit(verbose=False)
    assert task.evaluate()["bit_errors"] < 0.1
    larger, cramped = task.evaluate(length=60), task.evaluate(length=60, memory_size=21)
    assert larger["memory_size"] >= 128 and larger["bit_errors"] < 1 < 50 < cramped["bit_errors"]
    assert task.evaluate(length=120)["bit_errors"] < 0.1
    print(cell, larger, cramped)
