"""Declining, candidates and edits, on a small table."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import keras_attnmem as ka
from keras_attnmem.data import read_table
from keras_attnmem.tasks.declining import Outcomes
from keras_attnmem.tasks.respond.confidence import Calibration
from keras_attnmem.tasks.respond.metrics import measure
from tests.helpers import FIXTURES, INPUTS

TABLES = [INPUTS / f"faq-{name}.csv" for name in ("clean", "symbols", "accents")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    table = folder / "table.csv"
    rows = [("Frage", "Antwort"), *read_table(TABLES), ("When does the bakery open?", "")]
    table.write_text("".join(f'"{a}","{b}"\n' for a, b in rows), encoding="utf-8")
    options = {"message_column": "Frage", "response_column": "Antwort"}
    responder = ka.Responder(**options, empty_responses="decline", threshold=0.5, units=16)
    responder.fit(table, epochs=1, run_folder=folder / "run", verbose=False)
    return folder / "run"


@pytest.fixture(scope="module")
def responder(run):
    return ka.load(run)


def test_signs_tell_messages_apart_and_accents_may_be_left_out(responder):
    assert responder.evaluate(TABLES)["accuracy"] == 1  # These have other headings than training.
    asked = {
        "gio mo cua": "Chín giờ.",
        "co cho do xe khong": "Có, phía sau.",
        "do u teach c#": "On Fridays.",
        "safe at -20 degrees": "No.",
        "safe at 20 degrees": "Yes.",
    }
    rows = responder.predict(list(asked), top=1)
    assert [row["candidates"][0] for row in rows] == list(asked.values())
    assert [row["status"] for row in rows[:2]] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("6+2", "62"),
        ("2.5 kg", "2 5 kg"),
        ("A- blood", "A blood"),
        ("má", "ma"),
        ("£20", "-£20"),
        (".5", "5"),
        ("1,500", "1.500"),
        ("2:1", "2.1"),
        ("10²", "102"),
        ("ok :)", "ok :("),
        ("a ‘spare’ key", "a spare key"),
        pytest.param("a " * 1000 + "1", "a " * 1000 + "2", id="long"),
    ],
)
def test_adding_a_message_removes_no_other(first, second, run, caplog):
    responder = ka.load(run)
    responder.add([(first, "one")])
    assert responder.add([(second, "two")])["removed"] == 0
    again = second if len(second) > 1000 or not second[-1].isalnum() else f" {second}!"
    assert responder.add([(again.upper(), "three")])["removed"] == 1
    assert f"Replacing {(second, 'two')!r}" in caplog.text


def test_a_message_that_nothing_should_answer_is_declined_at_any_threshold(run):
    responder = ka.load(run)
    responder.threshold = 0
    stored, near, unrelated = responder.predict(
        ["when does the bakery open", "bakery?", "zzz"], top=10
    )
    for row in (stored, near):
        assert row["response"] == "" and row["status"].startswith("declined")
    assert unrelated["confidence"] < 0.2 and len(set(stored["candidates"]) - {""}) == 10
    chances = unrelated["candidate_confidences"]
    assert chances == sorted(chances, reverse=True) and sum(chances) <= 1


@pytest.mark.integration
def test_the_commands_take_a_threshold_and_give_candidates(run, tmp_path, command):
    line = '{"message": "door?"}\n'
    for threshold, is_answered in ((0, True), (0.999, False)):
        reply = json.loads(
            command("predict", run, "--threshold", threshold, "--top", 2, stdin=line)[1]
        )
        assert bool(reply["response"]) == is_answered and len(reply["candidates"]) == 2
    assert command("export", run, tmp_path, "--threshold", 0.999)[0] == 0
    served = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    assert b"under 0.999" in served(message=tf.constant(["door?"]))["status"][0].numpy()
    assert ka.load(run).threshold == 0.5
    other = FIXTURES / "format-1" / "translate.keras"
    assert "never declines" in command("predict", other, "--threshold", 0.5)[2]
    assert "threshold  answered" in command("evaluate", run, "--data", TABLES[0])[1]


def test_rewording_reaches_every_message_and_keeps_the_files_mode_and_link(run, tmp_path, command):
    file, link = shutil.copy(run / "task.keras", tmp_path / "faq.keras"), tmp_path / "link.keras"
    file.chmod(0o640)
    link.symlink_to(file)
    (tmp_path / "more.jsonl").write_text('{"question": "Any charges?", "answer": "None"}\n')
    assert command("add", link, tmp_path / "more.jsonl")[0] == 0
    assert "reworded: 2" in command("reword", link, "None", "No fees.")[1]
    assert "most alike is 'No fees.'" in command("reword", link, "No fees", "Free.")[2]
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert [pair.response for pair in ka.load(file).pairs].count("No fees.") == 2


def test_a_message_with_two_responses_is_a_toss_up(run):
    responder = ka.load(run)
    responder.add([("What is the fee?", "Five."), ("What is the fee?", "Six.")])
    assert responder.predict("What is the fee?")["confidence"] <= 0.5


def test_the_metrics_of_declining():
    confidences = np.array([0.9, 0.3, 0.6, 0.3, 0.1], "float32")
    is_answered, is_right, has_answer, is_cut = np.array(
        [[1, 1, 1, 1, 0], [1, 0, 1, 0, 1], [1, 1, 1, 0, 0], [0] * 5], bool
    )
    outcomes = Outcomes(confidences, is_answered, is_right, has_answer, is_cut)
    found = measure(outcomes, 0)
    assert (found["accuracy"], found["num_examples"], found["overall_accuracy"]) == (2 / 3, 3, 0.6)
    assert found["auroc"] == pytest.approx(roc_auc_score(has_answer, confidences))
    assert outcomes.shares(0.4) == {"answered": 0.4, "wrong": 0, "overall_accuracy": 0.8}
    assert found["recommended_threshold"] == 0.4
    assert "recommended_threshold" not in measure(Outcomes(*(x[:3] for x in outcomes)), 0)
    strict = measure(outcomes, 0.7)
    assert (strict["accuracy"], strict["accuracy_without_threshold"]) == (1 / 3, 2 / 3)
    assert json.dumps(measure(Outcomes(*(x[3:] for x in outcomes)), 0), allow_nan=False)


def test_calibration_learns_of_unanswerable_messages_only_where_it_sees_some():
    rng, default = np.random.default_rng(0), Calibration([0, 1, 0], [0, 1, 0], [-2], 0.5)
    columns = np.ones(5000), rng.uniform(-3, 2, 5000), np.ones(5000), rng.random(5000)
    evidence = np.column_stack(columns)
    chances = 1 / (1 + np.exp(-evidence @ [[1, -1], [2, 0.5], [0, 0], [-2, 0]]))
    is_answerable, is_right = (rng.random((5000, 2)) < chances).T
    fitted = default._replace(**default.refined(evidence, is_answerable, is_right))
    assert np.abs(fitted(evidence.astype("float32"), 1.0) - chances.prod(axis=1)).mean() < 0.02
    assert "answerable" not in default.refined(evidence, np.ones(5000, bool), is_right)
