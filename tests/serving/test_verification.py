import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.ops import allocation_weights

USAGE = np.full((2, 16), 0.005, "float32")


def allocate(usage):
    """A graph rounds the usage of the last slot one bit lower than an eager call does."""
    last_bit = tf.one_hot(15, 16) * np.spacing(USAGE[0, 0])
    return allocation_weights(usage if tf.executing_eagerly() else usage - last_bit)


def test_a_tie_that_rounding_breaks_another_way_is_published_with_a_warning(tmp_path, caplog):
    assert ka.export(allocate, tmp_path, sample=USAGE).name == "1"
    assert "'outputs' of the signature 'serving_default'" in caplog.text
    assert "in another order" in caplog.text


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
