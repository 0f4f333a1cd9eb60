"""SQuAD's formats, and its scores."""

import gzip
import json
import pickle

import pytest

import keras_attnmem as ka
from keras_attnmem.data.answers import Answer, accepted, places_in, squad_scores
from keras_attnmem.data.stories import as_examples

STORY = "Oban is far. The ferry leaves Oban at nine."
ANSWERS = [{"text": "Oban", "answer_start": 30}, {"text": "leaves Oban", "answer_start": 23}]
QAS = [
    {"question": "From where?", "answers": ANSWERS},
    {"question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": ANSWERS},
]
SQUAD = {"version": "v2.0", "data": [{"paragraphs": [{"context": STORY, "qas": QAS}]}]}
ROWS = [
    {"context": STORY, "question": x["question"]}
    | {"answers": {key: [a[key] for a in x["answers"]] for key in ("text", "answer_start")}}
    for x in QAS
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dev.json", json.dumps(SQUAD)),
        ("long.json", json.dumps(SQUAD | {"about": "x" * 2_000_000})),
        ("DEV.JSON.gz", "\ufeff" + json.dumps(SQUAD, indent=2).replace("\n", "\r\n")),
        ("dev.jsonl", LINES),
        ("lines.json", LINES),
    ],
    ids=lambda text: text[:11],
)
def test_every_format_gives_the_same_questions(name, text, tmp_path):
    (tmp_path / name).write_bytes((gzip.compress if name[-2:] == "gz" else bytes)(text.encode()))
    found = pickle.loads(pickle.dumps(ka.data.read_stories(tmp_path / name)))
    assert found == as_examples(ROWS) == as_examples(found)
    assert [x[:3] for x in found] == [(STORY, "From where?", "Oban"), (STORY, "Why?", "")]
    assert places_in(STORY, found[0].answer) == [(30, 34), (23, 34)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(SQUAD, indent=1)[:200], r"line \d+: is not JSON.*whole"),
        (json.dumps({"data": [{"title": "a"}]}), "not in SQuAD's format.*paragraphs"),
        (json.dumps(SQUAD).replace("Why?", ""), r"paragraphs\[0\].qas\[1\]: the question is empty"),
        (json.dumps(ROWS[0] | {"answers": {"spans": ["a"]}}), "line 1: the answer must be text"),
    ],
    ids=["cut", "other", "empty", "answers"],
)
def test_a_fault_is_named_with_its_place(text, message, tmp_path):
    (tmp_path / "dev.json").write_text(text)
    with pytest.raises(ka.InputError, match=message):
        ka.data.read_stories(tmp_path / "dev.json")


def test_scores_are_the_best_over_the_accepted_answers():
    (example,) = as_examples([("A story.", "Who?", ["The Denver Broncos", "Broncos fans", 7])])
    assert accepted(example.answer) == ["The Denver Broncos", "Broncos fans", "7"]
    replies, answers = ["denver, broncos!", "a Denver team won", "", "x"], [example.answer] * 2
    found = squad_scores(replies, [*answers, "", ""])
    assert found == pytest.approx({"exact_match": 50, "f1": 100 * (1 + 0.4 + 1 + 0) / 4})
    assert squad_scores(["", "a"], ["A", "A"]) == {"exact_match": 50, "f1": 50}


def test_an_answer_is_looked_for_as_whole_words_first():
    assert places_in("Scotland, the land.", Answer("LAND")) == [(14, 18)]
    assert places_in("17kg", "17") == [(0, 2)] and places_in("a", "") == places_in("a", "b") == []
