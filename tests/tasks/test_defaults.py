"""What holds for every text task under its default settings."""

import json
import os

import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.storage.task_file import StoredTask
from keras_attnmem.tasks.declining import Outcomes
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import FIXTURES, ROOT, integration

SECRET = "hunter4111"
SMALL = {"units": 4, "embedding_size": 4}
TASKS = {
    "respond": (ka.Responder, {"units": 4}, [(SECRET, "No."), ("Hello", "Hi.")]),
    "qa": (ka.QuestionAnswerer, {"model": "memn2n"}, [(f"Al has {SECRET}.", "Who?", "Al")] * 3),
    "dialog": (ka.DialogAgent, {"units": 4}, [("", f"hi {SECRET}", "hello")] * 3),
    "lm": (ka.LanguageModel, {"model": "ngram"}, [f"{SECRET} is it"] * 3),
    "translate": (ka.Translator, SMALL, [(f"it is {SECRET}", f"c'est {SECRET}")] * 3),
}


@pytest.mark.parametrize("name", [n if n == "lm" else integration(n) for n in TASKS])
def test_an_exports_requests_and_info_hold_no_training_text(name, tmp_path):
    task_class, settings, data = TASKS[name]
    task = task_class(**settings)
    task.fit(data, epochs=1, verbose=False)
    files = list((task.export(tmp_path) / "assets.extra").iterdir())
    assert len(files) == 3 and not any(SECRET.encode() in file.read_bytes() for file in files)
    assert SECRET not in json.dumps(task.info())


def outcomes(confidence, is_right, has_answer=True):
    flags = (np.broadcast_to(x, len(confidence)) for x in (True, is_right, has_answer, False))
    return Outcomes(confidence, *flags)


def test_validation_moves_the_threshold_only_for_more_than_chance():
    rng = np.random.default_rng(0)
    confidence = rng.random(2000)
    assert outcomes(confidence, rng.random(2000) < confidence).best_threshold(0.5) == pytest.approx(
        0.5, abs=0.051
    )
    assert outcomes(confidence, confidence > 0.8).best_threshold(0.5) == 0.8
    # Without unanswerable examples, nothing shows that a lower one is safe.
    assert outcomes(confidence, True).best_threshold(0.5) == 0.5
    assert outcomes(confidence, confidence > 0.2, confidence > 0.2).best_threshold(0.5) == 0.2


def test_a_model_that_learned_nothing_declines_and_says_so(command, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"story": "Al ran.", "question": f"Why {i}?", "answer": f"a{rng.integers(9)}"}
        for i in range(400)
    ]
    rows = [row | {"story": f"Al ran {i}."} for i, row in enumerate(rows)]
    (file := tmp_path / "noise.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = tmp_path / "run"
    out = command("train", "qa", "--model", "memn2n", "--train", file, "--epochs", 1, "--out", run)
    assert "too poor to use" in out[1].splitlines()[-1]
    assert len(json.loads((run / "settings.json").read_text())["held_out"]) == 40
    found = json.loads(command("evaluate", run, "--data", file, "--json")[1])
    assert found["wrong"] < 0.05 and found["accuracy_without_threshold"] > found["accuracy"]
    found = json.loads(command("evaluate", run, "--data", file, "--json", "--threshold", 0)[1])
    assert found["answered"] == 1


def test_a_run_keeps_the_rows_that_it_held_out():
    train, valid = FitArguments(held_out=[3, 5]).hold_out(range(100, 200))
    assert sorted(valid) == [103, 105] and len(train) == 98


def test_a_task_is_read_from_one_snapshot_of_its_file(tmp_path, monkeypatch):
    responder = ka.load(FIXTURES / "format-2" / "respond.keras")
    file, before = responder.save(tmp_path / "faq.keras"), responder.pairs
    responder.add([(before[0].message, "Another."), ("Any parking?", "No.")])
    edited, read_weights = responder.save(tmp_path / "new.keras"), StoredTask.read_weights

    def after_an_edit(stored, network):
        os.replace(edited, file)
        read_weights(stored, network)

    monkeypatch.setattr(StoredTask, "read_weights", after_an_edit)
    loaded = ka.load(file)
    assert not edited.exists() and loaded.pairs == before and loaded.mistakes(before) == []


def test_nothing_changes_case_by_the_machines_locale():
    for file in (ROOT / "keras_attnmem").rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        assert "strings.lower(" not in source and "strings.upper(" not in source, file
