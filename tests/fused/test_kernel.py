"""The kernel gives the outputs, states and gradients of the cells that define it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

import keras_attnmem as ka
from keras_attnmem.backend.fused import activations
from keras_attnmem.backend.fused.compiling import equation
from tests.helpers import arrays, assert_close, normal, randomize
from tests.layers.cases import ALL_ON, FLAGS, SMALL

SIZES = {
    "memory_size": st.sampled_from([1, 2, 7, 37, 70]),
    "word_size": st.sampled_from([2, 5, 19]),
    "num_reads": st.integers(1, 5),
    "controller": st.sampled_from(["lstm", "gru", "feedforward"]),
    "controller_units": st.sampled_from([1, 6, 21]),
}
DNCS = st.fixed_dictionaries(SIZES | dict.fromkeys(["use_links", *FLAGS], st.booleans())).filter(
    lambda options: options["use_links"] or not options["use_link_sharpening"]
)
NTMS = st.fixed_dictionaries(SIZES | {"num_writes": st.integers(1, 3)})


def make(layer_class, scale=0.3, **options):
    layer = layer_class(3, **options, return_sequences=True, return_state=True)
    layer.build((None, None, 4))
    randomize(layer, scale)
    return layer


def some_state(layer, batch):
    """Weightings that sum to less than 1. No two slots are alike, or rounding would decide which
    of them is allocated."""
    rng, slots = np.random.default_rng(0), layer.cell.memory_size
    sizes = layer.cell.state_size
    return [tf.constant(rng.uniform(0.1, 0.9, (batch, n)) / slots, "float32") for n in sizes]


def results(layer, x, state, mask=None, training=False):
    """The outputs and the last state, and the gradients of all that went in."""
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch([x, state])
        outputs = layer(x, initial_state=state, mask=mask, training=training)
        loss = sum(tf.reduce_sum(tf.sin(y + 1)) for y in outputs)
    return arrays([outputs, tape.gradient(loss, [x, state, layer.weights], None, "zero")])


def assert_same_on_both_paths(layer, x, mask=None, training=False, tolerance=1e-3):
    state = some_state(layer, len(x))
    found = results(layer, x, state, mask, training)
    assert layer.last_path == "kernel"
    layer.use_kernel = False
    for a, b in zip(found, results(layer, x, state, mask), strict=True):
        scale = max(np.abs(b).max(initial=0), 0.1)
        assert_close(a / scale, b / scale, tolerance)
    assert layer.last_path.startswith("plain")


def check_cells(count):
    @settings(max_examples=count)
    @given(
        st.tuples(st.just(ka.DNC), DNCS) | st.tuples(st.just(ka.NTM), NTMS),
        st.sampled_from([1, 3, 19]),
        st.sampled_from([1, 5, 11]),
        st.booleans(),
        st.booleans(),
    )
    @example((ka.DNC, {"memory_size": 70, "controller": "gru", **ALL_ON}), 3, 11, True, True)
    @example((ka.DNC, {"use_links": False, "controller": "feedforward"}), 19, 5, True, False)
    @example((ka.NTM, {"memory_size": 37, "num_writes": 3}), 3, 10, True, True)
    def check(cell, batch, steps, is_masked, training):
        mask = normal(batch, steps, seed=1) > -0.5 if is_masked else None
        layer = make(cell[0], **cell[1])
        assert_same_on_both_paths(layer, normal(batch, steps, 4), mask, training)

    check()


def test_over_sizes_options_and_masks():
    check_cells(3)


@pytest.mark.slow
def test_over_many_sizes_options_and_masks():
    check_cells(80)


@pytest.mark.parametrize("layer_class", [ka.DNC, ka.NTM])
def test_under_saturated_gates(layer_class):
    layer = make(layer_class, **SMALL)
    cell, biases = layer.cell, []
    for index, (name, shape) in enumerate(cell.interface_layout.items()):
        is_gate = name.endswith(("gate", "gates", "erase", "modes", "shifts"))
        is_open = normal(*shape, seed=index) > 0 if name != "write_gate" else np.ones(shape)
        biases.append(np.where(is_open, 100, -100) * is_gate)
    cell.to_interface.bias.assign(np.concatenate(biases, axis=None))
    assert_same_on_both_paths(layer, normal(3, 3, 4), tolerance=5e-3)


def test_the_exponential_is_numpys():
    import numba

    x = np.float32([*np.linspace(-80, 80, 1001), -1e9, -np.inf, np.nan])
    exp = equation(lambda x: activations.exp(x))
    found = numba.njit(lambda x: [exp(value) for value in x])(x)
    np.testing.assert_allclose(found, np.exp(x), rtol=1e-5)


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_no_rows_or_no_steps(shape):
    layer = make(ka.DNC, **SMALL, use_kernel=True)
    state = some_state(layer, shape[0])

    @tf.function(input_signature=[tf.TensorSpec([None, None, 4])], autograph=False)
    def run(x):
        with tf.GradientTape() as tape:
            outputs = layer(x, initial_state=state, training=True)
        return outputs, tape.gradient(outputs, layer.weights)

    (outputs, *last), gradients = run(normal(*shape, 4))
    assert layer.last_path == "kernel" and outputs.shape == (*shape, 3)
    assert_close(last, state, 0)
    assert not any(d.any() for d in arrays(gradients))


def test_nan_stays_in_its_row_and_shows():
    layer, x = make(ka.DNC, **SMALL), normal(3, 5, 4)
    x[1, 2, 0] = np.nan
    found = results(layer, x, some_state(layer, 3))
    outputs, d_x = found[0], found[1 + len(layer.cell.state_size)]
    assert np.isnan(outputs[1, 2:]).all() and np.isnan(d_x[1]).all()
    assert np.isfinite(outputs[[0, 2]]).all() and np.isfinite(d_x[[0, 2]]).all()


def test_two_models_in_two_threads():
    layers = [make(ka.DNC), make(ka.NTM)] * 4

    def run(layer):
        return results(layer, normal(4, 50, 4), some_state(layer, 4), training=True)

    expected = list(map(run, layers[:2])) * 4
    with ThreadPoolExecutor(2) as pool:
        assert_close(list(pool.map(run, layers)), expected, 0)


def test_second_derivatives():
    layer, x = make(ka.DNC, **SMALL), tf.constant(normal(2, 3, 4))

    def of_the_gradients_norm(use_kernel):
        layer.use_kernel = use_kernel
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.sin(layer(x, initial_state=some_state(layer, 2))[0])
            penalty = tf.reduce_sum(inner.gradient(y, x) ** 2)
        return outer.gradient(penalty, layer.weights)

    assert_close(of_the_gradients_norm(True), of_the_gradients_norm(False))


@pytest.mark.parametrize("controller", ["lstm", "gru", "feedforward"])
def test_tiny_inputs_keep_their_precision(controller):
    layer, x = ka.DNC(3, **SMALL, controller=controller), 1e-6 * normal(2, 4, 4)
    found, layer.use_kernel = layer(x), False
    assert_close(1e6 * found, 1e6 * layer(x), 1e-3)


def test_second_derivatives_are_finite_from_an_empty_memory():
    layer, x = ka.DNC(3, **SMALL), tf.constant(normal(2, 4, 4))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = layer(x)
        penalty = tf.reduce_sum(inner.gradient(y, x) ** 2)
    found = outer.gradient(penalty, [w.value for w in layer.weights], None, "zero")
    assert all(np.isfinite(d).all() for d in arrays(found))
