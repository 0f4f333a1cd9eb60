"""The checklist that every public layer must pass.

It also runs on a machine that has only JAX or PyTorch, with `-m "not slow and not tensorflow"`.
"""

import json

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from tests.helpers import ROOT, arrays, assert_close, integration, python, serve, slow
from tests.layers.cases import CASES, results
from tests.search import any_back_end

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.mark.tensorflow
def test_no_public_layer_is_missing():
    public = [getattr(ka, name) for name in ka.__all__]
    layers = {x for x in public if isinstance(x, type) and issubclass(x, keras.Layer)}
    assert layers - {ka.Attention} == {case.layer_class for case in CASES.values()}


@each_case
def test_symbolic_shapes_equal_real_ones(case):
    model = case.model()
    first, second = (arrays(model(case.data(*size))) for size in [(3, 6), (2, 8)])
    for symbolic, a, b in zip(model.outputs, first, second, strict=True):
        assert symbolic.shape == tuple(
            m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)
        )


@pytest.mark.parametrize("name", ["hop", "key-value", "pooling", "bahdanau"])
def test_a_symbolic_input_that_keras_marks_as_sparse_is_taken(name):
    """As Keras 3.13 marks `2 * x`."""
    data = CASES[name].data()
    given = {key: keras.KerasTensor(x.shape, x.dtype.name, sparse=True) for key, x in data.items()}
    assert CASES[name].layer()(**given).shape[0] == 3


@each_case
def test_config_holds_every_argument(case):
    config = json.loads(json.dumps(case.make().get_config()))
    assert case.arguments.items() <= config.items()
    assert json.loads(json.dumps(case.layer_class.from_config(config).get_config())) == config


def test_reload_in_a_fresh_process_after_a_bare_import(tmp_path):
    expected = {}
    for name, case in CASES.items():
        model = case.model()
        model.save(tmp_path / f"{name}.keras")
        np.savez(tmp_path / f"{name}.npz", **case.data())
        expected[name] = arrays(model(case.data()))
    script = """
import sys, pathlib, keras, numpy as np, keras_attnmem
for part in ("tasks", "text", "data", "serving"):
    assert "keras_attnmem." + part not in sys.modules, part
for file in pathlib.Path().glob("*.keras"):
    outputs = keras.saving.load_model(file)(dict(np.load(file.with_suffix(".npz"))))
    arrays = map(keras.ops.convert_to_numpy, keras.tree.flatten(outputs))
    np.savez(file.with_suffix(".out"), *arrays)
"""
    python("-c", script, cwd=tmp_path)
    for name in CASES:
        assert_close(list(np.load(tmp_path / f"{name}.out.npz").values()), expected[name], 1e-6)


@each_case
@pytest.mark.tensorflow
def test_eager_graph_and_xla_agree(case):
    import tensorflow as tf

    model, data = case.model(), case.data()
    for jit_compile in (False, True):
        run = tf.function(lambda x: model(x), jit_compile=jit_compile, autograph=False)
        assert_close(run(data), model(data))


@pytest.mark.parametrize(
    "name", [integration(name) if name in ("decoder", "dnc") else slow(name) for name in CASES]
)
@pytest.mark.tensorflow
def test_fit_gives_the_same_weights_under_xla(name):
    """Keras compiles by default on a GPU. The last batch is short, so the batch's size is open."""
    model, data = CASES[name].model(), CASES[name].data(3, 5)
    start, found = model.get_weights(), []
    targets = keras.tree.map_structure(np.zeros_like, model(data))
    for jit_compile in (False, True):
        model.set_weights(start)
        model.compile(
            "sgd", keras.tree.map_structure(lambda _: "mse", targets), jit_compile=jit_compile
        )
        assert model.jit_compile == jit_compile
        history = model.fit(data, targets, batch_size=2, shuffle=False, verbose=0).history
        found.append([np.array(history["loss"]), *model.get_weights()])
    assert_close(*found)


@pytest.mark.slow
@pytest.mark.tensorflow
def test_saved_models_agree_at_any_batch_size_and_length(tmp_path):
    requests, expected = [], []
    for name, case in CASES.items():
        model = case.model()
        version = ka.export(model, tmp_path / name)
        for data in (case.data(1, 2), case.data(4, 9)):
            requests.append((version, "serving_default", data))
            expected.append(model(data))
    assert_close(serve(requests, tmp_path), expected)


