import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.cli.prompts import _chat
from keras_attnmem.data import generate_dialogs
from keras_attnmem.data.dialogs import Turn
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.dialog.values import private_values
from keras_attnmem.text.dialog_features import DialogFeatures
from tests.helpers import serve

SEEN, UNSEEN = ["Oslo", "Lima", "Köln", "Cairo"], ["Zürich", "Hanoi"]


@pytest.fixture(scope="module")
def agent():
    agent, cities = (
        ka.DialogAgent(units=16, num_hops=2, batch_size=16, learning_rate=0.005),
        SEEN + UNSEEN,
    )
    kb = [(f"train_{i}", "destination", city) for i, city in enumerate(cities)]
    candidates = [f"Booked to {city}." for city in cities]
    agent.fit(generate_dialogs(300, SEEN), epochs=6, kb=kb, candidates=candidates, verbose=False)
    return agent


def test_entities_never_seen_in_training_work(agent):
    for cities in (SEEN, UNSEEN):
        scores = agent.evaluate(generate_dialogs(50, cities, seed=1))
        assert scores["accuracy"] == scores["dialog_accuracy"] == 1


def test_a_dialog_is_right_only_if_all_its_responses_are(agent):
    turns = generate_dialogs(4, SEEN, seed=2)
    turns[1] = turns[1]._replace(response="Something else.")
    scores = agent.evaluate(turns)
    assert (
        scores["accuracy"] == pytest.approx(1 - 1 / len(turns))
        and scores["dialog_accuracy"] == 0.75
    )


@pytest.mark.integration
def test_the_export_agrees_with_python_and_no_row_fails_its_batch(agent, tmp_path):
    histories, messages, *_ = map(list, zip(*generate_dialogs(3, UNSEEN, seed=3), strict=True))
    histories, messages = [*histories, "a\tb\n" * 200, ""], [*messages, "", "word " * 101]
    version = ka.load(agent.save(tmp_path / "agent.keras")).export(tmp_path)
    request = {
        "history": [*(h.encode() for h in histories), b"\xff"],
        "message": [m.encode() for m in [*messages, "?"]],
    }
    rows = as_rows(*serve([(version, "explain", request)], tmp_path))
    assert rows[-4]["status"] == "ok"
    for row, note in zip(rows[-3:], ["history cut", "utterance cut", "invalid UTF-8"], strict=True):
        assert note in row["status"]
    for row, history, message in zip(rows, histories, messages, strict=False):
        alone = agent.explain(history, message)
        assert (row["response"], alone["sentences"][-1]) == (alone["response"], message)
        count = row["num_sentences"]
        np.testing.assert_allclose(row["attention"][:, :count], alone["attention"], atol=1e-4)


def test_a_chat_remembers_until_it_is_told_to_start_anew(agent, monkeypatch, capsys):
    lines = ["Hello.", "To Hanoi, please.", "No.", "/new", "Hello."]
    monkeypatch.setattr("keras_attnmem.cli.prompts._typed", lambda _: lines)
    _chat(agent)
    said = [line.split("  (")[0] for line in capsys.readouterr().out.splitlines()]
    assert said == ["Where to?", "Anything else?", "Booked to Hanoi.", "Where to?"]


@pytest.mark.slow
def test_it_works_without_candidates_or_a_knowledge_base():
    agent, turns = (
        ka.DialogAgent(units=16, batch_size=16, learning_rate=0.005),
        generate_dialogs(100, SEEN),
    )
    agent.fit(turns, epochs=6, verbose=False)
    assert agent.evaluate(turns)["accuracy"] > 0.85
    assert ka.plots.explain(agent, turns, limit=2).views[1].panels[0].items[-1] == turns[1].message


def test_a_history_reads_the_same_with_tabs_or_line_by_line():
    features = DialogFeatures(["oslo", "a", "b"], 1, ["oslo", "x"], [2, 1], ["to"])
    histories = [
        "a oslo\tb\nx to oslo\nb\ta",
        "a oslo\r\nb\nx to oslo\n\nb\na\n",
        "b\ta oslo\nx to oslo\nb\ta",
    ]
    tabbed, plain, swapped = features(
        tf.constant(histories), tf.constant(["a"] * 3), 9
    ).features.to_list()
    assert tabbed == plain and len(tabbed) == 6
    assert tabbed[1] != swapped[0]  # The same word, from the other speaker.
    assert tabbed[0][-1] == tabbed[2][-1]  # Both mentions know of the latest.


def test_a_message_without_a_known_word_is_declined(agent):
    for reply in agent.predict("Hello.\tWhere to?", [":)", "👍🏽", "xqzv jjkw"]):
        assert reply["response"] == "" and "no known word" in reply["status"]


def test_no_reply_has_the_details_of_another_conversation():
    people = [(f"Guest{chr(97 + i)}", f"555-01{i:02}") for i in range(20)]
    turns = []
    for name, phone in people:
        turns += [("", "hi", "We open at 9. Who is it?")]
        said = f"I am {name}, on {phone}", f"Thanks, {name}. We will ring {phone}."
        turns += [("hi\tWe open at 9. Who is it?", *said)]
    agent = ka.DialogAgent(units=8, threshold=0)
    agent.fit(turns, epochs=1, candidates=["Ring Head Office on 555-9999."], verbose=False)
    history, (name, phone) = turns[1][0], people[3]
    texts = [[history, "I am Zoe, on 555-7777"], [history, f"I am {name}, on {phone}"]]
    stranger, known = (
        set(np.array(agent._metadata["candidates"])[allowed])
        for allowed in agent._graph.value_check(tf.ragged.constant(texts)).numpy()
    )
    assert stranger == {"We open at 9. Who is it?", "Ring Head Office on 555-9999."}
    assert known - stranger == {turns[7][2]}
    assert agent.predict(*texts[0])["response"] in stranger


@pytest.mark.parametrize(
    ("reply", "values"),
    [
        ("Sarah will call you.", ["sarah"]),
        ("Ask for Mr. Smith.", ["mr", "smith"]),
        ("come at one o'clock in june", ["june", "one"]),
        ("That is thirty in all.", ["thirty"]),
        ("Sure, it is done.", []),
    ],
)
def test_values_are_found_among_few_conversations(reply, values):
    assert private_values([Turn("", "hi", reply, True)], [reply], ()) == [values]
