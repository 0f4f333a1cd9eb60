import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import keras_attnmem as ka
from keras_attnmem.backend.export_ops import MAX_SIZE
from keras_attnmem.ops import content_weights, follow_links, read
from tests.helpers import assert_close, assert_gradients, normal


def addressed(memory, keys, links):
    backward, forward = follow_links(links, content_weights(memory, keys, 2.0))
    return read(memory, backward + 2 * forward)


def by_numpy(memory, keys, links):
    lengths = np.linalg.norm(keys, axis=2)[:, :, None] * np.linalg.norm(memory, axis=1)[:, None]
    powers = np.exp(2 * keys @ memory / lengths)
    weights = powers / powers.sum(-1, keepdims=True)
    return np.einsum("bhi,bij,bwj->bhw", weights, links + 2 * links.swapaxes(1, 2), memory)


def inputs(slots, batch=2):
    return [normal(batch, 4, slots), normal(batch, 3, 4), normal(batch, slots, slots) / slots]


def op_types(version):
    saved = SavedModel.FromString((version / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    return {node.op for part in graph.library.function for node in part.node_def}


@pytest.mark.parametrize("slots", [1, 4, MAX_SIZE, MAX_SIZE + 1])
def test_a_graph_follows_numpy_at_any_size(slots):
    @tf.function(autograph=False)
    def with_gradients(values):
        with tf.GradientTape() as tape:
            tape.watch(values)
            found = addressed(*values)
        return found, tape.gradient(found, values)

    values = inputs(slots)
    found, gradients = with_gradients(list(map(tf.constant, values)))
    assert_close(found, by_numpy(*values))
    assert_gradients(gradients, lambda v: by_numpy(*v).sum(), values)


@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("slots", [5, None], ids=["known", "open"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_functions_take_any_kind_of_tensor(batch, slots, dtype):
    values = [x.astype(dtype) for x in inputs(5, batch)]
    shapes = [(4, slots), (3, 4), (slots, slots)]
    symbols = [keras.Input(shape, dtype=dtype) for shape in shapes]
    specs = [tf.TensorSpec(x.shape, dtype) for x in symbols]
    graph = tf.function(addressed, specs, autograph=False)
    for found in (
        addressed(*values),
        graph(*values),
        keras.Model(symbols, addressed(*symbols))(values),
    ):
        assert_close(found, by_numpy(*values))


def test_an_exported_softmax_is_finite_for_any_scores(tmp_path):
    scores = np.array([[[1e30, 0, -1e30], [-200, -200, -1e4]]], "float32")
    model = keras.Sequential([keras.Input((2, 3)), keras.layers.Softmax()])
    version = ka.export(model, tmp_path, sample=scores)
    found = tf.saved_model.load(version).signatures["serving_default"](inputs=scores)["outputs"]
    assert "Softmax" not in op_types(version)
    assert_close(found, np.array([[[1, 0, 0], [0.5, 0.5, 0]]]))


@pytest.mark.parametrize("layer", [ka.DNC, ka.NTM])
def test_a_small_memory_is_exported_without_ops_that_onednn_takes(layer, tmp_path):
    model = keras.Sequential([keras.Input((None, 3)), layer(2, 8, 4, 2)])
    found = op_types(ka.export(model, tmp_path))
    assert "BatchMatMulV3" in found
    assert not found & {"BatchMatMulV2", "Softmax"}


@pytest.mark.parametrize("training", [False, True])
def test_vectorized_map_has_a_rule_for_every_op(training):
    layer, x = ka.DNC(3, 8, 4, 2), normal(3, 2, 4, 3)
    expected = np.stack([layer(part) for part in x])
    found = tf.vectorized_map(
        lambda x: layer(x, training=training), x, fallback_to_while_loop=False
    )
    assert_close(found, expected)


def test_a_function_that_was_traced_before_can_be_vectorized():
    function, values = tf.function(addressed, autograph=False), inputs(5)
    expected = function(*values)
    stacked = [x[None] for x in values]
    found = tf.vectorized_map(lambda x: function(*x), stacked, fallback_to_while_loop=False)
    assert_close(found[0], expected)
