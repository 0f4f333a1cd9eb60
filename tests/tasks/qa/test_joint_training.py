"""Reading a story once must teach what asking each question by itself would."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data import generate_stories
from keras_attnmem.tasks.qa.joint_training import MAX_QUESTIONS
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import assert_close

FIRST, MORE = "Ada went to the attic.", "Chen went to the yard."
EXAMPLES = [
    ("", "Who is there?", "nobody"),
    (FIRST, "Where is Ada?", "attic"),
    (f"{FIRST} {MORE}", "Where is Chen?", "yard"),
    (f"{FIRST} {MORE}", "Who is in the attic?", "Ada"),
    (FIRST, "Where did Ada go?", "attic"),
    ("Ada went to the attic door.", "Where is Ada?", "door"),
    *[(MORE, "Where is Chen?", "yard")] * (MAX_QUESTIONS + 1),
]


@pytest.fixture(scope="module")
def module():
    task = ka.QuestionAnswerer(recipe="joint", batch_size=8)
    return task._prepare(FitArguments(EXAMPLES, validation_data=EXAMPLES), None)


def test_a_story_that_goes_on_is_read_once(module):
    assert list(module._story_of) == [0, 0, 0, 0, 1, 2, *[3] * MAX_QUESTIONS, 4]


def test_a_question_asked_alone_gets_the_logits_that_it_gets_in_use(module):
    rows = tf.constant([2, 4, 5, 9], tf.int64)
    words, answers = module.collate(rows)
    logits = module.network(words)[words == module._reader.question_end]
    alone = module._reader.model(module._reader.inputs(*module._train[:2]))
    assert_close(logits, tf.gather(alone, rows))
    assert list(answers) == list(tf.gather(module._train.answer, rows))


def test_each_answer_is_due_at_its_own_question(module):
    rng, seen = np.random.default_rng(0), []
    for rows in [rows for _ in range(6) for rows in module.sample(rng)]:
        words, answers = module.collate(tf.constant(rows))
        for (story, end), answer, row in zip(
            np.argwhere(words == module._reader.question_end), answers, rows, strict=True
        ):
            question = module._train.question[row]
            assert list(words[story, end - len(question) : end]) == list(question)
            assert answer == module._train.answer[row]
        seen += list(rows)
    counts = np.bincount(seen)
    assert 0 < counts.min() < counts.max() == 6


def test_replicas_get_whole_stories(module, monkeypatch):
    def in_halves(rows, batch_of):
        return [batch_of(rows[i::2]) for i in range(2)]

    rows = tf.constant([0, 1, 3, 4, 5, 6, 7], tf.int64)
    monkeypatch.setattr(module.model.replicas, "shard", in_halves)
    whole = module.collate(rows)[0].numpy()
    for i, (words, _) in enumerate(module.shards(rows)):
        assert np.array_equal(words[words > 0], whole[i::2][whole[i::2] > 0])


@pytest.mark.slow
def test_it_learns_resumes_and_is_stored(tmp_path):
    stories = generate_stories(400, seed=1)
    options = {"epochs": 8, "run_folder": tmp_path, "verbose": False}
    stopped = ka.QuestionAnswerer(recipe="joint").fit(stories, max_minutes=1e-6, **options)
    task = ka.QuestionAnswerer(recipe="joint")
    result = task.fit(stories, **options)
    assert result["finished"] and not stopped["finished"]
    assert result["log"][-1]["loss"] < result["log"][0]["loss"] / 2
    stored, scores = (each.evaluate(stories) for each in (ka.load(tmp_path), task))
    assert keras.tree.flatten(stored) == pytest.approx(keras.tree.flatten(scores))
    assert scores["accuracy_without_threshold"] > 0.6
