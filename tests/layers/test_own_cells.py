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
