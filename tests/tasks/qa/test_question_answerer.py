import json
import zipfile

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.data import generate_stories, read_stories
from keras_attnmem.tasks.qa.settings import RECIPES
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import BABI, FIXTURES, assert_close, needs_babi, serve

STORY = "Ada went to the attic. Chen moved to the garden. Ada walked to the music room."
AWKWARD = [
    STORY,
    "",
    "?!",
    "Quetzal flew. " + STORY,
    "Chen took the map. " * 60 + STORY,
    "x " * 500,
]


def test_learns_one_and_two_supporting_facts(answerer):
    assert answerer.evaluate(generate_stories(300, seed=5))["accuracy"] > 0.95
    assert isinstance(answerer.model, keras.Model)


def test_case_spacing_and_accents_do_not_matter(answerer):
    plain = answerer.predict("Zoë went to the café.\nAda moved to the attic.", "Where is Zoë?")
    assert plain["answer"] == "café" and plain["status"] == "ok"
    typed = answerer.predict(
        "ZOE\u0308 WENT to the cafe\u0301! ada moved to the attic", "where is zoë"
    )
    assert typed == plain | {"answer": "cafe\u0301"}


def test_awkward_stories_get_the_same_answer_alone_and_in_a_batch(answerer):
    together = answerer.predict(AWKWARD, "Where is Ada?")
    assert [together[i]["status"] == "ok" for i in range(5)] == [True, False, False, True, False]
    assert together[0]["answer"] == together[3]["answer"] == "music room"
    for story, row in zip(AWKWARD, together, strict=True):
        assert answerer.predict(story, "Where is Ada?") == pytest.approx(row, abs=1e-5)
    assert answerer.predict("", "")["status"].startswith("declined")
    assert answerer.predict([], []) == []


def test_explanation_points_at_the_supporting_fact(answerer):
    explained, empty = answerer.explain([STORY, ""], "Where is Ada?")
    assert explained["sentences"][1] == "Chen moved to the garden."
    assert explained["story_tokens"][0] == ["ada", "went", "to", "the", "attic"]
    assert np.shape(explained["attention"]) == (3, 3)
    assert np.sum(explained["attention"], axis=0).argmax() == 2
    assert empty["sentences"] == [] and empty["attention"] == [[]] * 3


def check_export(task, tmp_path, stories, questions):
    version, request = task.export(tmp_path / "export"), {"story": stories, "question": questions}
    broken = {"story": [b"Ada \xff", STORY], "question": [b"\xc3", "Where is Ada?"]}
    requests = [("serving_default", request), ("explain", request), ("explain", broken)]
    served, explained, repaired = serve([(version, *r) for r in requests], tmp_path)
    rows = task.explain(stories, questions)
    assert served.keys() == {"answer", "confidence", "status"}
    for name in ("answer", "status"):
        assert [text.decode() for text in served[name]] == [row[name] for row in rows]
    assert_close(served["confidence"], np.array([row["confidence"] for row in rows]))
    assert_close(
        explained["attention"][0, :, : len(rows[0]["sentences"])], np.array(rows[0]["attention"])
    )
    assert all(len(column) == len(stories) for column in explained.values())
    assert [b"invalid UTF-8 replaced" in status for status in repaired["status"]] == [True, False]
    assert repaired["sentences"][0, 0].decode() == "Ada \ufffd"


@pytest.mark.integration
def test_export_answers_raw_text_as_python_does(answerer, tmp_path):
    check_export(answerer, tmp_path, AWKWARD, ["Where is Ada?"] * len(AWKWARD))


@pytest.mark.slow
def test_word_by_word_model_learns_saves_and_exports(tmp_path):
    task = ka.QuestionAnswerer(model="dnc", learning_rate=0.01)
    task.fit(FIXTURES / "inputs" / "stories-clean.txt", epochs=60, verbose=False)
    task = ka.load(task.save(tmp_path / "dnc.keras"))
    assert task.evaluate(FIXTURES / "inputs" / "stories-clean.txt")["accuracy"] == 1
    attention = np.array(
        task.explain("Noor went to the cellar. Zoë took the key.", "Where is Noor?")["attention"]
    )
    assert attention.shape == (2, 2) and attention.min() > 0 and attention.sum(axis=1).max() <= 1
    check_export(task, tmp_path, AWKWARD, ["Where is Noor?"] * len(AWKWARD))


@pytest.mark.slow
def test_the_baseline_learns_exports_and_has_no_attention_to_draw(tmp_path):
    task, file = ka.QuestionAnswerer(model="seq2seq"), FIXTURES / "inputs" / "stories-clean.txt"
    task.fit(file, epochs=60, verbose=False)
    task = ka.load(task.save(tmp_path / "seq2seq.keras"))
    assert task.evaluate(file)["accuracy"] == 1
    request = {"story": AWKWARD, "question": ["Where is Noor?"] * len(AWKWARD)}
    (reply,) = serve([(task.export(tmp_path / "export"), "explain", request)], tmp_path)
    alone = [task.predict(story, "Where is Noor?") for story in AWKWARD]
    assert_close(reply["confidence"], np.array([row["confidence"] for row in alone]))
    assert [x.decode() for x in reply["answer"]] == [row["answer"] for row in alone]
    assert reply["attention"].shape[:2] == (len(AWKWARD), 0)
    assert not ka.plots.explain(task, file).views[0].panels


