"""A question answerer with a pretrained reader."""

import json
import pickle
import shutil

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.pretrained.names import RECOMMENDED_READER
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.qa import pretrained_training
from tests.helpers import DATA, assert_close, serve, skip_without_hub
from tests.pretrained import tiny_models

pytestmark = pytest.mark.integration

STORY = "Dr. Zoe\u0308  left\0 at nine.\nThe café is open! 你好。" * 3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tiny_models.write_reader(folder := tmp_path_factory.mktemp("tiny"))
    return folder


@pytest.fixture(scope="module")
def reader(folder):
    return ka.QuestionAnswerer(pretrained=folder, threshold=0)


def prices(count, seed):
    """The answer is the one digit in a story."""
    rng = np.random.default_rng(seed)
    for digit in rng.integers(10, size=count):
        words = list(rng.choice(["the", "at", "a", "he"], 8))
        words.insert(rng.integers(9), str(digit))
        yield " ".join(words), "How much?", str(digit)


def test_it_answers_without_fit_with_a_span_as_it_was_typed(reader):
    stories = [STORY, STORY[4:30], "a", STORY * 20]
    for story, row in zip(stories, reader.explain(stories, "Who left?"), strict=True):
        place, start, end = row["span"]
        assert row["status"] == "ok" and row["answer"] in story
        assert row["sentences"][place][start:end] == row["answer"]
        assert "".join(row["sentences"]) in story and sum(row["attention"][0]) == pytest.approx(1)
        alone = reader.explain(story, "Who left?")
        assert (alone["answer"], alone["sentences"]) == (row["answer"], row["sentences"])


@pytest.mark.parametrize(
    ("story", "question", "status"),
    [
        (" \n", "Who?", "declined: the story is empty"),
        ("Ada left.", " ?", "declined: the question has no word"),
        ("a " * 50_001, "Who?", "declined: the story is over"),
        ("x" * 40_001, "Who?", "declined: the story is over"),
        ("Ada left.", "Who left? " * 9, "question cut to its first 10 tokens"),
        ("Ada \ud800 left.", "Who?", "invalid UTF-8 replaced"),
    ],
    ids=["empty", "no word", "characters", "tokens", "question", "bytes"],
)
def test_what_cannot_be_read_whole_is_never_ok(reader, story, question, status):
    row = reader.explain(story, question)
    assert row["status"].startswith(status) and (row["span"] is None) == ("declined" in status)


def test_the_command_stores_it_whole_and_calibrates_it(folder, command, tmp_path):
    model, valid = shutil.copytree(folder, tmp_path / "private"), tmp_path / "valid.jsonl"
    rows = [{"context": s, "question": q, "answers": {"text": [a]}} for s, q, a in prices(40, 0)]
    valid.write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = "--pretrained", model, "--valid", valid, "--out", tmp_path / "run"
    status, out, _ = command("train", "qa", *options)
    assert status == 0 and "too poor to use" in out
    shutil.rmtree(model)
    task = pickle.loads(pickle.dumps(ka.load(tmp_path / "run")))
    found = task.evaluate(valid)
    assert found["wrong"] == found["f1"] == 0 < found["f1_without_threshold"]
    assert task.settings.shown()["pretrained"] == "private"


def test_a_setting_of_another_model_is_refused(folder):
    with pytest.raises(ka.InputError, match="pretrained reader has no `max_sentences`"):
        ka.QuestionAnswerer(pretrained=folder, max_sentences=5)
    with pytest.raises(ka.InputError, match="no answer of the training data is in its story"):
        ka.QuestionAnswerer(pretrained=folder).fit([("Ada left.", "Did she?", "yes")])


def test_prose_gets_one_line_that_recommends_it(caplog):
    words = ["".join(x) for x in np.random.default_rng(0).choice(list("abcdefgh"), (400, 6))]
    for data, count in ([(" ".join(words), "Who?", words[0])], 1), (ka.data.generate_notes(300), 0):
        caplog.clear()
        with pytest.raises(ka.InputError, match="validation_data"):
            ka.QuestionAnswerer().fit(data, [])
        assert caplog.text.count(f"--pretrained {RECOMMENDED_READER}") == count


def test_a_long_story_trains_on_the_windows_of_its_answer_and_one_other(reader):
    story, rng = "the " * 150 + "7, 8 " + "at " * 150, np.random.default_rng(0)
    examples = ka.data.stories.as_examples([(story, "What?", ["7", "7, 8"])])
    reader._stored()
    ids, _, is_start, is_end = pretrained_training._labelled(reader._reader, examples, rng)
    targets = [
        [
            "".join(tiny_models.BPE_PIECES[i] for i in ids[row][flags[row]])
            for flags in (is_start, is_end)
        ]
        for row in range(ids.nrows())
    ]
    assert targets.count(["<s>", "<s>"]) == 1 and ["7", "78"] in targets and len(targets) <= 3


def test_fine_tuning_learns_and_resumes(folder, reader, tmp_path):
    def fit(run, **options):
        task = ka.QuestionAnswerer(pretrained=folder, learning_rate=0.02)
        task.fit(
            list(prices(200, 0)), epochs=12, run_folder=tmp_path / run, verbose=False, **options
        )
        return task

    def stop(epoch, _):
        if epoch == 1:
            raise KeyboardInterrupt

    whole = fit("whole")
    before, after = (x.evaluate(list(prices(50, 1))) for x in (reader, whole))
    assert before["f1_without_threshold"] + 50 < after["f1_without_threshold"]
    with pytest.raises(KeyboardInterrupt):
        fit("parts", callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=stop)])
    assert_close(fit("parts").model.get_weights(), whole.model.get_weights(), 1e-4)


def test_the_pretrained_weights_stay_if_validation_is_no_better(folder, reader):
    stories = [story for story, *_ in prices(20, 1)]
    valid = [(x, "How much?", reader.explain(x, "How much?")["answer"]) for x in stories]
    task = ka.QuestionAnswerer(pretrained=folder, learning_rate=0.01)
    result = task.fit(list(prices(30, 0)), valid, epochs=2, verbose=False)
    assert result["best"]["epoch"] == 0 and result["log"][-1]["val_f1"] < 100
    assert_close(task.model.get_weights(), reader.model.get_weights(), 0)


def test_the_export_answers_as_python_does(reader, tmp_path):
    stories = [STORY * 5, "", "Ada left."]
    request = {"story": [x.encode() for x in stories], "question": [b"Who left?"] * 3}
    (reply,) = serve([(reader.export(tmp_path), "explain", request)], tmp_path)
    for row, expected in zip(as_rows(reply), reader.explain(stories, "Who left?"), strict=True):
        assert (row["answer"], row["status"]) == (expected["answer"], expected["status"])
        assert row["confidence"] == pytest.approx(expected["confidence"], abs=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "reading").exists(), reason="needs $KERAS_ATTNMEM_DATA/reading")
def test_a_real_reader_answers_squad_and_declines():
    examples = ka.data.read_stories(DATA / "reading/squad2-dev.jsonl.gz")[::80]
    with skip_without_hub():
        found = ka.QuestionAnswerer(pretrained=RECOMMENDED_READER).evaluate(examples)
    assert found["f1"] > 72 and found["unanswerable_declined"] > 0.7
