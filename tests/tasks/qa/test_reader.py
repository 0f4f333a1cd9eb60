"""Spans, new words and declining."""

import copy
import json
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data import Example, generate_notes, generate_stories, read_stories
from keras_attnmem.models.gated_pass import NUM_HEADS, GatedPass, Route
from keras_attnmem.tasks.qa import reader_data, spans
from keras_attnmem.tasks.qa.inference import is_same_answer
from keras_attnmem.text.story_words import split_story
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.calibration import platt_scaling
from tests.helpers import FIXTURES, assert_close, assert_gradients, normal, randomize

pytestmark = pytest.mark.integration

NOTES = (
    "“Ada took 3 rugs to Ely by van.” Quetzal delivered 1,200 lamps to Saint ÉTIENNE.\nJo slept."
)


def gated_pass(groups, x, gates, gate_bias, values, value_bias, hidden, hidden_bias, out, out_bias):
    kept = 1 / (1 + np.exp(-(x @ gates + gate_bias)))
    written = (x @ values + value_bias).reshape(len(x), NUM_HEADS, -1)
    states = np.zeros_like(written)
    for head in range(NUM_HEADS):
        last = {}
        for item in range(len(x))[:: 1 if head < NUM_HEADS // 2 else -1]:
            gate, before = kept[item, head], last.get(groups[item])
            states[item, head] = 0 if before is None else before
            value = written[item, head]
            last[groups[item]] = value if before is None else gate * before + (1 - gate) * value
    joined = np.hstack([x, states.reshape(len(x), -1)])
    return np.maximum(joined @ hidden + hidden_bias, 0) @ out + out_bias


def test_a_gated_pass_equals_a_loop_over_each_group():
    groups, layer, x = [0, 2, 0, 1, 2, 0, 0], GatedPass(16), tf.constant(normal(7, 16))
    randomize(layer, 0.3)
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = layer(x, *Route.through(tf.constant(groups)), training=True)
        loss = tf.reduce_sum(outputs * normal(7, 16, seed=1))
    values = [x.numpy(), *layer.get_weights()]
    assert_close(outputs, gated_pass(groups, *values))
    assert_gradients(
        list(map(tf.convert_to_tensor, tape.gradient(loss, [x, *layer.weights]))),
        lambda v: np.sum(gated_pass(groups, *v) * normal(7, 16, seed=1)),
        values,
    )


def test_new_names_numbers_and_places_are_answered_or_declined(answerer):
    metrics = answerer.evaluate(generate_notes(400, seed=1, has_new_words=True))
    assert metrics["answerable_accuracy"] > 0.9 and metrics["unanswerable_declined"] > 0.9
    assert abs(metrics["mean_confidence"] - metrics["accuracy"]) < 0.1


def test_a_span_is_returned_as_typed_and_shown_in_its_place(answerer):
    questions = ["Where did QUETZAL go?", "How many lamps were delivered?", "Who went to Ely?"]
    rows = answerer.explain(NOTES, questions)
    assert [row["answer"] for row in rows] == ["Saint ÉTIENNE", "1,200", "Ada"]
    for row in rows:
        sentence, start, end = row["span"]
        assert row["sentences"][sentence][start:end] == row["answer"] and row["status"] == "ok"
    (view,) = ka.plots.explain(answerer, [(NOTES, questions[1], "1,200")]).views
    assert "delivered ⟦1,200⟧ lamps" in view.panels[0].items[1]


@pytest.mark.parametrize(
    "answer", [".5 mg", "-$40", "–5", "(555) 123-4567", "Paris (Texas)", "Acme Ltd.", "a.b@c.org"]
)
def test_a_span_keeps_what_changes_its_meaning(answer):
    found = reader_data.locate([Example(f"It is {answer} now.", "What?", answer)], 50)
    start = 30 * tf.cast(found.is_start.values, tf.float32)
    scores = {
        "start": start,
        "end": tf.roll(start, found.lengths[0] - 1, 0),
        "answers": tf.zeros([1, 1]),
    }
    chances = spans.chances_of(scores, found.passages, 8)
    (quoted,) = spans.choose(chances, found.passages, [""]).answer.numpy()
    assert quoted.decode() == answer.removesuffix(".") and is_same_answer(quoted, answer)


def test_answers_that_cannot_be_given_are_named_and_solve_nothing(caplog):
    rows = [(f"It weighs {n}kg.", "How much?", str(n)) for n in range(60)]
    module = ka.QuestionAnswerer()._prepare(FitArguments(rows), None)
    assert "6 of the 6 validation answers" in caplog.text
    assert not module.early_stop([{"val_loss": 0, "val_accuracy": 0}] * 9)


def test_calibration_never_reverses_the_confidences():
    is_right = np.array([1, 1, 1, 0, 0, 0, 0, 0, 1, 1], bool)
    assert platt_scaling(np.array([9.0] * 8 + [0, 0]), is_right)[1] > 0


def test_two_new_names_differ(answerer):
    story = "Xavi went to the attic. Yrsa went to the garden."
    rows = answerer.explain(story, ["Where is Xavi?", "Where is Yrsa?", "Where did Wim go?"])
    assert [row["answer"] for row in rows] == ["attic", "garden", ""] and rows[2]["span"] is None
    assert rows[2]["status"].startswith("declined") and "neither the story" in rows[2]["status"]


def test_a_threshold_declines_and_is_stored(answerer, tmp_path):
    task, asked = copy.copy(answerer), ("Ada went to the attic.", "Where is Ada?")
    task.threshold = (1 + answerer.predict(*asked)["confidence"]) / 2
    reply = ka.load(task.save(tmp_path / "qa.keras")).predict(*asked)
    assert reply["answer"] == "" and reply["status"].startswith("declined: confidence under")


def test_a_stored_memory_network_says_when_it_drops_a_word_of_the_question():
    reply = ka.load(FIXTURES / "format-1" / "run").predict("Zoë moved.", "Where is Quetzal?")
    assert reply["status"].endswith("unknown word dropped from the question")


def test_an_empty_or_null_answer_is_read_and_only_unquoted_answers_are_listed(tmp_path):
    answers = [None, "", "Yes", "the ATTIC"]
    rows = [{"story": "Ada is in the attic.", "question": "Q?", "answer": a} for a in answers]
    (tmp_path / "qa.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [example.answer for example in read_stories(tmp_path / "qa.jsonl")][:2] == ["", ""]
    task = ka.QuestionAnswerer()
    task._prepare(FitArguments(rows), None)
    assert task._metadata["answers"] == ["", "Yes"]


def test_a_long_sentence_adds_no_words_to_other_batches():
    rows = [("word " * 100, "Where?", "word"), *generate_stories(40)]
    module = ka.QuestionAnswerer()._prepare(FitArguments(rows, rows), None)
    num_words = len(f"{rows[1].story} {rows[1].question}".split())
    assert module.collate(tf.constant([1])).passages.keys.values.shape == (num_words + 1,)


@pytest.mark.slow
def test_a_run_resumes_exactly_and_goes_on_with_new_answers(tmp_path):
    def fit(data=generate_stories(80), **options):  # noqa: B008
        task = ka.QuestionAnswerer(num_hops=1, units=8)
        return task, task.fit(data, epochs=2, verbose=False, **options)

    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "network.keras")
    whole, _ = fit(callbacks=[checkpoint])
    assert keras.saving.load_model(tmp_path / "network.keras").count_params()
    assert not fit(run_folder=tmp_path / "run", max_minutes=1e-6)[1]["finished"]
    resumed, _ = fit(run_folder=tmp_path / "run")
    assert_close(resumed.model.get_weights(), whole.model.get_weights(), 1e-6)
    assert ka.load(tmp_path / "run")._metadata["calibration"] != [0, 1]
    assert fit([("Ada went to the moon.", "Where is Ada?", "moon")], start_from=whole)[1][
        "finished"
    ]
    with pytest.raises(ka.InputError, match="cannot give.*'yes'"):
        fit([("Ada went to the moon.", "Is Ada there?", "yes")], start_from=whole)


def test_typography_splits_nothing(answerer):
    assert answerer.mistakes(FIXTURES / "inputs" / "stories-typography.jsonl") == []


def test_a_span_that_is_cut_off_is_not_learned_as_an_answer(caplog):
    lost = Example("Ada went to Ely. It rained. It snowed.", "Where is Ada?", "Ely")
    task = ka.QuestionAnswerer(max_sentences=2)
    task._prepare(FitArguments([lost, Example("Bo went to Rye.", "Where is Bo?", "Rye")]), None)
    assert "cut to their last 2 sentences, and 1 are skipped" in caplog.text
    assert "Ely" not in task._metadata["answers"]


def test_rounding_does_not_choose_among_spans_that_tie():
    words, _ = split_story(tf.constant(["x " * 40]), tf.constant(["Where?"]), 50)
    passages = spans.as_passages(words)
    for seed in range(5):
        rounded = -6 + 1e-6 * normal(40, 4, seed=seed)
        chances = SimpleNamespace(spans=tf.RaggedTensor.from_tensor(rounded[None]), listed=[[-9.0]])
        choice = spans.choose(chances, passages, [""])
        assert_close(choice.chance, np.exp([-6.0]) * spans.NUM_CANDIDATES)
