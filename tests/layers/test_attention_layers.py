"""The attention and memory-network layers against the NumPy readings and finite differences."""

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from tests.helpers import assert_close, check, normal, randomize
from tests.reference import attention as paper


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


@pytest.mark.parametrize("score", ["dot", "general", "concat"])
@pytest.mark.parametrize("use_scale", [False, True])
def test_luong(score, use_scale):
    def reference(query, values, keys, *weights):
        return paper.luong(query, values, keys, *weights, scale=0.5 if use_scale else 1)

    inputs = [normal(2, 4), normal(2, 5, 3), normal(2, 5, 4 if score == "dot" else 6)]
    check(ka.LuongAttention(score, use_scale), inputs, reference, return_attention_scores=True)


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


def test_hop_with_gate_order_and_activation():
    class Hop(keras.Layer):
        def __init__(self):
            super().__init__()
            self.hop = ka.MemN2NHop(use_gate=True, use_order=True, activation="relu")

        def call(self, u, m, c, previous):
            return self.hop(u, m, c, return_attention_scores=True, previous_weights=previous)

    inputs = [normal(2, 4), normal(2, 5, 4), normal(2, 5, 4, seed=1), abs(normal(2, 5))]
    check(Hop(), inputs, paper.ordered_gated_hop)
    with pytest.raises(ka.InputError, match="use_order=True"):
        ka.MemN2NHop()(*inputs[:3], previous_weights=inputs[3])


@pytest.mark.parametrize(("num_hops", "width"), [(1, 3), (3, 4), (2, 3)])
def test_key_value_memory(num_hops, width):
    layer, query = ka.KeyValueMemory(num_hops), normal(2, 4)

    def reference(query, keys, values, *weights):
        return paper.key_value(
            query, keys, values, weights[: num_hops - 1], *weights[num_hops - 1 :]
        )

    check(
        layer,
        [query, normal(2, 5, 4), normal(2, 5, width, seed=1)],
        reference,
        return_attention_scores=True,
    )
    shared, mask = [normal(5, 4), normal(5, width, seed=1)], normal(5) > -0.5
    copied = [np.stack([x, x]) for x in (*shared, mask)]
    assert_close(layer(query, *shared, mask), layer(query, *copied))
    assert_close(layer(query, *shared, copied[2]), layer(query, *(x[mask] for x in shared)))


@pytest.mark.parametrize("mode", ["attention", "key-value", "key-value-predict"])
def test_window_attention_whole_and_in_pieces(mode):
    layer, x = ka.WindowAttention(3, mode), normal(2, 7, 6)
    check(layer, [x], lambda *values: paper.window(mode, 3, *values), return_attention_scores=True)
    assert_close(layer(x[:, 2:], past=x[:, :2]), layer(x)[:, 2:])
    assert_close(layer(x[:, 5:], past=x[:, 2:5]), layer(x)[:, 5:])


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
    with pytest.raises(ValueError, match=r"Received: 3 and 4. Use score='general'"):
        ka.LuongAttention("dot")(normal(2, 3), normal(2, 5, 4))
    with pytest.raises(ValueError, match=r"`input_memory` must .* d=3, as `query` has"):
        ka.MemN2NHop()(normal(2, 3), normal(2, 5, 4), normal(2, 5, 4))
