import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem.ops.allocation import MAX_SLOTS_TO_COMPARE, allocation_weights, update_usage
from tests.helpers import assert_close, assert_gradients, normal
from tests.reference import memory as paper


def test_known_value():
    assert_close(
        allocation_weights(tf.constant([[0.4, 0.8, 0.1]])), np.array([[0.06, 0.008, 0.9]]), 2e-6
    )


@pytest.mark.parametrize("extra_slots", [0, MAX_SLOTS_TO_COMPARE], ids=["comparing", "sorting"])
@given(
    st.lists(
        st.sampled_from([0, 1e-20, 0.25, 0.5, 1]) | st.floats(0.125, 1, width=32),
        min_size=1,
        max_size=9,
    )
)
def test_ties_zeros_and_full_slots_follow_the_paper(extra_slots, usage):
    usage = np.array(usage + [0.99] * extra_slots, "float32")
    assert_close(allocation_weights(tf.constant(usage[None]))[0], paper.allocation(usage), 2e-5)


@pytest.mark.parametrize("slots", [6, MAX_SLOTS_TO_COMPARE + 1], ids=["comparing", "sorting"])
def test_gradient_is_right_at_zero_usage_too(slots):
    usage = tf.constant(
        np.random.default_rng(0).permutation(np.linspace(0, 1, slots) ** 0.2), "float32"
    )
    with tf.GradientTape() as tape:
        tape.watch(usage)
        loss = tf.reduce_sum(allocation_weights(usage[None]) * normal(slots))
    assert_gradients(
        [tape.gradient(loss, usage)], lambda v: paper.allocation(v[0]) @ normal(slots), [usage]
    )


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("slots", [5, 48, MAX_SLOTS_TO_COMPARE + 1])
def test_graph_optimisers_keep_ties_broken(jit_compile, batch, slots):
    @tf.function(jit_compile=jit_compile, autograph=False)
    def allocate(usage, written):
        return allocation_weights(update_usage(usage, written, 1 - 0.3 * written))

    found = allocate(tf.fill([batch, slots], 0.02), tf.fill([batch, slots], 0.013))
    usage = np.full(slots, (0.02 + 0.013 * 0.98) * (1 - 0.3 * 0.013))
    assert_close(found, np.tile(paper.allocation(usage), (batch, 1)))


@pytest.mark.parametrize("slots", [16, MAX_SLOTS_TO_COMPARE + 1])
def test_rounding_breaks_no_tie(slots):
    usage = np.full((1, slots), 0.005, "float32")
    usage[0, 1] -= 4 * np.spacing(usage[0, 0])
    assert np.argmax(allocation_weights(usage)) == 0


def test_second_derivatives_at_zero_usage():
    usage = tf.constant([0.0, 0.0, 0.5])
    with tf.GradientTape() as outer:
        outer.watch(usage)
        with tf.GradientTape() as inner:
            inner.watch(usage)
            last = allocation_weights(usage[None])[0, 2]  # (1 - u₂) u₀ u₁
        gradient = inner.gradient(last, usage)
    expected = np.array([[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]])
    assert_close(outer.jacobian(gradient, usage), expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_ties_are_broken_in_every_precision(dtype):
    weights = allocation_weights(tf.cast([[0.5] * 4], dtype))
    assert_close(tf.cast(weights, "float32"), np.array([[0.5, 0.25, 0.125, 0.0625]]), 1e-2)
