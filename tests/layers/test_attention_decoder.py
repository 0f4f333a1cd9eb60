"""The decoder against the papers, with any cell, and step by step."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.layers import GRUCell, LSTMCell, SimpleRNNCell, StackedRNNCells

import keras_attnmem as ka
from tests.helpers import assert_close, check, normal, randomize
from tests.layers.cases import SMALL
from tests.reference import attention, decoders

WORDS, MEMORY = normal(2, 4, 3), normal(2, 5, 6)


@pytest.mark.parametrize("training", [False, True])
def test_bahdanau_order(training):
    def reference(words, memory, first, *weights):
        return decoders.bahdanau(
            words,
            [first],
            lambda x, state: decoders.gru(x, state, *weights[:3]),
            lambda query: attention.bahdanau(query, memory, memory, *weights[3:]),
        )

    class WithState(keras.Layer):
        def __init__(self):
            super().__init__()
            self.decoder = ka.AttentionDecoder(GRUCell(4), ka.BahdanauAttention(5))

        def call(self, words, memory, first):
            return self.decoder(
                words, memory, initial_state=first, return_attention_scores=True, training=training
            )

    check(WithState(), [WORDS, MEMORY, normal(2, 4)], reference)


@pytest.mark.parametrize(("training", "feeding"), [(False, True), (True, True), (True, False)])
def test_luong_order(training, feeding):
    def reference(words, memory, w_c, *weights):
        return decoders.luong(
            words,
            np.zeros((2, 4)),
            lambda x, state: decoders.lstm(x, state, *weights[:3]),
            lambda query: attention.luong(query, memory, memory, *weights[3:]),
            w_c,
            feeding,
        )

    layer = ka.AttentionDecoder(LSTMCell(4), ka.LuongAttention(), "luong", feeding)
    check(layer, [WORDS, MEMORY], reference, return_attention_scores=True, training=training)


CELLS = {
    "dnc": lambda: ka.DNCCell(4, **SMALL),
    "stack": lambda: StackedRNNCells([LSTMCell(3), GRUCell(4, dropout=0.2)]),
    "simple": lambda: SimpleRNNCell(4),
}


@pytest.mark.parametrize(
    ("cell", "order"), [("dnc", "bahdanau"), ("stack", "bahdanau"), ("simple", "luong")]
)
def test_any_cell_trains_and_steps_as_it_runs(cell, order):
    decoder = ka.AttentionDecoder(CELLS[cell](), ka.LuongAttention("concat"), order)
    inputs = [keras.Input((None, 3)), keras.Input((None, 6))]
    model = keras.Model(inputs, decoder(*inputs))
    randomize(model)
    before = model.get_weights()
    model.compile("sgd", lambda _, outputs: outputs**2)
    model.train_on_batch([WORDS, MEMORY], np.zeros((2, 4, 1)))
    assert not any(map(np.array_equal, before, model.get_weights()))

    outputs, weights = decoder(WORDS, MEMORY, return_attention_scores=True)
    step, state = decoder.start(MEMORY)
    state = [tf.repeat(x, 3, axis=0) for x in state]  # As three beams would be.
    for t in range(4):
        output, state = step(np.repeat(WORDS[:, t], 3, axis=0), state)
        assert_close([output[2::3], state[0][1::3]], [outputs[:, t], weights[:, t]])


def test_masked_steps_are_skipped_and_masks_are_passed_on():
    embed = keras.layers.Embedding(9, 3, mask_zero=True)
    decoder = ka.AttentionDecoder(GRUCell(4), ka.BahdanauAttention(5))
    pool = ka.AttentionPooling(2)
    padded = decoder(embed(np.array([[0, 1, 0, 2, 0]])), embed(np.array([[3, 4, 0]])))
    tight = decoder(embed(np.array([[1, 2]])), embed(np.array([[3, 4]])))
    assert_close([padded[:, 1::2], pool(padded)], [tight, pool(tight)])
    assert not padded.numpy()[:, ::2].any()
    step, state = decoder.start(embed(np.array([[3, 4, 0]])))
    assert_close(step(embed(np.array([1])), state)[0], tight[:, 0])


def test_a_wrong_state_is_named():
    decoder = ka.AttentionDecoder(LSTMCell(4), ka.LuongAttention())
    with pytest.raises(ka.InputError, match="not built"):
        decoder.start(MEMORY)
    with pytest.raises(ValueError, match=r"`initial_state` must be .* n = \[4, 4\]"):
        decoder(WORDS, MEMORY, initial_state=normal(2, 4))
