"""`DNC` and `NTM` around a user's cell."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from tests.helpers import assert_close, normal, randomize
from tests.layers.cases import SMALL

X = normal(2, 5, 4)


@keras.saving.register_keras_serializable("tests")
class Doubling(ka.DNCCell):
    def call(self, inputs, states, training=False):
        return super().call(2 * inputs, states, training=training)


def model_of(layer):
    model = keras.Sequential([keras.Input((None, 4)), layer])
    randomize(model)
    return model


def test_a_subclasss_call_is_honoured_on_every_path(tmp_path):
    model_of(ka.DNC(Doubling(3, **SMALL), return_sequences=True)).save(tmp_path / "own.keras")
    own = keras.saving.load_model(tmp_path / "own.keras")
    plain = model_of(ka.DNC(3, **SMALL, return_sequences=True))
    for training in (False, True):
        assert_close(own(X, training=training), plain(2 * X))
    assert_close(own.layers[0].trace(X), plain.layers[0].trace(2 * X))
    served = tf.saved_model.load(ka.export(own, tmp_path)).signatures
    state = np.zeros((2, sum(own.layers[0].state_size)), "float32")
    assert_close(served["serving_default"](inputs=X)["outputs"], plain(2 * X))
    assert_close(served["step"](inputs=X[:, 0], state=state)["outputs"], plain(2 * X)[:, 0])


@pytest.mark.parametrize("make", [lambda: ka.NTMCell(3, **SMALL), lambda: keras.layers.GRUCell(3)])
def test_any_cell_runs_as_in_keras_rnn(make):
    assert_close(model_of(ka.NTM(cell=make()))(X), model_of(keras.layers.RNN(make()))(X))


@pytest.mark.parametrize("given", [{"memory_size": 9}, {"use_links": False}])
def test_arguments_for_a_cell_beside_a_cell_are_refused(given):
    with pytest.raises(ka.InputError, match=f"`{next(iter(given))}` has no use"):
        ka.DNC(ka.DNCCell(3), **given)


def test_a_call_that_changes_the_state_is_traced_as_it_runs():
    class Unlinked(ka.DNCCell):
        def call(self, inputs, states):
            *others, links = states
            output, new = super().call(inputs, [*others, 0 * links])
            return output, [x + 0 for x in new]

    layer = model_of(ka.DNC(Unlinked(3, **SMALL), return_sequences=True)).layers[0]
    state, reads = layer.cell.get_initial_state(2), []
    for step in range(X.shape[1]):
        _, state = layer.cell(X[:, step], state)
        reads.append(state[3])
    assert_close(np.reshape(layer.trace(X)["reads"], (2, 5, -1)), np.stack(reads, axis=1))
