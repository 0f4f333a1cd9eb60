"""The kernel runs where it can, and never reaches a saved graph."""

import keras
import numba
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import keras_attnmem as ka
from keras_attnmem.backend import tensorflow_graphs
from keras_attnmem.backend.fused import compiling, sequence
from tests.helpers import assert_close, normal
from tests.layers.cases import SMALL

SPEC = tf.TensorSpec([None, None, 4])


def model_of(layer, **options):
    model = keras.Sequential([keras.Input((None, 4)), layer])
    model.compile("adam", "mse", **options)
    return model


def test_fit_evaluate_and_predict_take_the_kernel_and_compile_nothing_for_a_new_length():
    layer = ka.DNC(3, **SMALL)
    model = model_of(layer)
    model.train_on_batch(normal(2, 3, 4), normal(2, 3))
    with numba.core.event.install_recorder("numba:compile") as compiled:
        for run in (model.train_on_batch, model.test_on_batch, lambda x, _: model.predict(x)):
            layer.last_path = None
            run(normal(5, 50, 4), normal(5, 3))
            assert layer.last_path == "kernel"
    assert not compiled.buffer


class Own(ka.DNCCell):
    pass


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: ka.DNC(3, **SMALL, use_kernel=False), "`use_kernel` is False"),
        (lambda: ka.DNC(Own(3, **SMALL)), "the cell is a Own"),
        (lambda: ka.NTM(3, **SMALL, dtype="float64"), "float32"),
        (lambda: ka.DNC(3, controller=keras.layers.LSTMCell(3, "relu")), "controller"),
        (
            lambda: ka.DNC(3, controller=keras.layers.GRUCell(3, activity_regularizer="l2")),
            "controller",
        ),
    ],
)
def test_what_it_does_not_cover_takes_the_plain_path(make, reason):
    layer = make()
    assert np.isfinite(layer(normal(2, 3, 4))).all()
    assert layer.last_path.startswith("plain: ") and reason in layer.last_path


def test_jit_compile_and_a_gpu_take_the_plain_path(monkeypatch):
    layer, x = ka.NTM(3, **SMALL), normal(2, 3, 4)
    assert_close(model_of(layer, jit_compile=True).predict_on_batch(x), layer(x))
    model_of(layer, jit_compile=True).predict_on_batch(x)
    assert "jit_compile" in layer.last_path
    monkeypatch.setattr(tensorflow_graphs, "has_gpu", lambda: True)
    layer(x)
    assert "GPU" in layer.last_path


@pytest.mark.integration
def test_forward_mode_gives_the_slope():
    layer, x, direction = ka.DNC(3, **SMALL), tf.constant(normal(2, 3, 4)), normal(2, 3, 4, seed=1)
    slope = (layer(x + 1e-2 * direction) - layer(x - 1e-2 * direction)) / 2e-2
    with tf.autodiff.ForwardAccumulator(x, tf.constant(direction)) as accumulator:
        y = layer(x)
    assert_close(accumulator.jvp(y), slope, 1e-2)
    with tf.autodiff.ForwardAccumulator(
        layer.cell.to_interface.bias.value, tf.ones(layer.cell.to_interface.units)
    ):
        layer(x)
    assert "ForwardAccumulator" in layer.last_path


def test_the_choice_is_checked_and_stored():
    layer = ka.DNC(3, use_kernel=False)
    assert ka.DNC.from_config(layer.get_config()).use_kernel is False
    with pytest.raises(ka.InputError, match="use_kernel.*'auto', True or False"):
        ka.DNC(3, use_kernel="yes")


def keras_export(model, folder):
    model.export(str(folder), verbose=False)


def called_and_then_saved(model, folder):
    function = tf.function(lambda x: model(x), input_signature=[SPEC])
    function(normal(2, 3, 4))
    tf.saved_model.save(model, str(folder), function.get_concrete_function())