@each_case
@pytest.mark.tensorflow
def test_a_batch_of_no_steps_gets_a_finite_reply(case):
    import tensorflow as tf

    model, axes = case.model(), case.axes()
    if case.is_cell:
        pytest.skip("Keras's RNN has the loop")
    specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in model.input.items()}
    run = tf.function(lambda x: model(x), [specs], autograph=False)
    for open_axes in ("s", "st"):
        empty = {
            name: x[tuple(slice(0 if axis in open_axes else None) for axis in axes[name])]
            for name, x in case.data().items()
        }
        assert all(len(y) == 3 and np.isfinite(y).all() for y in arrays(run(empty)))


@each_case
def test_result_depends_on_neither_batch_nor_padding(case):
    model, data = case.model(), case.data()
    together = arrays(model(data))
    assert_close(model({name: x[1:2] for name, x in data.items()}), [y[1:2] for y in together])

    padded = dict(data)
    for name, axes in case.axes().items():
        if "s" in axes:
            widths = [(2, 3) if axis == "s" else (0, 0) for axis in axes]
            padded[name] = np.pad(
                data[name], widths, constant_values=0 if name == case.mask else 50
            )
    output, *weights = arrays(model(padded))
    if case.mask == "sequences_mask":  # Then every result has a row for each step.
        return assert_close([y[:, 2:-3] for y in (output, *weights)], together)
    assert_close([output, *(w[..., 2:-3] for w in weights)], together)
    assert not any(w[..., :2].any() or w[..., -3:].any() for w in weights)


@each_case
def test_a_frozen_layer_stays_frozen_when_built_cloned_or_loaded(case, tmp_path):
    def frozen_later():
        layer = case.layer()
        layer.trainable = False
        return layer

    def frozen_at_once():  # Keras's `RNN` does not pass the argument on to its cell.
        made = case.make(trainable=False)
        return keras.layers.RNN(made, trainable=False) if case.is_cell else made

    for make in (frozen_at_once, frozen_later):
        model = case.model(make())
        model.save(tmp_path / "frozen.keras")
        loaded = keras.saving.load_model(tmp_path / "frozen.keras")
        for each in (model, keras.models.clone_model(model), loaded):
            assert not each.trainable_weights
        for layer in loaded.layers:
            layer.trainable = True
        assert len(loaded.trainable_weights) == len(case.model().trainable_weights)


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if len(case.inputs) > 1 and n != "pointer"]
)
def test_an_implicit_mask_on_any_part_of_the_memory_counts(name):
    case = CASES[name]
    data, layer = case.data(), case.layer()
    if "key" not in data and (name == "decoder" or isinstance(layer, ka.Attention)):
        data["key"] = data.get("value", data.get("memory")) + 1
    mask, (first, *others) = data.pop(case.mask), data

    def run(given, **masks):
        return layer(given[first], **{name: given[name] for name in others}, **masks)

    for part in (part for part in others if np.ndim(data[part]) == 3):
        masked = keras.layers.Masking()(data[part] * mask[..., None])
        assert_close(run(data | {part: masked}), run(data, **{case.mask: mask}))


@pytest.mark.parametrize("name", [integration(n) if n == "multi-head" else slow(n) for n in CASES])
@pytest.mark.tensorflow
def test_onnx_runtime_agrees_at_any_batch_size_and_length(name, tmp_path):
    import onnxruntime

    case, file = CASES[name], str(tmp_path / "model.onnx")
    model = case.model()
    model(case.data())
    model.export(file, format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(file)
    for data in (case.data(1, 2), case.data(4, 9)):
        assert_close(session.run(None, data), model(data))


@pytest.mark.parametrize("mode", ["int8", "float8"])
@pytest.mark.parametrize("name", ["dnc", "ntm-cell"])
@pytest.mark.tensorflow
def test_a_quantized_model_is_saved_and_loaded(name, mode, tmp_path):
    model, data = CASES[name].model(), CASES[name].data()
    exact = model(data)
    model.quantize(mode)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(data), model(data), 1e-6)
    assert 1e-6 < np.abs(model(data) - exact).max() < 0.5


@pytest.mark.parametrize("name", ["pooling", "window", "sliding-window", "delta", "dnc"])
def test_a_mask_that_is_passed_replaces_an_implicit_one(name):
    case = CASES[name]
    layer, (x, mask) = case.layer(), case.data().values()
    assert_close(layer(keras.layers.Masking()(x), mask=mask), layer(x, mask=mask))


