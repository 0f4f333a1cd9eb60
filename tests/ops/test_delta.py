"""The delta rule, against a NumPy reading of the paper."""

import numpy as np
import pytest
import tensorflow as tf

from keras_attnmem import DeltaNet, ops
from tests.helpers import assert_close, assert_gradients, normal, python


def reference(memory, query, key, value, log_decay, strength, erases=True):
    memory, reads = np.array(memory, "float64"), np.zeros(value.shape)
    for row, head in np.ndindex(memory.shape[:2]):
        s = memory[row, head]
        for t in range(key.shape[1]):
            at = row, t, head
            s *= np.exp(log_decay[at])
            s += np.outer(key[at], strength[at] * (value[at] - erases * (s.T @ key[at])))
            reads[at] = s.T @ query[at]
    return reads, memory


def inputs(steps, batch=2, heads=2, spread=1.0):
    """With a small `spread`, all the keys are nearly equal."""
    key = 1 + spread * 3 * normal(batch, steps, heads, 4, seed=1)
    key /= np.linalg.norm(key, axis=-1, keepdims=True)
    gates = normal(2, batch, steps, heads)
    rest = normal(batch, steps, heads, 3), -0.1 * gates[0] ** 2, 2 / (1 + np.exp(3 * gates[1]))
    return [normal(batch, heads, 4, 3), normal(batch, steps, heads, 4), key, *rest]


@pytest.mark.parametrize("erases", [True, False])
@pytest.mark.parametrize("steps", [0, 1, 31, 32, 33, 100])
@pytest.mark.parametrize("spread", [1, 1e-3, 0])
def test_both_forms_give_the_papers_results(steps, erases, spread):
    memory, *by_step = values = inputs(steps, spread=spread)
    reads, last = reference(*values, erases)
    assert_close(ops.delta_rule(*values, erases), [reads, last])
    for t in range(steps):
        read, memory = ops.delta_step(memory, *(x[:, t] for x in by_step), erases)
        assert_close(read, reads[:, t])
    assert_close(memory, last)


def test_a_small_decay_counts_after_a_huge_one():
    values = inputs(32)
    values[4][:, 3] = -1e6
    assert_close(ops.delta_rule(*values), reference(*values))


@pytest.mark.parametrize("erases", [True, False])
def test_gradients_equal_finite_differences(erases):
    tensors = list(map(tf.constant, values := inputs(40, batch=1)))

    def loss(results, total):
        return sum(total(y * normal(*y.shape)) for y in results)

    with tf.GradientTape() as tape:
        tape.watch(tensors)
        found = loss(ops.delta_rule(*tensors, erases), tf.reduce_sum)
    gradients = tape.gradient(found, tensors)
    assert_gradients(gradients, lambda x: loss(reference(*x, erases), np.sum), values)


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), "float32"), ((9, 0), "float64")])
def test_tensorflow_takes_float64_where_a_gpu_would_round(capability, dtype, monkeypatch):
    values, layer = inputs(40), DeltaNet(3, use_kernel=False)
    expected = layer(normal(2, 40, 4))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["GPU:0"])
    details = {"compute_capability": capability}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    for run, result in [
        (lambda: ops.delta_rule(*values[:5], strength=values[5]), reference(*values)),
        (lambda: layer(normal(2, 40, 4)), expected),
    ]:
        traced = tf.function(run, autograph=False).get_concrete_function()
        products = [op for op in traced.graph.get_operations() if op.type == "BatchMatMulV2"]
        assert {op.get_attr("T").name for op in products} == {dtype}
        assert all(y.dtype == "float32" for y in tf.nest.flatten(traced()))
        assert_close(traced(), result)


@pytest.mark.integration
def test_jax_takes_the_highest_precision_forwards_and_backwards():
    script = """
import jax, keras_attnmem
vectors, gates = jax.numpy.ones((1, 40, 1, 2)), jax.numpy.ones((1, 40, 1))
def total(x):
    return keras_attnmem.ops.delta_rule(x[:, :2].swapaxes(1, 2), x, x, x, -gates, gates)[0].sum()
print(jax.jit(jax.grad(total)).lower(vectors).as_text())
"""
    lines = python("-c", script, env={"KERAS_BACKEND": "jax"}).stdout.splitlines()
    products = [line for line in lines if "dot_general" in line]
    assert len(products) > 20 and all("[HIGHEST, HIGHEST]" in line for line in products)


@pytest.mark.slow
@pytest.mark.parametrize("spread", [1, 1e-3])
def test_no_error_builds_up_over_100_000_steps(spread):
    memory, *by_step = values = inputs(100_000, batch=1, heads=1, spread=spread)
    expected = reference(*values)
    assert_close(tf.function(ops.delta_rule, autograph=False)(*values), expected, 1e-3)

    def step(carry, x):
        return ops.delta_step(carry[1], *x)

    by_time = [np.swapaxes(x, 0, 1) for x in by_step]
    reads, _ = tf.function(lambda: tf.scan(step, by_time, (tf.zeros([1, 1, 3]), memory)))()
    assert_close(np.swapaxes(reads, 0, 1), expected[0], 1e-3)
