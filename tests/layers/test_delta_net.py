"""`DeltaNet` and its cell, on each of their three paths."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from tests.helpers import arrays, assert_close, check, normal, python, randomize

HEADS, KEY, VALUE = 2, 4, 3
SIZES = {"num_heads": HEADS, "key_size": KEY, "value_size": VALUE}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference(rule, most, x, kernel, bias, taps, strength_kernel, strength_bias, *rest):
    """One example, as Yang, Kautz & Hatamizadeh 2025 describe it."""
    *decay, output_kernel, output_bias = rest
    projected, joined = (x @ kernel + bias).reshape(len(x), HEADS, -1), []
    for head in range(HEADS):
        before, z = np.split(projected[:, head], [2 * KEY + VALUE], axis=1)
        columns = zip(before.T, taps[::-1, head].T, strict=True)
        mixed = np.transpose([np.convolve(*pair)[: len(x)] for pair in columns])
        q, k, v = np.split(mixed * sigmoid(mixed), [KEY, 2 * KEY], axis=1)
        q, k = (y / np.sqrt(np.sum(y**2, axis=1, keepdims=True) + 1e-6) for y in (q, k))
        beta = most * sigmoid(x @ strength_kernel + strength_bias)[:, head]
        alpha = np.ones(len(x))
        if "gated" in rule:
            alpha = np.exp(-np.exp(decay[2]) * np.log1p(np.exp(x @ decay[0] + decay[1])))[:, head]
        memory, reads = np.zeros((KEY, VALUE)), np.zeros(v.shape)
        for t in range(len(x)):
            kept = np.eye(KEY) - ("delta" in rule) * beta[t] * np.outer(k[t], k[t])
            memory = alpha[t] * kept @ memory + beta[t] * np.outer(k[t], v[t])
            reads[t] = q[t] @ memory
        reads /= np.sqrt(np.mean(reads**2, axis=1, keepdims=True) + 1e-6)
        joined.append(reads * z * sigmoid(z))
    return [np.concatenate(joined, axis=1) @ output_kernel + output_bias]


@pytest.mark.parametrize("path", ["cell", "plain", "kernel"])
@pytest.mark.parametrize(
    ("rule", "most"), [("gated_delta", 1), ("delta", 2), ("gated", 1), ("linear", 1)]
)
def test_outputs_and_gradients_are_the_papers(rule, most, path):
    cell = ka.DeltaNetCell(5, **SIZES, rule=rule, use_negative_eigenvalues=most == 2)
    layer = keras.layers.RNN(cell, return_sequences=True)
    if path != "cell":
        layer = ka.DeltaNet(cell, return_sequences=True, use_kernel=path == "kernel")
    steps = 6 if path == "cell" else 37
    check(layer, [normal(2, steps, 3)], lambda *values: reference(rule, most, *values))
    assert path == "cell" or layer.last_path.startswith(path)


@pytest.mark.parametrize("seed", range(6))
def test_the_kernel_equals_the_plain_path_at_any_size_mask_and_state(seed):
    rng = np.random.default_rng(seed)
    batch, heads, key, value, steps = map(int, rng.integers(1, [4, 4, 40, 40, 100]))
    flags = {"return_sequences": True, "return_state": True, "go_backwards": seed % 2 == 1}
    layer = ka.DeltaNet(3, heads, key, value + 1, kernel_size=2 + seed, **flags)
    x, mask = tf.constant(normal(batch, steps, 5)), rng.random((batch, steps)) < seed / 5
    start = [tf.constant(normal(batch, size)) for size in layer.cell.state_size]
    layer.build(x.shape)
    randomize(layer, 0.3)
    found = []
    for layer.use_kernel in (False, True):
        with tf.GradientTape() as tape:
            tape.watch([x, start])
            results = layer(x, initial_state=start, mask=mask, training=seed % 3 > 0)
            loss = sum(tf.reduce_sum(y * normal(*y.shape)) for y in results)
        gradients = tape.gradient(loss, [x, *start, *layer.trainable_weights])
        found.append(arrays([results, list(map(tf.convert_to_tensor, gradients))]))
    assert layer.last_path == "kernel"
    for plain, fast in zip(*found, strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-3 * np.abs(plain).max() + 1e-5)


def test_the_kernel_has_second_derivatives_and_refuses_a_state_of_another_batch():
    layer, x, found = ka.DeltaNet(2, **SIZES), tf.constant(normal(2, 5, 3)), []
    for layer.use_kernel in (False, True):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = layer(x)
            size = tf.reduce_sum(inner.gradient(y, x) ** 2)
        found.append(outer.gradient(size, layer.cell.kernel) / size)
    assert_close(*found, 1e-2)
    with pytest.raises((ValueError, tf.errors.OpError), match="initial_state"):
        layer(x, initial_state=layer.get_initial_state(1))


def test_what_padding_holds_reaches_no_output():
    layer, x, mask = ka.DeltaNet(2, return_sequences=True), normal(2, 6, 3), normal(2, 6) > 0
    assert_close(layer(np.where(mask[..., None], x, np.nan), mask=mask), layer(x, mask=mask))


def test_a_read_is_the_traced_sum_of_the_values_before_it():
    layer, x, mask = ka.DeltaNet(2, **SIZES), normal(2, 40, 3), normal(2, 40) > -1
    layer.build(x.shape)
    randomize(layer)
    trace = {name: np.array(part) for name, part in layer.trace(x, mask=mask).items()}
    weights = trace["read_weights"]
    assert_close(np.einsum("bths,bshv->bthv", weights, trace["values"]), trace["reads"])
    assert not np.triu(weights.swapaxes(1, 2), 1).any()
    assert not any(part[~mask].any() for part in [*trace.values(), weights.swapaxes(1, 3)])
    alone = layer.trace(x[:1, mask[0]])
    assert_close(alone["reads"][0], trace["reads"][0, mask[0]])
    with pytest.raises(ka.InputError, match="at most 2,048 steps"):
        layer.trace(normal(1, 2049, 3))


def test_an_untrained_layer_recalls_what_followed_an_input():
    keras.utils.set_random_seed(0)
    pairs = normal(20, 8, 64)
    trace = ka.DeltaNet(64).trace(np.concatenate([pairs, pairs[:, 2:3]], axis=1))
    assert np.mean(np.argmax(np.mean(trace["read_weights"][:, -1], axis=1), axis=1) == 3) > 0.9


def test_an_input_of_zeros_still_reads_once_it_is_trained():
    layer = ka.DeltaNet(2, **SIZES)
    layer.build((None, None, 3))
    randomize(layer, 0.2)
    outputs = layer(np.pad(normal(2, 2, 3), [(0, 0), (0, 6), (0, 0)]))
    assert np.abs(outputs[0] - outputs[1]).max() > 1e-4


def test_a_subclass_of_the_cell_takes_the_plain_path():
    class Doubled(ka.DeltaNetCell):
        def call(self, inputs, states, training=False):
            outputs, states = super().call(inputs, states)
            return 2 * outputs, states

    layer, x = ka.DeltaNet(cell := Doubled(2, **SIZES)), normal(2, 4, 3)
    assert_close(layer(x), keras.layers.RNN(cell)(x))
    assert layer.last_path == "plain: the cell is a Doubled"


@pytest.mark.integration
def test_its_kernel_is_compiled_without_the_dncs():
    script = """
import sys, numpy as np, keras_attnmem
layer = keras_attnmem.DeltaNet(2)
layer(np.ones((1, 2, 3)))
print(layer.last_path, "keras_attnmem.backend.fused.sequence" in sys.modules)
"""
    assert python("-c", script).stdout.split() == ["kernel", "False"]