def test_a_mask_of_integers_is_read_as_one_of_booleans():
    for case in (case for case in CASES.values() if case.mask != "mask"):  # That one is Keras's.
        layer, data = case.layer(), keras.tree.map_structure(keras.ops.array, case.data())
        (_, first), *others = data.items()
        as_integers = {case.mask: keras.ops.cast(data[case.mask], "int32")}
        assert_close(layer(first, **dict(others) | as_integers), layer(first, **dict(others)))


@each_case
def test_fully_masked_row_reads_nothing(case):
    data = case.data()
    data[case.mask][:] = False
    output, *weights = arrays(case.model()(data))
    if case.when_masked:
        assert_close(output, np.zeros_like(output) + case.when_masked(data), 1e-6)
    assert not any(w.any() for w in weights)


@each_case
@pytest.mark.parametrize(
    "policy",
    [
        "float32",
        *(pytest.param(f"mixed_{x}", marks=pytest.mark.slow) for x in ("float16", "bfloat16")),
    ],
)
@pytest.mark.tensorflow
def test_outputs_and_gradients_are_finite(case, policy):
    import tensorflow as tf

    data = case.data()
    data[case.mask][0] = False
    exact = case.model()(data)
    keras.config.set_dtype_policy(policy)
    model = case.model()

    @tf.function(autograph=False)
    def run(inputs):
        floats = [inputs[name] for name in case.inputs if name != "source_ids"]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            outputs = model(inputs, training=True)
            loss = tf.reduce_sum(tf.cast(keras.tree.flatten(outputs)[0], tf.float32))
        return outputs, tape.gradient(loss, [*floats, *model.trainable_weights])

    assert_close(run(data)[0], exact, 0.1)
    zeros = {name: x if name == case.mask else 0 * x for name, x in data.items()}
    for inputs in (data, zeros):
        assert all(np.isfinite(x).all() for x in arrays(run(inputs)))


@pytest.mark.parametrize(
    ("backend", "names"),
    [
        integration("jax", ["bahdanau", "window", "dnc"]),
        *(pytest.param(name, list(CASES), marks=pytest.mark.slow) for name in ("jax", "torch")),
    ],
)
@pytest.mark.tensorflow
def test_other_back_ends_give_the_same_outputs_and_updates(backend, names, tmp_path):
    file = tmp_path / "found.npz"
    python("-m", "tests.layers.cases", file, *names, env={"KERAS_BACKEND": backend})
    with np.load(file) as saved:
        assert saved["backend"] == backend
        for name in names:
            found = [saved[key] for key in saved.files if key.startswith(f"{name}/")]
            assert_close(found, results(CASES[name]))


@each_case
def test_wrong_argument_is_named_with_its_value(case):
    config = case.make().get_config()
    inherited = {*keras.layers.RNN(keras.layers.GRUCell(1)).get_config()} - case.parts().keys()
    for name in config.keys() - inherited:
        with pytest.raises(ka.InputError, match=f"`{name}` must be .+ Received: {name}=-7"):
            case.make(**{name: -7})


@each_case
def test_wrong_rank_is_named_with_its_shape(case):
    for name in case.inputs if case.is_cell else case.axes():
        data = case.data()
        data[name] = data[name][..., None, None, None]
        named = "inputs" if case.is_cell else name
        first, *others = data
        with pytest.raises(
            ValueError, match=rf"`{named}` must .*shape \[batch.*Received.*1, 1, 1\)"
        ):
            case.layer()(data[first], **{other: data[other] for other in others})


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_checklists_on_other_back_ends(backend):
    files = [ROOT / "tests/layers" / f"test_{n}conformance.py" for n in ("", "recurrent_")]
    options = "-q", "-p", "no:cacheprovider", "-m", "not slow and not tensorflow"
    result = python("-m", "pytest", *options, *files, env={"KERAS_BACKEND": backend}, check=False)
    assert result.returncode == 0, result.stdout[-6000:]


@pytest.mark.parametrize("backend", [integration("jax"), slow("torch")])
@pytest.mark.tensorflow
def test_search_and_implicit_masks_on_other_back_ends(backend, tmp_path):
    file = tmp_path / "found.npz"
    python("-m", "tests.search.any_back_end", file, env={"KERAS_BACKEND": backend})
    with np.load(file) as saved:
        assert_close(list(saved.values()), any_back_end.results())
