"""Attentions that are built on the public hooks: ours, and a user's own."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import keras_attnmem as ka
from tests.helpers import arrays, assert_close, check, integration, normal, randomize, serve, slow
from tests.reference import attention as paper

WORDS, MEMORY, KEYS = normal(2, 4, 3), normal(2, 5, 4), normal(2, 5, 4, seed=1)
MASK = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], bool)


@keras.saving.register_keras_serializable("tests")
class Nearest(ka.Attention):
    def compute_scores(self, query, key):
        return -ops.sum(ops.square(query[:, :, None] - key[:, None]), axis=-1)


@keras.saving.register_keras_serializable("tests")
class Forgetful(ka.Attention):
    """It has a layer that it never builds, a state, and an argument but no `get_config`."""

    def __init__(self, penalty=0.0, **kwargs):
        super().__init__(**kwargs)
        self.factor, self.projection = -penalty, layers.Dense(4)

    def project_keys(self, key):
        return self.projection(key)

    def get_initial_state(self, batch_size, num_slots):
        return [ops.zeros((batch_size, num_slots))]

    def compute_scores(self, query, key, last):
        return ops.einsum("btd,bsd->bts", query, key) + self.factor * last

    def update_state(self, weights, last):
        return [weights]


@keras.saving.register_keras_serializable("tests")
class Rescored(ka.BahdanauAttention):
    """It leaves a kernel that its parent declares to the ordinary product."""

    def compute_scores(self, query, key):
        return ops.einsum("btd,du,bsu->bts", query, self.query_kernel, key)


class Doubling(ka.LuongAttention):
    def call(self, query, value, key=None, **kwargs):
        return super().call(2 * query, value, key, **kwargs)


PAPERS = {
    "local-m": (lambda: ka.LocalAttention("monotonic", 1), paper.local, [1]),
    "local-p": (lambda: ka.LocalAttention("predictive", 2), paper.local, [2]),
    "location": (lambda: ka.LocationSensitiveAttention(6, 2, 3), paper.location_sensitive, []),
    "coverage": (lambda: ka.CoverageAttention(6), paper.coverage, []),
    "multi-head": (lambda: ka.MultiHeadAttention(2, 3), paper.multi_head, [2]),
}
OWN = {"nearest": Nearest, "forgetful": lambda: Forgetful(3.0), "rescored": lambda: Rescored(5)}
ALL = OWN | {name: make for name, (make, *_) in PAPERS.items()}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", PAPERS)
def test_against_the_paper(name, training):
    make, reference, arguments = PAPERS[name]
    check(
        make(),
        [normal(2, 7, 3), MEMORY],
        lambda queries, values, *weights: reference(queries, values, *arguments, *weights),
        return_attention_scores=True,
        training=training,
    )


def decoder_of(attention, **options):
    decoder = ka.AttentionDecoder(layers.GRUCell(4), attention, **options)
    decoder(WORDS, MEMORY, key=KEYS)
    randomize(decoder)
    return decoder


@pytest.mark.parametrize("name", ALL)
def test_a_decoder_attends_as_the_layer_does_alone_and_trains_on_the_plain_gradient(name):
    decoder, found = decoder_of(ALL[name]()), []
    sources = [weight.value for weight in decoder.trainable_weights]
    for training in (False, True):
        with tf.GradientTape() as tape:
            given = {"key": KEYS, "return_attention_scores": True, "training": training}
            outputs, weights = decoder(WORDS, MEMORY, MASK, **given)
            loss = tf.reduce_sum(outputs * normal(*outputs.shape))
        found.append(tape.gradient(loss, sources, unconnected_gradients="zero"))
    assert_close(*found)
    queries = np.pad(outputs[:, :-1, :4], [(0, 0), (1, 0), (0, 0)])
    alone = decoder.attention(queries, MEMORY, KEYS, MASK, return_attention_scores=True)
    assert_close([outputs[..., 4:], weights], alone)


@pytest.mark.parametrize("name", ["nearest", "forgetful", "local-m", "location", "multi-head"])
def test_each_beam_keeps_its_own_state(name):
    decoder, vectors, kernel = decoder_of(ALL[name]()), normal(5, 3), normal(8, 5)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 4])], autograph=False)
    def searched(memory):
        advance, first = decoder.start(memory, MASK, key=memory)

        def step(ids, state):
            outputs, state = advance(tf.gather(vectors, ids), state)
            return tf.nn.log_softmax(outputs @ kernel), state

        options = {"start_id": 0, "end_id": 0, "max_length": 4, "beam_width": 4}
        return ka.search.beam_search(step, first, **options)

    found = searched(MEMORY)
    for beam in range(4):
        ids = found.ids[:, beam].numpy()
        outputs = decoder(vectors[np.pad(ids[:, :-1], [(0, 0), (1, 0)])], MEMORY, MASK, key=MEMORY)
        gains = tf.gather(tf.nn.log_softmax(outputs @ kernel), ids, batch_dims=2).numpy()
        totals = [row[: n + 1].sum() for row, n in zip(gains, found.lengths[:, beam], strict=True)]
        assert_close(found.log_probs[:, beam], np.array(totals))


@pytest.mark.parametrize("name", [slow("forgetful"), integration("nearest")])
def test_an_own_attention_is_saved_and_exported(name, tmp_path):
    inputs = {"words": keras.Input((None, 3)), "memory": keras.Input((None, 4))}
    decoder = ka.AttentionDecoder(layers.GRUCell(4), OWN[name](), "luong")
    decoded = decoder(inputs["words"], inputs["memory"])
    model = keras.Model(inputs, OWN[name]()(decoded, inputs["memory"]))
    randomize(model)
    model.save(tmp_path / "model.keras")
    loaded, data = keras.saving.load_model(tmp_path / "model.keras"), [WORDS, MEMORY]
    request = dict(zip(inputs, data, strict=True))
    (reply,) = serve([(ka.export(loaded, tmp_path), "serving_default", request)], tmp_path)
    assert_close(reply["outputs"], model(request))


def test_a_decoder_honours_an_overridden_call():
    doubling, plain = decoder_of(Doubling()), decoder_of(ka.LuongAttention())
    plain.attention.key_kernel.assign(2 * plain.attention.key_kernel)
    for training in (False, True):
        assert_close(
            *(d(WORDS, MEMORY, MASK, key=KEYS, training=training) for d in (doubling, plain))
        )


def test_mistakes_in_a_subclass_are_named():
    class Flat(ka.Attention):
        def compute_scores(self, query, key):
            return ops.sum(key, axis=-1)

    class Both(ka.CoverageAttention):
        def call(self, query, value, key=None, **kwargs):
            return super().call(query, value, key, **kwargs)

    with pytest.raises(ValueError, match=r"`compute_scores` must have shape \[batch, steps, slots"):
        Flat()(WORDS, MEMORY)
    with pytest.raises(ValueError, match="has a state and overrides `call`"):
        decoder_of(Both(3))


@pytest.mark.parametrize("name", ["nearest", "coverage"])
def test_the_returned_state_goes_on_where_the_decoder_stopped(name):
    decoder = decoder_of(ALL[name](), return_state=True, order="luong")
    whole, *last = decoder(WORDS, MEMORY, key=KEYS)
    first, *state = decoder(WORDS[:, :2], MEMORY, key=KEYS)
    rest, *state = decoder(WORDS[:, 2:], MEMORY, key=KEYS, initial_state=state)
    assert_close([np.concatenate([first, rest], axis=1), state], [whole, last])
    symbolic = decoder(*(keras.Input(x.shape[1:]) for x in (WORDS, MEMORY)))
    assert [x.shape[1:] for x in symbolic] == [x.shape[1:] for x in (whole, *last)]


@pytest.mark.parametrize("name", ["nearest", "coverage", "multi-head"])
def test_masks_by_step_join_that_of_the_values(name):
    by_step = normal(2, 5, 5) > -0.5
    given = {"attention_mask": by_step, "use_causal_mask": True, "return_attention_scores": True}
    weights = arrays(ALL[name]()(KEYS, MEMORY, value_mask=MASK, **given))[1]
    is_open = by_step & np.tri(5, dtype=bool) & MASK[:, None]
    assert np.array_equal(weights > 0, is_open)
    assert_close(weights.sum(axis=-1), is_open.any(axis=-1))


def test_dropout_falls_on_the_weights_and_anew_at_each_step_of_a_decoder():
    slots, queries = np.tile(np.eye(4, dtype="float32"), (2, 1, 1)), np.zeros((2, 30, 4), "float32")
    attention = Nearest(dropout=0.5)
    assert np.unique(np.round(attention(queries, slots), 4)).tolist() == [0.25]
    assert np.unique(np.round(attention(queries, slots, training=True), 4)).tolist() == [0, 0.5]
    decoder = ka.AttentionDecoder(layers.GRUCell(4), attention)
    is_kept = decoder(queries, slots, training=True).numpy()[0, :, 4:] > 0
    assert len(np.unique(is_kept, axis=0)) > 5


def test_initializers_regularizers_and_constraints_reach_every_weight_and_are_saved():
    layer = ka.CoverageAttention(
        4,
        kernel_initializer=keras.initializers.RandomUniform(1, 2),
        bias_initializer="ones",
        kernel_regularizer=keras.regularizers.L1(1),
        bias_constraint="non_neg",
    )
    layer = ka.CoverageAttention.from_config(layer.get_config())
    layer(KEYS, MEMORY)
    assert all(w.numpy().min() >= 1 for w in layer.weights) and layer.bias.constraint
    assert not np.array_equal(layer.query_kernel, layer.key_kernel)
    assert_close(sum(layer.losses), sum(w.numpy().sum() for w in layer.weights) - np.float32(4))


def test_an_overridden_call_gets_the_implicit_mask_and_training_through_its_keywords():
    layer, words = Doubling(dropout=0.5), layers.Embedding(9, 4, mask_zero=True)(MASK * 1)
    context, weights = arrays(layer(WORDS, words, return_attention_scores=True))
    assert np.array_equal(weights[:, 0] > 0, MASK)
    assert not np.allclose(layer(WORDS, words, training=True), context)


@pytest.mark.parametrize("name", ["local-m", "location", "coverage", "forgetful"])
def test_padding_before_the_queries_leaves_the_state_alone(name):
    layer, embed = ALL[name](), layers.Embedding(9, 4, "he_normal", mask_zero=True)
    padded = layer(embed(np.array([[0, 0, 3, 4]] * 2)), MEMORY)
    assert_close(padded[:, 2:], layer(embed(np.array([[3, 4]] * 2)), MEMORY))


def test_a_loss_that_a_loop_cannot_train_on_is_not_lost_in_silence():
    class Penalised(ka.CoverageAttention):
        def update_state(self, weights, coverage):
            self.add_loss(ops.sum(ops.minimum(weights, coverage)))
            return [coverage + weights]

    with pytest.warns(UserWarning, match="is not trained on"):
        decoder_of(Penalised(3))(WORDS, MEMORY, training=True)
    with pytest.warns(UserWarning, match="activity_regularizer"):
        decoder_of(Nearest(activity_regularizer="l2"))


def test_heads_that_are_not_joined_are_refused():
    class Heads(Nearest):
        def compute_scores(self, query, key):
            return ops.stack([super().compute_scores(query, key)] * 2, axis=1)

    with pytest.raises(ValueError, match="join them in `compute_context`"):
        Heads()(KEYS, MEMORY)


def test_an_initializer_of_matrices_makes_vectors_too():
    layer = ka.CoverageAttention(4, kernel_initializer="orthogonal")
    layer(KEYS, MEMORY)
    assert np.linalg.norm(layer.score_vector) == pytest.approx(1, 1e-5)


def test_an_overridden_call_gets_the_masks_of_all_its_arguments():
    class Biased(Nearest):
        def call(self, query, value, key=None, bias=None, bias_mask=None, key_mask=None, **kwargs):
            seen.append([bias_mask, key_mask])
            return super().call(query, value, key, **kwargs)

    class Narrow(Nearest):
        def call(self, query, value, key=None, return_attention_scores=False):
            return super().call(query, value, key, None, return_attention_scores)

    masked, seen, everywhere = (
        layers.Masking()(KEYS * MASK[..., None]),
        [],
        np.ones((2, 5, 5), bool),
    )
    given = {"return_attention_scores": True}
    for _, weights in (
        Biased()(KEYS, MEMORY, masked, masked, attention_mask=everywhere, **given),
        Biased()(KEYS, MEMORY, key=masked, bias=masked, **given),
        Narrow()(KEYS, MEMORY, key=masked, **given),
    ):
        assert np.array_equal(np.any(weights, axis=1), MASK)
    assert np.array_equal(seen[-2:], [[MASK, MASK]] * 2)


def test_a_name_is_not_taken_for_a_custom_object():
    with keras.saving.custom_object_scope({"Nearest": Nearest}):
        assert Nearest.from_config(Nearest(name="Nearest").get_config()).name == "Nearest"


def test_a_product_takes_a_kernel_of_dynamic_shape():
    specs = [tf.TensorSpec([None, 5, None]), tf.TensorSpec([None, 3])]
    product = tf.function(ka.ops.product, input_signature=specs)
    assert_close(product(MEMORY, normal(4, 3)), MEMORY @ normal(4, 3))