@pytest.mark.slow
def test_the_kind_of_hop_reaches_the_network_and_its_file(tmp_path, caplog):
    task = ka.QuestionAnswerer(hop="ordered", activation="relu", num_hops=2, units=4)
    task.fit(FIXTURES / "inputs" / "stories-clean.txt", epochs=1, verbose=False)
    hop = ka.load(task.save(tmp_path / "qa.keras")).model.get_layer("hop_2")
    assert (hop.use_gate, hop.use_order, hop.activation) == (False, True, "relu")
    assert "too little data to hold any out" in caplog.text


def test_three_questions_in_another_script_are_enough(tmp_path):
    examples = [
        ("小明去了厨房。小红去了花园。", "小明在哪里？", "厨房"),
        ("राम रसोई में गया। सीता बाग़ में गई।", "राम कहाँ है?", "रसोई"),
        ("", "Which city?", "New\nYork"),
    ]
    task = ka.QuestionAnswerer(tying="layerwise", num_hops=2)
    task.fit(examples, verbose=False)
    stories, questions, answers = zip(*examples, strict=True)
    rows = ka.load(task.save(tmp_path / "task.keras")).predict(stories, questions)
    assert rows == task.predict(stories, questions)
    assert tuple(row["answer"] for row in rows) == answers


def test_paper_schedule():
    rates = [RECIPES["memn2n", "paper"].learning_rate_at(epoch) for epoch in range(120)]
    assert rates == [0.005] * 45 + [0.0025] * 25 + [0.00125] * 25 + [0.000625] * 25
    assert [RECIPES["memn2n", name].linear_epochs() for name in ("paper", "paper-joint")] == [
        20,
        30,
    ]


def test_mistakes_are_named_and_lose_nothing(answerer, tmp_path):
    before = answerer.predict(STORY, "Where is Ada?")
    (tmp_path / "mine.txt").touch()
    for call, message in [
        (lambda: ka.QuestionAnswerer(hops=2), "no option `hops`.*num_hops"),
        (lambda: ka.QuestionAnswerer(model="seq2seq", hop="gated"), "`hop` belongs to"),
        (lambda: ka.QuestionAnswerer(units=0), "`units` must be"),
        (lambda: ka.QuestionAnswerer(model="dnc", recipe="paper"), "no recipe 'paper'"),
        (lambda: ka.QuestionAnswerer().predict("a", "b"), "not trained"),
        (lambda: answerer.predict(["a", "b"], ["c"]), "as many as `story` has"),
        (lambda: answerer.predict(3, "b"), "`story` must be a string"),
        (lambda: answerer.save(tmp_path / "task.h5"), "ends in .keras"),
        (lambda: answerer.fit([("a", "b", "c")], restarts=0), "`restarts` must be"),
        (lambda: answerer.fit([("a", "b", "c")], run_folder=tmp_path), "is not a run"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            call()
    assert answerer.predict(STORY, "Where is Ada?") == before


def test_files_that_are_no_task_of_ours(answerer, tmp_path):
    good = answerer.save(tmp_path / "good.keras")
    (tmp_path / "cut.keras").write_bytes(good.read_bytes()[:-300])
    answerer.model.save(tmp_path / "plain.keras")
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "new.keras", "w") as target:
        config = json.loads(source.read("config.json"))
        config["config"]["description"]["format_version"] = 99
        target.writestr("config.json", json.dumps(config))
    messages = {"cut": "damaged", "plain": "holds no task", "new": "Upgrade", "absent": "No such"}
    for name, message in messages.items():
        with pytest.raises(ka.InputError, match=f"{name}.keras.*{message}"):
            ka.load(tmp_path / f"{name}.keras")


@needs_babi
@pytest.mark.slow
def test_real_task_one_and_its_export(tmp_path):
    train, test = (next((BABI / "en").glob(f"qa1_*_{split}.txt")) for split in ("train", "test"))
    task = ka.QuestionAnswerer()
    task.fit(train, verbose=False)
    assert task.evaluate(test)["accuracy"] >= 0.99
    stories, questions, *_ = map(list, zip(*read_stories(test), strict=True))
    check_export(task, tmp_path, [story.replace("\n", " ") for story in stories], questions)


def test_no_story_is_in_both_training_and_validation():
    stories = [(n, f"Ann{n} came." + "\nBob left." * more) for n in range(30) for more in range(3)]
    rows = [(story, "Who came?", f"Ann{n}") for n, story in stories]
    module = ka.QuestionAnswerer(model="memn2n")._prepare(FitArguments(rows), None)
    train, valid = (set(part.answer.numpy()) for part in (module._train, module._valid))
    assert (len(train), len(valid), train & valid) == (27, 3, set())
