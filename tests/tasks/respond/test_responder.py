import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.cli.main import main
from keras_attnmem.data import generate_pairs, read_table
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.respond.training import TRAINING_SCALE
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import INPUTS, assert_close, randomize, serve


def exchanges(count, seed):
    """Only the verb decides the response, while the other words make most of the overlap."""
    verbs = {"sees": "Look.", "follows": "Keep up!", "pushes": "Étonnant.", "avoids": "007"}
    sentences = [pair.source for pair in generate_pairs(count, seed)]
    return [(s, response) for s in sentences for verb, response in verbs.items() if verb in s]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("responder")
    ka.Responder(units=32).fit(exchanges(400, 0), epochs=4, run_folder=folder, verbose=False)
    return folder


def test_it_learns_what_matters_and_doubts_what_is_unlike_anything(run):
    responder = ka.load(run)
    assert responder.is_calibrated and responder.evaluate(exchanges(100, 1))["accuracy"] == 1
    mistyped, strange = responder.explain(["teh dog folows the goat", "Zzyzx qwq жук"])
    assert mistyped["response"] == "Keep up!" and "follows" in mistyped["messages"][0]
    assert mistyped["attention"] == sorted(mistyped["attention"], reverse=True)
    (view,) = ka.plots.explain(responder, [("teh dog folows the goat", "Keep up!")]).views
    assert not view.is_wrong and view.panels[0].items[0].startswith(mistyped["messages"][0])
    assert strange["confidence"] < 0.1 < 0.4 < mistyped["confidence"]


def test_explain_reads_the_columns_that_are_named(run, tmp_path):
    (table := tmp_path / "x.csv").write_text("id,reply,text\n17,Look.,the owl sees\n")
    command = ["explain", run, "--data", table, "--out", tmp_path / "x.html"]
    command += ["--message-column", "text", "--response-column", "reply"]
    assert main(list(map(str, command))) == 0
    assert "the owl sees" in (tmp_path / "x.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_edits_count_at_once_and_reach_the_export(run, tmp_path):
    responder = ka.load(run)
    (corrected, _), gone = responder.pairs[:2]
    added = [("When do you open?", "At nine."), (corrected.upper(), "Corrected.")]
    stored = len(responder.pairs)
    assert responder.predict(corrected)["response"] != "Corrected."
    assert responder.add(added) == {"added": 2, "removed": 1, "stored": stored + 1}
    with pytest.raises(ka.InputError, match="Nothing was removed, since .*'never'"):
        responder.remove([gone, ("never", "stored")])
    assert responder.remove([gone])["stored"] == stored
    responder.threshold = 0.2
    messages = ["when are you open", corrected, gone.message, "", "cat " * 600]
    request = {"message": [*(m.encode() for m in messages), b"\xff"]}
    (reply,) = serve([(responder.export(tmp_path), "explain", request)], tmp_path)
    rows = as_rows(reply)
    assert [row["response"] for row in rows[:2]] == ["At nine.", "Corrected."]
    assert gone.message not in rows[2]["messages"]
    assert rows[3]["response"] == "" and rows[3]["status"].startswith("declined")
    assert "cut" in rows[4]["status"] and "invalid" in rows[5]["status"]
    for row, expected in zip(rows, responder.predict(messages), strict=False):
        assert {key: row[key] for key in expected} == pytest.approx(expected, abs=1e-4)


def test_a_small_table_works_and_says_that_it_is_uncalibrated(tmp_path, caplog, capsys):
    train = ["train", "respond", "--train", str(INPUTS / "faq-clean.csv"), "--epochs", "1"]
    assert main([*train, "--out", str(tmp_path)]) == 0 and "uncalibrated" in caplog.text
    assert main(["add", str(tmp_path), str(INPUTS / "faq-markup.csv")]) == 0
    assert "stored: 6" in capsys.readouterr().out
    assert main([*train, "--out", str(tmp_path)]) == 1 and "undo" in capsys.readouterr().err
    responder = ka.load(tmp_path)
    assert responder.evaluate(read_table(INPUTS / "faq-markup.csv"))["accuracy"] == 1
    responder.add([(":)", "Glad."), (":(", "Sorry.")])
    assert responder.predict(":(")["response"] == "Sorry."
    assert responder.predict("the code for the door?", top=1)["candidates"] == ["007"]


@pytest.mark.slow
def test_asking_during_training_changes_nothing(run):
    responder = ka.Responder(units=32)
    ask = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: responder.predict("the cat"))
    responder.fit(exchanges(400, 0), epochs=4, callbacks=[ask], verbose=False)
    message = "teh dog folows the goat"
    assert responder.predict(message) == pytest.approx(ka.load(run).predict(message), abs=1e-4)


def test_a_message_is_hidden_from_its_own_look_up_unless_it_is_alone():
    network, labels = ResponseNetwork(3, units=8, dropout=0), tf.constant([5, 5, 7])
    module = ka.Responder()._prepare(FitArguments([("a", "b")]), None)
    expected = np.zeros(3)
    for head in network.heads:
        keys = head.numpy() / np.linalg.norm(head.numpy(), axis=1, keepdims=True)
        p = np.exp(TRAINING_SCALE * keys @ keys.T) * (1 - np.diag([1, 1, 0]))
        expected -= np.log(p[[0, 1, 2], [1, 0, 2]] / p.sum(axis=1)) / len(network.heads)
    assert_close(module.losses(network, (tf.sparse.eye(3), labels)), expected, 1e-3)


@pytest.mark.slow
def test_responses_can_be_written_word_by_word(tmp_path):
    responder = ka.Responder(mode="generate", units=32)
    responder.fit(exchanges(200, 0), epochs=10, verbose=False)
    messages, responses = zip(*exchanges(20, 1), strict=True)
    loaded = ka.load(responder.save(tmp_path / "responder.keras"))
    loaded.add([("When do you open?", "Um 9 Uhr.")])
    assert loaded.predict("when do you open")["response"] == "Um 9 Uhr."
    request = loaded.export(tmp_path), "serving_default", {"message": list(messages)}
    assert tuple(row["response"] for row in as_rows(*serve([request], tmp_path))) == responses
    randomize(loaded.model.writer, 1.0)  # A response that was learned really is written.
    assert loaded.predict(messages[0])["response"] != responses[0]
    assert loaded.predict("when do you open")["response"] == "Um 9 Uhr."


def test_a_response_that_is_removed_or_reworded_leaves_the_file(tmp_path):
    pairs = [("code?", "The door code is secret."), ("boss?", "Call Ada at home."), ("hi", "Hi.")]
    responder = ka.Responder(mode="generate", units=8)
    responder.fit(pairs, epochs=1, verbose=False)
    assert pairs[0][1].encode() in responder.save(tmp_path / "a.keras").read_bytes()
    responder.remove(pairs[:1])
    responder.reword(pairs[1][1], "Ask at the desk.")
    stored = responder.save(tmp_path / "a.keras").read_bytes()
    assert not any(response.encode() in stored for _, response in pairs[:2])
