"""Files of each stored format must open in every later release. Never regenerate them."""

import json
import shutil

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from tests.helpers import FIXTURES, assert_close

FORMAT_1 = FIXTURES / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text(encoding="utf-8"))
INPUTS = np.linspace(-1, 1, 27).reshape(3, 9)


@pytest.mark.parametrize("name", ["run", "qa-dnc.keras"])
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


def test_a_users_model_with_our_layers():
    model = keras.saving.load_model(FORMAT_1 / "layers.keras")
    assert_close(model(INPUTS[None]), np.array(EXPECTED["layers.keras"]))


def test_an_unfinished_run_resumes(tmp_path):
    run = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    stored = json.loads((run / "metrics.jsonl").read_text())
    stories = FIXTURES / "inputs" / "stories-clean.txt"
    result = ka.QuestionAnswerer(units=4).fit(stories, epochs=3, run_folder=run, verbose=False)
    assert result["finished"] and result["log"][0] == stored and len(result["log"]) == 3
