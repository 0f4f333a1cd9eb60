"""Each thing that the stock server would reject is found, in anyone's SavedModel."""

import tomllib

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import keras_attnmem as ka
from keras_attnmem.cli.main import main
from keras_attnmem.serving import compatibility
from keras_attnmem.serving.releases import SERVER_VERSIONS
from keras_attnmem.serving.session import run_in_session
from tests.helpers import ROOT


def saved(folder, function, shape=(None, 2)):
    signature = tf.function(lambda x: {"y": function(x)}, [tf.TensorSpec(shape)], autograph=False)
    tf.saved_model.save(tf.Module(), str(folder), signature)
    return folder


def replace_tanh(folder, op):
    model = SavedModel.FromString((file := folder / "saved_model.pb").read_bytes())
    functions = model.meta_graphs[0].graph_def.library.function
    next(node for f in functions for node in f.node_def if node.op == "Tanh").op = op
    file.write_bytes(model.SerializeToString())
    return folder


@pytest.mark.parametrize(
    ("function", "shape", "problem"),
    [
        (tf.function(lambda x: 2 * x, jit_compile=True), [None], "compiled by XLA"),
        (
            lambda x: tf.raw_ops.XlaSplitND(input=x, N=1, num_splits=[1])[0],
            [None],
            "XlaSplitND needs XLA",
        ),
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
    version = saved(tmp_path / "007", tf.tanh)
    assert main(["check", str(tmp_path)]) == 0
    replace_tanh(version, op)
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


@pytest.mark.parametrize(
    ("op", "linked_in"),
    [
        ("SimpleMLInferenceOpWithHandle", ["2.19", "2.20"]),
        ("WhitespaceTokenizeWithOffsets", ["2.19", "2.20"]),
        ("TFText>RoundRobinTrim", ["2.20"]),
        ("DecodeWebP", ["2.20"]),
        ("DecodeJxl", []),
        ("SimpleMLModelTrainer", []),
    ],
)
def test_ops_are_judged_by_the_release(tmp_path, op, linked_in):
    replace_tanh(saved(tmp_path, tf.tanh), op)
    for release in SERVER_VERSIONS:
        found = [problem.split(".")[0] for problem in ka.check_export(tmp_path, release)]
        assert found == ([] if release in linked_in else [f"The op {op} is not in TF Serving 2"])
    assert ka.check_export(tmp_path) == ka.check_export(tmp_path, "2.20")


def test_an_unknown_release_is_refused(tmp_path):
    with pytest.raises(ka.InputError, match="`server_version` must be one of '2.19', '2.20'"):
        ka.check_export(tmp_path, "2.2")


@pytest.mark.parametrize(
    ("function", "use"),
    [
        (tensorflow_text.case_fold_utf8, "CaseFoldUTF8"),
        (tensorflow_text.normalize_utf8, "NormalizeUTF8 with the form NFKC"),
        (lambda x: tensorflow_text.normalize_utf8(x, "nfkd"), "NormalizeUTF8 with the form NFKD"),
        (lambda x: tensorflow_text.normalize_utf8_with_offsets_map(x)[0], "Map with the form NFKC"),
        (lambda x: tf.strings.lower(tensorflow_text.normalize_utf8(x, "NFC"), "utf-8"), None),
    ],
)
def test_icu_data_is_missed_only_in_the_release_without_it(tmp_path, function, use):
    saved(tmp_path, lambda x: function(tf.as_string(x)), [None])
    found = [f"{use} needs ICU's data" in problem for problem in ka.check_export(tmp_path)]
    assert found == ([True] if use else [])
    assert ka.check_export(tmp_path, "2.19") == []


@pytest.mark.parametrize(
    ("function", "sample", "warning"),
    [
        (lambda x: tf.cast(x, "float16"), np.ones((2, 3), "float32"), "output 'outputs' of"),
        (lambda x: tf.cast(x, "bfloat16"), np.ones((2, 3), "float32"), "bfloat16, which REST"),
        (lambda x: tensorflow_text.case_fold_utf8(x), tf.constant(["A", "b"]), "TF Serving 2.19"),
    ],
)
def test_what_some_server_can_serve_exports_with_a_warning(
    tmp_path, caplog, function, sample, warning
):
    (problem,) = ka.check_export(ka.export(function, tmp_path, sample=sample))
    assert warning in problem and problem in caplog.messages


def test_an_op_newer_than_every_release_exports_with_a_warning(tmp_path, caplog, monkeypatch):
    linked_ops = compatibility.linked_ops
    monkeypatch.setattr(compatibility, "linked_ops", lambda release: linked_ops(release) - {"Tanh"})
    assert ka.export(lambda x: tf.tanh(x), tmp_path, sample=np.ones((2, 3), "float32")).is_dir()
    assert f"use a server built on TensorFlow {tf.__version__}" in caplog.text


@pytest.mark.parametrize("name", ["models [v2]", "a\\b", "all*? {x} 100%s"])
def test_a_folders_name_is_never_a_pattern(tmp_path, caplog, name):
    model, x = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]), np.ones((1, 3))
    version = ka.export(model, tmp_path / name)
    assert version == tmp_path / name / "1" and "under a plain name" in caplog.text
    assert ka.check_export(tmp_path / name) == []
    reply = run_in_session(version, {"serving_default": {"inputs": x}})["serving_default"]
    np.testing.assert_allclose(reply["outputs"], model(x), atol=1e-5)


def test_a_temporary_folder_that_is_a_pattern_too_is_named(tmp_path, monkeypatch):
    (scratch := tmp_path / "[tmp]").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with pytest.raises(ka.InputError, match="nor from a copy.*TMPDIR"):
        run_in_session(tmp_path / "models [v2]", {})


def test_the_tables_of_ops_and_checksums_go_into_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    package = ROOT / "keras_attnmem"
    packed = {f for x in settings["package-data"]["keras_attnmem"] for f in package.glob(x)}
    assert {package / "serving/server_ops.toml", package / "datasets/checksums.txt"} <= packed
