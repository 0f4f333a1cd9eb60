"""Each thing that the stock server would reject is found, in anyone's SavedModel."""

import keras
import pytest
import tensorflow as tf
import tensorflow_text
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import keras_attnmem as ka
from keras_attnmem.cli.main import main


def saved(folder, function, shape=(None, 2)):
    signature = tf.function(lambda x: {"y": function(x)}, [tf.TensorSpec(shape)], autograph=False)
    tf.saved_model.save(tf.Module(), str(folder), signature)
    return folder


@pytest.mark.parametrize(
    ("function", "shape", "problem"),
    [
        (tf.function(lambda x: 2 * x, jit_compile=True), [None], "compiled by XLA"),
        (lambda x: xla.optimization_barrier(x)[0], [None], "XlaOptimizationBarrier needs XLA"),
        (lambda x: tf.py_function(abs, [x], x.dtype), [None], "EagerPyFunc calls Python"),
        (lambda x: tf.numpy_function(abs, [x], x.dtype), [None], "PyFunc calls Python"),
        (tf.reduce_sum, [None], "output 'y' of 'serving_default' has the shape []"),
        (tf.transpose, [None, 2], "output 'y' of 'serving_default' has the shape [2, -1]"),
        (lambda x: tf.boolean_mask(x, x > 0), [3], "input 'x' of 'serving_default' has the shape"),
    ],
)
def test_each_problem_is_named(tmp_path, function, shape, problem):
    (found,) = ka.check_export(saved(tmp_path, function, shape))
    assert problem in found


@pytest.mark.parametrize(("op", "problem"), [("Addons>Gelu", "neither"), ("CudnnRNNV3", "cuDNN")])
def test_unlinked_ops_are_found_inside_functions(tmp_path, capsys, op, problem):
    file = saved(tmp_path / "007", tf.tanh) / "saved_model.pb"
    assert main(["check", str(tmp_path)]) == 0
    model = SavedModel.FromString(file.read_bytes())
    functions = model.meta_graphs[0].graph_def.library.function
    next(node for f in functions for node in f.node_def if node.op == "Tanh").op = op
    file.write_bytes(model.SerializeToString())
    assert main(["check", str(tmp_path)]) == 1 and problem in capsys.readouterr().out


def test_text_ops_pass_and_a_model_needs_a_signature(tmp_path):
    def words(x):
        return tensorflow_text.WhitespaceTokenizer().tokenize(tf.as_string(x)).row_lengths()

    assert ka.check_export(saved(tmp_path / "text", words, [None])) == []
    tf.saved_model.save(tf.Module(), str(tmp_path / "bare"))
    assert "no signature" in ka.check_export(tmp_path / "bare")[0]


def test_what_is_no_saved_model_is_refused(tmp_path):
    with pytest.raises(ka.InputError, match="Cannot read .*saved_model.pb"):
        ka.check_export(tmp_path)
    file = saved(tmp_path, tf.tanh) / "saved_model.pb"
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(ka.InputError, match="damaged"):
        ka.check_export(tmp_path)


def test_export_runs_the_check(tmp_path):
    x = keras.Input((3,))
    for y in (keras.ops.sum(x, axis=0), keras.ops.reshape(x, [-1])):
        with pytest.raises(ka.InputError, match="not published.*first axis the batch"):
            ka.export(keras.Model(x, y), tmp_path)
    assert not list(tmp_path.iterdir())