@pytest.mark.parametrize("save", [keras_export, called_and_then_saved])
def test_a_graph_that_is_saved_during_training_has_stock_ops(save, tmp_path):
    model, x = model_of(ka.DNC(3, **SMALL, use_kernel=True)), normal(2, 3, 4)
    model.predict(x)
    saving = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: save(model, tmp_path))
    model.fit(x, normal(2, 3), callbacks=[saving])
    stored = saved_model_pb2.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    assert not any(word in str(stored) for word in ("PyFunc", "_XlaMustCompile"))
    served = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](tf.constant(x))
    assert_close(list(served.values()), [model(x)])


def test_an_own_training_function_takes_the_kernel_if_asked_and_then_is_not_saved(tmp_path):
    layer = ka.DNC(3, **SMALL)
    model = model_of(layer)

    def traced():
        def run(x):
            return tf.cond(tf.size(x) > 0, lambda: model(x, training=True), lambda: x[:, 0, :3])

        return tf.function(run).get_concrete_function(SPEC)

    tf.function(lambda x: model(x)).get_concrete_function(SPEC)
    assert layer.last_path == "plain: the graph might be saved"
    layer.use_kernel = True
    function = traced()
    assert layer.last_path == "kernel"
    with pytest.raises(ValueError, match="Set the layer's `use_kernel`"):
        tf.saved_model.save(model, str(tmp_path), function)


@pytest.mark.parametrize(
    ("name", "rows", "steps"),
    [("initial_state", 1, 3), ("initial_state", 9, 3), ("mask", 2, 2), ("mask", 2, 9)],
)
def test_sizes_that_a_graph_left_open_are_checked(name, rows, steps):
    layer = ka.DNC(3, **SMALL, use_kernel=True)

    @tf.function(input_signature=[SPEC, tf.TensorSpec([None, None], "bool"), SPEC], autograph=False)
    def run(x, mask, other):
        state = layer.get_initial_state(tf.shape(other)[0])
        return layer(x, initial_state=state, mask=mask, training=True)

    with pytest.raises(tf.errors.InvalidArgumentError, match=f"`{name}` must be of shape"):
        run(normal(2, 3, 4), np.ones((2, steps), bool), normal(rows, 1, 4))


def test_a_controller_that_was_built_for_other_inputs_is_an_error():
    controller = keras.layers.LSTMCell(6)
    controller.build((None, 4))
    with pytest.raises(ValueError, match="Dimensions must be equal"):
        ka.DNC(3, controller=controller)(normal(2, 3, 4))


@pytest.mark.parametrize(
    "wrap", [tf.function, lambda f: lambda x: tf.vectorized_map(f, x[None])[0]]
)
def test_a_function_within_a_keras_step_takes_the_plain_path(wrap):
    layer = ka.NTM(3, **SMALL)
    layer.build((None, None, 4))
    model_of(keras.layers.Lambda(wrap(lambda x: layer(x)), (3,))).predict_on_batch(normal(2, 3, 4))
    assert layer.last_path.startswith("plain")


@pytest.mark.parametrize("fault", ["no folder", "full disk"])
def test_a_cache_that_cannot_be_written_costs_only_time(fault, monkeypatch, caplog):
    def full(*_):
        raise OSError("No space left on device")

    def fill(vector):
        vector[0] = sequence.LIMIT

    caching = numba.core.caching
    if fault == "no folder":
        monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", full)
    else:
        monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    compiling.entry_point(fill)(vector := np.zeros(1))
    assert vector[0] == 1e9 and "Compiling the fill pass" in caplog.text


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_an_emptied_cache_file_is_compiled_again(ending, tmp_path, monkeypatch):
    def entry_point():
        def fill(vector):
            vector[0] = 7

        return compiling.entry_point(fill)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    entry_point()(np.zeros(1))
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(b"")
    entry_point()(vector := np.zeros(1))
    assert vector[0] == 7 and file.stat().st_size


def test_the_command_compiles_both_kernels(command):
    assert command("compile")[:2] == (0, "dnc: kernel\nntm: kernel\ndelta: kernel\n")
