"""The attention and memory-network layers against the NumPy readings and finite differences."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from tests.helpers import assert_close, assert_gradients, normal, randomize
from tests.reference import attention as paper


def check(layer, inputs, reference, **kwargs):
    """`reference(*inputs of one example, *weights)` gives the layer's outputs for it."""
    tensors = [tf.constant(x) for x in inputs]
    layer(*tensors, **kwargs)
    randomize(layer)
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = keras.tree.flatten(layer(*tensors, **kwargs))
        loss = sum(tf.reduce_sum(y * normal(*y.shape)) for y in outputs)

    def expected(values):
        batch, weights = values[: len(inputs)], values[len(inputs) :]
        rows = [reference(*row, *weights) for row in zip(*batch, strict=True)]
        return [np.array(column) for column in zip(*rows, strict=True)]

    values = [*inputs, *(w.numpy() for w in layer.trainable_weights)]
    assert_close(outputs, expected(values))
    assert_gradients(
        tape.gradient(loss, [*tensors, *layer.trainable_weights]),
        lambda v: sum(np.sum(y * normal(*y.shape)) for y in expected(v)),
        values,
    )


def test_bahdanau_with_one_query():
    def reference(query, values, *weights):
        return paper.bahdanau(query, values, values, *weights)

    check(
        ka.BahdanauAttention(6),
        [normal(2, 3), normal(2, 5, 4)],
        reference,
        return_attention_scores=True,
    )


def test_bahdanau_with_steps_and_keys():
    def reference(queries, *rest):
        return list(zip(*(paper.bahdanau(query, *rest) for query in queries), strict=True))

    inputs = [normal(2, 4, 3), normal(2, 5, 4), normal(2, 5, 7)]
    check(ka.BahdanauAttention(6), inputs, reference, return_attention_scores=True)


def test_pooling_is_bahdanau_with_a_learned_query():
    def reference(values, query, u, v):
        return paper.bahdanau(query, values, values, np.eye(6), u, 0, v)

    check(ka.AttentionPooling(6), [normal(2, 5, 4)], reference, return_attention_scores=True)


@pytest.mark.parametrize("encoding", ["position", "centered", "bag"])
@pytest.mark.parametrize("num_positions", [None, 3, 8])
def test_sentence_encoder(encoding, num_positions):
    layer = ka.SentenceEncoder(encoding, num_positions)
    check(layer, [normal(2, 5, 4)], lambda x: [paper.sentence(x, encoding, num_positions)])


@pytest.mark.parametrize(("kernel", "min_slots"), [(False, 0), (True, 3), (False, 9)])
def test_hop(kernel, min_slots):
    check(
        ka.MemN2NHop(use_query_kernel=kernel, min_slots=min_slots),
        [normal(2, 4), normal(2, 5, 4), normal(2, 5, 4, seed=1)],
        lambda *values: paper.hop(*values, min_slots=min_slots),
        return_attention_scores=True,
    )


def test_embedding_masks_reach_every_layer():
    story, question = keras.Input((None, None), dtype="int32"), keras.Input((None,), dtype="int32")
    embed = keras.layers.Embedding(9, 4, mask_zero=True)
    memory, query = ka.SentenceEncoder()(embed(story)), ka.SentenceEncoder()(embed(question))
    per_word = ka.BahdanauAttention(3)(embed(question), memory)
    outputs = [ka.MemN2NHop()(query, memory, memory), ka.AttentionPooling(3)(per_word)]
    model = keras.Model([story, question], outputs)
    randomize(model)
    tight = [np.array([[[1, 2], [3, 4]]]), np.array([[5, 6]])]
    padded = [np.pad(x, [(0, 0)] + [(0, 2)] * (x.ndim - 1)) for x in tight]
    assert_close(model(padded), model(tight))


def test_a_query_after_a_sequence_does_not_mask_the_weights_wrongly():
    query = keras.layers.Embedding(9, 4, mask_zero=True)(np.array([[1, 2, 0]]))
    context, weights = ka.BahdanauAttention(3)(query, normal(1, 5, 4), return_attention_scores=True)
    pool = ka.AttentionPooling(2)
    assert_close(pool(context), pool(context[:, :2]))
    assert weights.shape == (1, 3, 5)


def test_axes_that_disagree_are_named():
    with pytest.raises(ValueError, match=r"`key` must .* slots=5, as `value` has.*\(2, 6, 4\)"):
        ka.BahdanauAttention(3)(normal(2, 4), normal(2, 5, 4), normal(2, 6, 4))
    with pytest.raises(ValueError, match=r"`input_memory` must .* d=3, as `query` has"):
        ka.MemN2NHop()(normal(2, 3), normal(2, 5, 4), normal(2, 5, 4))
