"""The NTM and the DNC against the NumPy readings and finite differences, and their invariants."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_attnmem as ka
from tests.helpers import arrays, assert_close, assert_gradients, normal, randomize
from tests.layers.cases import ALL_ON, FLAGS, PAPER, SMALL
from tests.reference import memory as paper

VARIANTS = {
    "dnc-paper": (ka.DNC, PAPER),
    "dnc-gru": (ka.DNC, {**PAPER, "controller": "gru"}),
    "dnc-feedforward": (ka.DNC, {**PAPER, "controller": "feedforward"}),
    **{flag: (ka.DNC, {**PAPER, flag: True}) for flag in FLAGS},
    "dnc-content-only": (ka.DNC, {**PAPER, "use_links": False}),
    "dnc-all": (ka.DNC, ALL_ON),
    "ntm": (ka.NTM, {}),
    "ntm-two-writes": (ka.NTM, {"num_writes": 2, "controller": "gru"}),
}
MAIN_VARIANTS = ("dnc-paper", "dnc-all", "dnc-content-only", "ntm")


def make(name, **overrides):
    layer_class, arguments = VARIANTS[name]
    layer = layer_class(3, **{**SMALL, **arguments, **overrides}, return_sequences=True)
    layer.build((None, None, 4))
    randomize(layer)
    return layer


@pytest.mark.parametrize("name", VARIANTS)
def test_values_and_gradients_follow_the_paper(name):
    layer, x, probe = make(name), tf.constant(normal(2, 7, 4)), normal(2, 7, 3)
    cell, weights = layer.cell, layer.trainable_weights
    parts = [cell.controller, cell.to_interface, cell.to_output, getattr(cell, "norm", None)]
    names = {id(w): f"{part.name}/{w.name}" for part in parts if part for w in part.weights}

    def reference(values):
        named = {names[id(w)]: value for w, value in zip(weights, values[1:], strict=True)}
        reading = paper.dnc if isinstance(layer, ka.DNC) else paper.ntm
        return [reading(row, named, cell.get_config()) for row in values[0]]

    values = [x.numpy(), *(w.numpy() for w in weights)]
    expected = reference(values)
    trace = layer.trace(x)
    for key in expected[0][1][0]:
        found, wanted = trace[key], [[step[key] for step in t] for _, t in expected]
        # Rounding decides which of a DNC's identical, unused slots is allocated first.
        order = np.sort if isinstance(layer, ka.DNC) else np.array
        assert_close(order(found), order(wanted))

    for run in (keras.layers.RNN(cell, return_sequences=True), layer):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = run(x)
            loss = tf.reduce_sum(y * probe)
        assert_close(y, np.array([outputs for outputs, _ in expected]))
        assert_gradients(
            tape.gradient(loss, [x, *weights]),
            lambda v: np.sum([outputs for outputs, _ in reference(v)] * probe),
            values,
        )


@pytest.mark.parametrize(("name", "slots"), [("dnc-paper", 200), ("ntm-two-writes", 5)])
def test_the_compiled_step_of_training_has_the_same_values_and_gradients(name, slots):
    rnn = keras.layers.RNN(make(name, memory_size=slots).cell, return_sequences=True)
    x = tf.constant(normal(2, 4, 4))

    def results(training):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(rnn(x, training=training))
        return arrays([y, tape.gradient(y, [x, *rnn.trainable_weights])])

    assert_close(results(True), results(False), 1e-3)


@pytest.mark.parametrize("name", ["dnc-paper", "dnc-all", "ntm-two-writes"])
def test_weightings_usage_and_links_keep_their_bounds(name):
    layer = make(name)
    with_state = type(layer)(layer.cell, return_state=True)
    traced = tf.function(lambda x: (layer.trace(x), with_state(x)))

    @settings(max_examples=25)
    @given(st.integers(0, 10**6), st.sampled_from([0.1, 1, 5, 30]))
    def check(seed, scale):
        randomize(layer, scale)
        trace, state = keras.tree.map_structure(
            np.asarray, traced(scale * normal(2, 30, 4, seed=seed))
        )
        for weights in (trace["read_weights"], trace["write_weights"]):
            assert weights.min() >= -1e-6 and weights.sum(axis=-1).max() <= 1 + 1e-5
        if "usage" in trace:
            assert trace["usage"].min() >= 0 and trace["usage"].max() <= 1
            links = state[-1].reshape(2, 5, 5)
            assert not np.diagonal(links, axis1=1, axis2=2).any()
            assert links.min() >= -1e-6 and max(links.sum(1).max(), links.sum(2).max()) <= 1 + 1e-5

    check()


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN_VARIANTS)
@pytest.mark.parametrize("on_keras_loop", [False, True])
def test_a_thousand_extreme_steps_stay_finite(name, on_keras_loop):
    layer_class, arguments = VARIANTS[name]
    layer = layer_class(3, **arguments, return_sequences=True)
    if on_keras_loop:
        layer = keras.layers.RNN(layer.cell, return_sequences=True)
    noise = normal(1000, 4)
    x = tf.constant(
        np.stack([1e6 * noise, 0 * noise, 1e-20 * noise, np.full_like(noise, -1e12), noise])
    )
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, training=True)
    gradients = tape.gradient(y, [x, *layer.trainable_weights])
    assert all(np.isfinite(a).all() for a in arrays([y, gradients]))


@pytest.mark.parametrize("name", ["dnc-all", "ntm"])
def test_weights_fit_any_memory_size(name):
    larger = make(name, memory_size=300)
    larger.set_weights(make(name).get_weights())
    assert larger.trace(normal(2, 3, 4))["write_weights"].shape == (2, 3, 1, 300)


def test_trace_is_blank_at_masked_steps_and_skips_them():
    layer, x = make("dnc-all"), normal(1, 4, 4)
    masked, short = (
        layer.trace(x, mask=np.array([[1, 0, 1, 1]], bool)),
        layer.trace(x[:, [0, 2, 3]]),
    )
    assert {"usage", "write_gate", "allocation_gate", "free_gates", "read_modes"} <= masked.keys()
    for key, values in masked.items():
        assert_close(values.numpy()[:, [0, 2, 3]], short[key])
        assert not values.numpy()[:, 1].any()


@pytest.mark.parametrize(
    "controller",
    [
        lambda: keras.layers.SimpleRNNCell(7),
        lambda: keras.layers.StackedRNNCells([keras.layers.GRUCell(5), keras.layers.LSTMCell(7)]),
        lambda: ka.NTMCell(7, **SMALL),
    ],
    ids=["simple", "stacked", "ntm"],
)
def test_any_cell_can_be_the_controller(controller, tmp_path):
    layer = ka.DNC(3, **SMALL, controller=controller())
    model, x = keras.Sequential([keras.Input((None, 4)), layer]), normal(2, 5, 4)
    assert_close(model(x, training=True), keras.layers.RNN(layer.cell)(x))
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(x), model(x), 1e-6)


@pytest.mark.parametrize("fast", [pytest.param(False, marks=pytest.mark.slow), True])
def test_dropout_trains_and_is_off_outside_training(fast):
    arguments = {
        **SMALL,
        "controller": keras.layers.LSTMCell(6, dropout=0.5),
        "bypass_dropout": 0.0,
    }
    for arguments in (arguments, {**SMALL, "bypass_dropout": 0.5}):  # noqa: B020
        layer = ka.DNC(3, **arguments) if fast else keras.layers.RNN(ka.DNCCell(3, **arguments))
        model, x = keras.Sequential([keras.Input((None, 4)), layer]), normal(2, 5, 4)
        model.compile(keras.optimizers.SGD(0.0), "mse")
        losses = model.fit(x, normal(2, 3), epochs=3, shuffle=False, verbose=0).history["loss"]
        assert len(set(losses)) == 3
        assert_close(model(x), model(x), 0)


def test_bypass_dropout_spares_the_reads():
    layer = make("dnc-paper", bypass_dropout=0.9)
    kernel = layer.cell.to_output.kernel
    kernel.assign(kernel.numpy() * (np.arange(len(kernel.numpy())) >= 6)[:, None])
    rnn, x = keras.layers.RNN(layer.cell), normal(2, 5, 4)
    assert_close(rnn(x, training=True), rnn(x))


@pytest.mark.parametrize(("layer", "cell"), [(ka.DNC, ka.DNCCell), (ka.NTM, ka.NTMCell)])
def test_a_layer_has_the_arguments_and_defaults_of_its_cell(layer, cell):
    ours, its = (inspect.signature(x.__init__).parameters for x in (layer, cell))
    shared = [p for p in ours.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert [p.name for p in shared] == list(its)[: len(shared)] and len(shared) > 6
    assert shared[2:] == list(its.values())[2 : len(shared)]  # `units` may also be a cell.


def test_limits_and_contradictions_are_refused():
    with pytest.raises(ka.InputError, match="at most 4,096 unless `use_links` is False"):
        ka.DNCCell(3, memory_size=5000)
    with pytest.raises(ka.InputError, match="use_link_sharpening"):
        ka.DNCCell(3, use_links=False, use_link_sharpening=True)
    with pytest.raises(ka.InputError, match="or a Keras cell"):
        ka.DNCCell(3, controller=keras.layers.LSTM(3))
