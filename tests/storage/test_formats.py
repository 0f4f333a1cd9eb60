"""Files of each stored format must open in every later release. Never regenerate them."""

import json
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.layers.owners import all_layers
from keras_attnmem.serving.session import run_in_session
from tests.helpers import FIXTURES, assert_close, integration
from tests.storage.unfinished_runs import RUNS, fit

FORMAT_1 = FIXTURES / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text(encoding="utf-8"))
INPUTS = np.linspace(-1, 1, 27).reshape(3, 9)
SIGNATURES = json.loads((FORMAT_1 / "signatures.json").read_text())


def described(task):
    """For each signature, the type and rank of its inputs and of its outputs."""
    found = {}
    for name, signature in task._signatures().items():
        traced = tf.function(signature.function, [signature.specs], autograph=False)
        sides = signature.specs, traced.get_concrete_function().structured_outputs
        found[name] = [{k: f"{x.dtype.name} {x.shape.rank}" for k, x in s.items()} for s in sides]
    return found


@pytest.mark.parametrize("name", ["run", "qa-dnc.keras", "qa-seq2seq.keras"])
def test_question_answerers(name):
    reply = ka.load(FORMAT_1 / name).predict("Zoë moved to the café.", "Where is Zoë?")
    assert reply == pytest.approx(EXPECTED[name], abs=1e-4)


@pytest.mark.parametrize("name", ["copy-dnc.keras", "copy-ntm.keras", "copy-lstm.keras"])
def test_algorithm_learners(name):
    assert_close(ka.load(FORMAT_1 / name).predict(INPUTS)["outputs"], np.array(EXPECTED[name]))


@pytest.mark.parametrize("name", ["translate", "respond", "dialog", "lm-ngram", "lm-attention"])
def test_the_other_text_tasks(name):
    task = ka.load(FORMAT_1 / f"{name}.keras")
    reply = task.predict(*["The café opens."] * len(task.input_names))
    assert reply == pytest.approx(EXPECTED[f"{name}.keras"], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("respond", ["Is the cafe open?"]),
        ("respond-encoder", ["Is the cafe open?"]),
        ("qa-reader", ["Dr. Zoë took 1,200 rugs to Port Ellen by van.", "Where did ZOË go?"]),
        ("translate-copying", ["THE CAT SEES THE COW. The dog sees Жук."]),
        ("translate-characters", ["домz N;NOM;PL"]),
    ],
)
def test_tasks_of_format_2(name, inputs):
    expected = json.loads((FIXTURES / "format-2" / "expected.json").read_text("utf-8"))[name]
    reply = ka.load(FIXTURES / "format-2" / f"{name}.keras").predict(*inputs)
    assert reply == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "name", ["format-1/translate", "format-1/dialog", "format-1/lm-attention", "format-2/qa-reader"]
)
def test_no_weights_lie_in_a_list_within_a_list(name):
    """Keras before 3.15 would neither save nor load them, and say nothing."""
    for layer in all_layers(ka.load(FIXTURES / f"{name}.keras").model):
        lists = [x for n, x in vars(layer).items() if isinstance(x, list) and n[0] != "_"]
        inner = [x for outer in lists for x in outer if isinstance(x, list | tuple | dict)]
        assert not any(isinstance(x, keras.Layer) for x in keras.tree.flatten(inner))


def test_a_translator_is_saved_under_the_keys_that_it_was(tmp_path):
    def keys(path):
        with zipfile.ZipFile(path) as archive, h5py.File(archive.open("model.weights.h5")) as file:
            file.visit((names := []).append)
            return {name for name in names if isinstance(file[name], h5py.Dataset)}

    stored = FORMAT_1 / "translate.keras"
    assert keys(ka.load(stored).save(tmp_path / "again.keras")) == keys(stored)


def test_a_translator_that_was_saved_without_its_encoder_is_refused(tmp_path):
    with zipfile.ZipFile(FORMAT_1 / "translate.keras") as archive:
        archive.extractall(tmp_path / "parts")
    with h5py.File(tmp_path / "parts" / "model.weights.h5", "a") as weights:
        del weights["layers/encoder_decoder/encoder/stack"]
    zipped = Path(shutil.make_archive(tmp_path / "task", "zip", tmp_path / "parts"))
    with pytest.raises(ka.InputError, match="weights cannot be read"):
        ka.load(zipped.rename(tmp_path / "task.keras"))


def test_a_users_model_with_our_layers():
    model = keras.saving.load_model(FORMAT_1 / "layers.keras")
    assert_close(model(INPUTS[None]), np.array(EXPECTED["layers.keras"]))


def test_an_unfinished_run_resumes(tmp_path):
    run = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    stored = json.loads((run / "metrics.jsonl").read_text())
    stories = FIXTURES / "inputs" / "stories-clean.txt"
    result = ka.QuestionAnswerer(units=4).fit(stories, epochs=3, run_folder=run, verbose=False)
    assert result["finished"] and result["log"][0] == stored and len(result["log"]) == 3


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures_keep_their_inputs_and_outputs(name):
    now = described(ka.load(FORMAT_1 / name))
    for signature, (inputs, outputs) in SIGNATURES[name].items():
        assert now[signature][0] == inputs and outputs.items() <= now[signature][1].items()


def test_an_arpa_file():
    task = ka.LanguageModel(model="ngram")
    task.fit(FORMAT_1 / "lm-ngram.arpa")
    assert task.predict("The café opens.") == pytest.approx(EXPECTED["lm-ngram.keras"], abs=1e-3)


def test_an_export():
    replies = run_in_session(FORMAT_1 / "export", {"serving_default": {"inputs": INPUTS}})
    assert_close(replies["serving_default"]["outputs"], 2 * INPUTS)


@pytest.mark.parametrize("name", [n if n == "lm" else integration(n) for n in RUNS])
def test_each_tasks_unfinished_run_ends_as_it_did_in_the_release_that_began_it(name, tmp_path):
    stored = FIXTURES / "unfinished-runs"
    _, result = fit(name, run_folder=shutil.copytree(stored / name, tmp_path / name))
    expected = json.loads((stored / "endings.json").read_text())[name]
    names = expected.keys() - {"seconds", "val_bleu", "val_accuracy"}  # Ties make these jump.
    assert {n: result["log"][-1][n] for n in names} == pytest.approx(
        {n: expected[n] for n in names}, rel=1e-3
    )


def test_a_checkpoint_of_format_2_resumes(tmp_path):
    run = shutil.copytree(FIXTURES / "checkpoint-2", tmp_path / "run")
    (stored,) = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    log = fit("lm", run_folder=run)[1]["log"]
    expected = json.loads((FIXTURES / "unfinished-runs" / "endings.json").read_text())["lm"]
    assert log[0] == stored and log[-1]["val_loss"] == pytest.approx(expected["val_loss"], 1e-3)
