import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.ops import allocation_weights
from keras_attnmem.serving.session import run_in_session
from tests.helpers import assert_close, normal

USAGE = np.full((2, 16), 0.005, "float32")


def allocate(usage):
    """A graph rounds the usage of the last slot one bit lower than an eager call does."""
    last_bit = tf.one_hot(15, 16) * np.spacing(USAGE[0, 0])
    return allocation_weights(usage if tf.executing_eagerly() else usage - last_bit)


def test_a_tie_that_rounding_breaks_another_way_is_published_with_a_warning(tmp_path, caplog):
    assert ka.export(allocate, tmp_path, sample=USAGE).name == "1"
    assert "in another order in ['outputs']" in caplog.text


def test_a_dncs_state_and_trace_are_published_whichever_slots_they_take(tmp_path):
    inputs, dnc, x = (
        keras.Input((None, 7)),
        ka.DNC(8, 24, 12, 2, return_state=True),
        normal(4, 12, 7),
    )
    model = keras.Model(inputs, dnc(inputs))
    targets = {"state": model, "trace": lambda x: dnc.trace(x)}
    version = ka.export(targets, tmp_path, sample=dict.fromkeys(targets, x))
    replies = run_in_session(version, {"state": {"inputs": x}, "trace": {"x": x}})
    assert_close(replies["state"]["outputs_0"], model(x)[0])
    assert_close(replies["trace"]["reads"], dnc.trace(x)["reads"])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.gather(x, tf.random.shuffle(tf.range(16)), axis=1),
        lambda x: tf.gather(x, np.random.permutation(16), axis=1),
        lambda x: x if tf.executing_eagerly() else x[:, ::-1] + 1,
        lambda x: x if tf.executing_eagerly() else x[::-1],
        lambda x: (x if tf.executing_eagerly() else x[::-1])[:, 0],
        lambda x: tf.cast(x if tf.executing_eagerly() else x[:, ::-1], "int32"),
    ],
    ids=["random", "random-in-python", "values", "rows", "rows-of-scalars", "ids"],
)
def test_any_other_difference_is_refused(function, tmp_path):
    with pytest.raises(ka.InputError, match="differs from the Keras model's"):
        ka.export(function, tmp_path, sample=np.arange(32, dtype="float32").reshape(2, 16))
    assert not list(tmp_path.iterdir())
