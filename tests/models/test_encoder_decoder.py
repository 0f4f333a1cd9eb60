import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_attnmem.models import EncoderDecoder
from keras_attnmem.models.encoder_decoder import DESIGNS
from keras_attnmem.models.recurrence import Recurrence
from keras_attnmem.text.subwords import previous_ids
from keras_attnmem.training.losses import target_losses
from tests.helpers import assert_close, normal, randomize

SOURCE = tf.constant([[3, 4, 5, 2], [6, 2, 0, 0]])
TARGET = tf.constant([[4, 2, 0], [3, 5, 2]])


def small(design, **options):
    model = EncoderDecoder(7, 6, design, units=6, embedding_size=5, dropout=0, **options)
    randomize(model)
    return model


@pytest.mark.parametrize("design", ["cho", "sutskever", "bahdanau", "luong", "default"])
def test_steps_equal_the_whole_and_padding_changes_nothing(design):
    model = small(design)
    logits = model({"source": SOURCE, "previous": previous_ids(TARGET)})
    step, state = model.start(SOURCE[1:, :2])
    for t in range(3):
        log_probs, state = step(previous_ids(TARGET)[1:, t], state)
        assert_close(log_probs, tf.nn.log_softmax(logits[1:, t]))
    assert state[0].shape == (1, 2 if DESIGNS[design].order else 0)


@pytest.mark.parametrize(("design", "cell"), [("default", "gru"), ("cho", "lstm")])
def test_the_quick_loss_and_its_gradients_equal_keras_own_on_real_tokens(design, cell):
    model = small(design, cell=cell)

    def plain():
        logits = model({"source": SOURCE, "previous": previous_ids(TARGET)})
        losses = keras.losses.categorical_crossentropy(tf.one_hot(TARGET, 6), logits, True, 0.1)
        return losses[TARGET > 0]

    def with_gradients(losses):
        with tf.GradientTape() as tape:
            found = losses()
            total = tf.reduce_sum(found * normal(5))
        return [found, *map(tf.convert_to_tensor, tape.gradient(total, model.trainable_weights))]

    quick = tf.function(with_gradients, autograph=False)
    padded = [tf.pad(x, [[0, 0], [0, 2]]) for x in (SOURCE, TARGET)]
    assert_close(quick(lambda: target_losses(model, *padded, 0.1, True)), with_gradients(plain))


@pytest.mark.parametrize(("name", "layer"), [("gru", "GRU"), ("lstm", "LSTM")])
def test_the_recurrence_is_keras_own(name, layer):
    ours, x, mask = Recurrence(name, 3, go_backwards=True), normal(2, 4, 5), SOURCE > 0
    theirs = keras.layers.RNN(getattr(keras.layers, layer + "Cell")(3), True, True, True)
    ours.build(x.shape), theirs.build(x.shape)
    randomize(ours), randomize(theirs)
    outputs, *state = theirs(x, mask=mask)
    assert_close(ours(x, is_real=mask), [outputs[:, ::-1], *state])


def test_it_is_an_ordinary_keras_model(tmp_path):
    model, inputs = small("luong"), {"source": SOURCE, "previous": previous_ids(TARGET)}
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True, ignore_class=0))
    first, second = (model.train_on_batch(inputs, TARGET) for _ in range(2))
    assert np.isfinite(first) and second < first
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), model(inputs))


def test_padding_counts_in_no_metric():
    model = small("luong")
    inputs = {"source": SOURCE, "previous": tf.where(TARGET > 0, previous_ids(TARGET), 0)}
    best = np.argmax(model(inputs), axis=-1)
    labels = np.where(TARGET > 0, best, (best + 1) % 6)  # Only the padding is wrong.
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    assert model.test_on_batch(inputs, labels, return_dict=True)["accuracy"] == 1


def test_dot_attention_names_the_option_that_does_not_fit():
    with pytest.raises(ValueError, match="`attention` 'dot' needs a memory as wide as `units`"):
        small("bahdanau", attention="dot")
