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
from keras_attnmem.backend.keras_compat import all_layers
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.storage.checkpoint import Checkpoint
from tests.helpers import FIXTURES, assert_close
from tests.storage.unfinished_runs import RUNS, fit

pytestmark = pytest.mark.integration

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


def without_threshold(path):
    task = ka.load(path)
    if hasattr(task, "threshold"):
        assert task.threshold in (0.25, 0.5)  # What was stored as the default is today's.
        task.threshold = 0
    return task


@pytest.mark.parametrize("name", ["run", "qa-dnc.keras", "qa-seq2seq.keras"])
def test_question_answerers(name):
    reply = without_threshold(FORMAT_1 / name).predict("Zoë moved to the café.", "Where is Zoë?")
    assert reply == pytest.approx(EXPECTED[name], abs=1e-4)


@pytest.mark.parametrize("name", ["copy-dnc.keras", "copy-ntm.keras", "copy-lstm.keras"])
def test_algorithm_learners(name):
    assert_close(ka.load(FORMAT_1 / name).predict(INPUTS)["outputs"], np.array(EXPECTED[name]))


@pytest.mark.parametrize("name", ["translate", "dialog", "lm-ngram", "lm-attention"])
def test_the_other_text_tasks(name):
    task = without_threshold(FORMAT_1 / f"{name}.keras")
    reply = task.predict(*["The café opens."] * len(task.input_names))
    assert reply == pytest.approx(EXPECTED[f"{name}.keras"], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("qa-reader", ["Dr. Zoë took 1,200 rugs to Port Ellen by van.", "Where did ZOË go?"]),
        ("translate-copying", ["THE CAT SEES THE COW. The dog sees Жук."]),
        ("translate-characters", ["домz N;NOM;PL"]),
    ],
)
def test_tasks_of_format_2(name, inputs):
    expected = json.loads((FIXTURES / "format-2" / "expected.json").read_text("utf-8"))[name]
    reply = without_threshold(FIXTURES / "format-2" / f"{name}.keras").predict(*inputs)
    assert reply == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "name", ["qa", "qa-pretrained", "documents", "translate", "respond", "dialog", "lm-blocks"]
)
def test_tasks_of_format_3(name):
    stored = json.loads((FIXTURES / "format-3" / "expected.json").read_text("utf-8"))[name]
    task = ka.load(FIXTURES / "format-3" / f"{name}.keras")
    assert task.predict(*stored["inputs"]) == pytest.approx(stored["reply"], abs=1e-3)


def test_a_streaming_model_of_a_delta_net_a_window_and_a_cell():
    expected = json.loads((FIXTURES / "format-3" / "expected.json").read_text("utf-8"))["streaming"]
    model = keras.saving.load_model(FIXTURES / "format-3" / "streaming.keras")
    state = np.zeros((1, model.input["state"].shape[1]))
    reply = model({"inputs": np.linspace(-1, 1, 12).reshape(1, 4, 3), "state": state})
    assert_close(reply["outputs"], np.array(expected), 1e-4)


def test_a_run_of_format_2_resumes_with_its_held_out_rows(tmp_path):
    run = shutil.copytree(FIXTURES / "format-3" / "run", tmp_path / "run")
    before = json.loads((run / "settings.json").read_text())
    task, result = fit("qa", run_folder=run)
    assert result["finished"] and task.info()["validation"]["num_examples"] > 0
    assert json.loads((run / "settings.json").read_text())["held_out"] == before["held_out"]


@pytest.mark.parametrize("name", ["1/respond", "2/respond", "2/respond-encoder"])
def test_an_older_responder_keeps_its_pairs_and_weights_and_is_one_of_todays(name, tmp_path):
    path = FIXTURES / f"format-{name}.keras"
    responder = ka.load(path)
    with zipfile.ZipFile(path) as archive, h5py.File(archive.open("model.weights.h5")) as file:
        facts = json.loads(archive.read("config.json"))["config"]["description"]["facts"]
        file.visit((keys := []).append)
        stored = [file[key][()] for key in keys if isinstance(file[key], h5py.Dataset)]
    assert list(map(list, responder.pairs)) == facts["pairs"]
    for weight in responder.model.get_weights():
        assert any(np.array_equal(weight, array) for array in stored)
    responder.add([("Do you teach C?", "Yes."), ("Do you teach C#?", "No.")])
    again = ka.load(responder.save(tmp_path / "again.keras"))
    assert again.evaluate(again.pairs)["accuracy"] == 1 and again.threshold > 0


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


@pytest.mark.parametrize("name", RUNS)
def test_an_older_unfinished_run_goes_on_and_then_stays_finished(name, tmp_path):
    run = shutil.copytree(FIXTURES / "unfinished-runs" / name, tmp_path / name)
    task, result = fit(name, run_folder=run)
    assert result["finished"] and np.isfinite(result["log"][-1]["loss"])
    if name in ("qa", "dialog"):  # It may have trained on the rows that are held out today.
        assert "validation" not in task.info() and "not known" in result["verdict"]
    again, repeated = fit(name, run_folder=run)
    assert repeated["log"] == result["log"]
    assert_close(again.model.get_weights(), task.model.get_weights(), 0)


def test_other_data_does_not_replace_an_older_run(tmp_path):
    run = shutil.copytree(FIXTURES / "unfinished-runs" / "dialog", tmp_path / "run")
    task_class, settings, turns = RUNS["dialog"]
    options = {"epochs": 2, "verbose": False, "run_folder": run}
    before = (run / "task.keras").read_bytes()
    with pytest.raises(ka.InputError, match="another run"):
        task_class(**settings).fit([(*turn[:2], "No.") for turn in turns], **options)
    assert (run / "task.keras").read_bytes() == before
    fit("dialog", run_folder=run)
    finished = {file: file.read_bytes() for file in (run / "task.keras", run / "settings.json")}
    assert task_class(**settings).fit(turns[::-1], **options)["finished"]
    assert all(file.read_bytes() == content for file, content in finished.items())


def test_a_checkpoint_of_format_2_goes_on_from_its_own_weights(tmp_path):
    run = shutil.copytree(FIXTURES / "checkpoint-2", tmp_path / "run")
    (stored,) = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    began, seen = Checkpoint.from_bytes((run / "checkpoint.npz").read_bytes()), []
    watch = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: seen.extend(watch.model.get_weights())
    )
    log = fit("lm", run_folder=run, callbacks=[watch])[1]["log"]
    assert log[0] == stored and log[-1]["epoch"] == 2
    arrays = [array for group in began.groups.values() for array in group]
    assert seen and all(any(np.array_equal(x, array) for array in arrays) for x in seen)
