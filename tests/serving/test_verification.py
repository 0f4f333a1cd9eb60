import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.ops import allocation_weights
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import Signature
from keras_attnmem.serving.versions import publish
from tests.helpers import assert_close, normal

USAGE = np.full((2, 16), 0.005, "float32")


def allocate(usage):
    """A graph rounds the usage of the last slot one bit lower than an eager call does."""
    last_bit = tf.one_hot(15, 16) * np.spacing(USAGE[0, 0])
    return allocation_weights(usage if tf.executing_eagerly() else usage - last_bit)


def test_rounding_breaks_no_tie_between_slots(tmp_path):
    assert ka.export(allocate, tmp_path, sample=USAGE).name == "1"


def test_a_dncs_state_and_trace_are_published_with_the_same_slots(tmp_path):
    inputs, dnc, x = (
        keras.Input((None, 7)),
        ka.DNC(8, 24, 12, 2, return_state=True),
        normal(4, 12, 7),
    )
    model = keras.Model(inputs, dnc(inputs))
    targets = {"state": model, "trace": lambda x: dnc.trace(x)}
    version = ka.export(targets, tmp_path, sample=dict.fromkeys(targets, x))
    replies = run_in_session(version, {"state": {"inputs": x}, "trace": {"x": x}})
    assert_close([replies["state"][f"outputs_{i}"] for i in range(len(model.outputs))], model(x))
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
        lambda x: x if tf.executing_eagerly() else x[:, ::-1],
        lambda x: x * (1e-6 if tf.executing_eagerly() else 8e-6),
    ],
    ids=["random", "random-in-python", "values", "rows", "rows-of-scalars", "ids", "order", "tiny"],
)
def test_any_other_difference_is_refused(function, tmp_path):
    with pytest.raises(ka.InputError, match="differs from the Keras model's"):
        ka.export(function, tmp_path, sample=np.arange(32, dtype="float32").reshape(2, 16))
    assert not list(tmp_path.iterdir())


def test_a_model_that_fails_when_padded_is_refused(tmp_path):
    ids = keras.Input((None,), dtype="int32")
    words = keras.layers.Embedding(9, 2, mask_zero=True)(ids)
    model = keras.Model(ids, keras.ops.sum(words + normal(8, 2), axis=1))
    with pytest.raises(ka.InputError, match="fails when the input 'inputs' is padded"):
        ka.export(model, tmp_path)


def test_the_padding_of_a_function_around_a_masked_model_is_checked(tmp_path):
    chain = keras.layers.Embedding(9, 2, mask_zero=True), keras.layers.Conv1D(2, 1)
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *chain, ka.AttentionPooling(3)])
    with pytest.raises(ka.InputError, match="Padding the input 'ids' changes"):
        ka.export(lambda ids: 2 * model(ids), tmp_path, sample=np.int32([[1, 2]]))


def test_the_padding_of_loose_layers_in_a_traced_function_is_checked(tmp_path):
    masking, mix, pool = keras.layers.Masking(), keras.layers.Conv1D(2, 1), ka.AttentionPooling(3)
    pool(mix(masking(x := normal(2, 4, 3))))
    traced = tf.function(lambda x: pool(mix(masking(x))))
    traced(tf.constant(x))
    with pytest.raises(ka.InputError, match="Padding the input 'x' changes"):
        ka.export(lambda x: traced(x), tmp_path, sample=x)


def test_only_what_a_function_masks_is_padded(tmp_path):
    core = keras.Sequential([keras.Input((None, 3)), keras.layers.Conv1D(2, 1)])
    unrelated = keras.Sequential([keras.Input((None, 3)), keras.layers.Masking(), core])
    embed, pool = keras.layers.Embedding(9, 2, mask_zero=True), ka.AttentionPooling(3)

    def choose(ids, candidates):
        return tf.nn.softmax(tf.gather(pool(embed(ids)), candidates, batch_dims=1))

    targets = {"choose": choose, "mean": lambda x: tf.reduce_mean(core(x), axis=1)}
    chosen = {"ids": np.int32([[1, 2]]), "candidates": np.int32([[0, 1]])}
    version = ka.export(targets, tmp_path, sample={"choose": chosen, "mean": normal(2, 4, 3)})
    assert version.name == "1" and unrelated.built


def test_a_scalar_output_of_a_masked_function_is_named(tmp_path):
    embed = keras.layers.Embedding(9, 2, mask_zero=True)
    with pytest.raises(ka.InputError, match="'outputs' of 'serving_default' has the shape"):
        ka.export(lambda ids: tf.reduce_max(embed(ids)), tmp_path, sample=np.int32([[1, 2]]))


def traced_before(model):
    function = tf.function(lambda x: model(x), input_signature=[tf.TensorSpec([None, 4, 3])])
    function.get_concrete_function()
    return function


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m(x), traced_before])
def test_an_export_asks_for_no_cudnn(wrap, tmp_path):
    class Watched(keras.layers.LSTM):
        def inner_loop(self, *args, **kwargs):
            choices.append(self.use_cudnn)
            return super().inner_loop(*args, **kwargs)

    choices, layer = [], Watched(2)
    ka.export(
        wrap(keras.Sequential([keras.Input((4, 3)), layer])), tmp_path, sample=normal(2, 4, 3)
    )
    assert False in choices and layer.use_cudnn == "auto"


@pytest.mark.parametrize(("distance", "is_published"), [(0, True), (1e-4, False)])
def test_a_row_may_differ_only_where_rounding_tips_a_choice(distance, is_published, tmp_path):
    weight = keras.Variable(np.float32(1))

    def choose(inputs):
        error = 0 if tf.executing_eagerly() else 2 * distance + 1e-7
        return {"y": tf.cast(weight * inputs["x"] + error > 1, "float32")}

    sample = {"x": np.float32([0, 1 - distance, 2])}
    signature = Signature(choose, {"x": tf.TensorSpec([None])}, sample, weights=[weight])
    with (
        contextlib.nullcontext() if is_published else pytest.raises(ka.InputError, match="differs")
    ):
        publish({"serving_default": signature}, [weight.value], tmp_path)
    assert (tmp_path / "1").exists() == is_published


@pytest.mark.parametrize("layer_class", [ka.DNC, ka.DeltaNet])
def test_a_memory_runs_on_other_weights_than_its_own(layer_class):
    layer, x = layer_class(2), np.ones((1, 3, 2), "float32")
    layer.build(x.shape)
    halves = [w.numpy() / 2 for w in layer.trainable_variables]
    found, _ = layer.stateless_call(halves, layer.non_trainable_variables, x)
    layer.set_weights(halves)
    np.testing.assert_allclose(found, layer(x), atol=1e-6)


def test_a_model_that_tosses_a_coin_for_each_row_is_refused(tmp_path):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])

    def toss(x):
        return model(x) * tf.round(tf.random.uniform(tf.shape(x)))

    with pytest.raises(ka.InputError, match="differs"):
        ka.export(toss, tmp_path, sample=np.ones((64, 1), "float32"))
