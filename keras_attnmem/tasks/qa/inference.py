"""From a raw story and question to an answer, in TensorFlow ops."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.declining import calibrated, reply
from keras_attnmem.tasks.qa import spans
from keras_attnmem.tasks.qa.networks import QANetwork
from keras_attnmem.text import Vocabulary, normalize
from keras_attnmem.text.labels import most_probable
from keras_attnmem.text.story_tokens import tokenize_story
from keras_attnmem.text.story_words import WORD, StoryWords, as_read, bare, key_of, split_story


class AnswerGraph(NamedTuple):
    """For a network that chooses among listed answers, the one path of `predict` and the export."""

    network: QANetwork
    vocabulary: Vocabulary
    answers: list[str]
    max_sentences: int
    threshold: float
    calibration: Sequence[float]

    def answer(self, story: tf.Tensor, question: tf.Tensor, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        tokens, notes = tokenize_story(story, question, self.max_sentences)
        ids = self.vocabulary(tokens.story), self.vocabulary(tokens.question)
        logits = self.network.model(self.network.inputs(*ids))
        notes["unknown word dropped from the question"] = tf.reduce_any(ids[1] == 0, axis=1)
        answer, chance = most_probable(logits, self.answers)
        outputs = _reply(answer, calibrated(chance, self.calibration), self.threshold, notes)
        if explain:
            sentences = tokens.sentences.to_tensor()
            outputs |= {
                "sentences": sentences,
                "story_tokens": tokens.story.to_tensor(),
                "question_tokens": tokens.question.to_tensor(),
                "attention": self.network.attention(*ids)[:, :, : tf.shape(sentences)[1]],
            }
        return outputs


class SpanGraph(NamedTuple):
    """For the mention reader, the one path of validation, `predict` and the export."""

    network: keras.Model
    vocabulary: Vocabulary
    answers: list[str]
    max_sentences: int
    threshold: float
    calibration: Sequence[float]
    max_span: int

    def read(self, passages: spans.Passages) -> tuple[Arrays, spans.Chances, spans.Choice]:
        """The network's inputs and outputs, the chances, and the choice."""
        inputs = spans.network_inputs(passages, self.vocabulary)
        scores = self.network(inputs)
        chances = spans.chances_of(scores, passages, self.max_span)
        return inputs | scores, chances, spans.choose(chances, passages, self.answers)

    def answer(self, story: tf.Tensor, question: tf.Tensor, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        words, notes = split_story(story, question, self.max_sentences)
        passages = spans.as_passages(words)
        found, _, choice = self.read(passages)
        is_lone = (found["words"] == 0) & ~found["is_story"] & ~found["flags"][:, spans.IS_SHARED]
        has_lone = tf.math.segment_max(tf.cast(is_lone, tf.int32), found["rows"]) > 0
        notes["a word of the question is in neither the story nor the vocabulary"] = has_lone
        confidence = calibrated(choice.chance, self.calibration)
        outputs = _reply(as_read(choice.answer), confidence, self.threshold, notes)
        if explain:
            story_tokens, question_tokens = (
                normalize(x.with_flat_values(bare(x.flat_values))).to_tensor() for x in words[1:]
            )
            first_word = tf.where(outputs["answer"] == "", -1, choice.first_word)
            outputs |= {
                "sentences": words.sentences.to_tensor(),
                "story_tokens": story_tokens,
                "question_tokens": question_tokens,
                "attention": _by_sentence(found["attention"], found["is_story"], words),
                "span": _span(first_word, choice.answer, passages, words),
            }
        return outputs


def _reply(answer: tf.Tensor, confidence: tf.Tensor, threshold: float, notes: Arrays) -> Arrays:
    reasons = {"the story does not say": answer == ""}
    return reply("answer", answer, confidence, threshold, reasons, notes)


def _by_sentence(attention: tf.Tensor, is_story: tf.Tensor, words: StoryWords) -> tf.Tensor:
    """`[batch, hops, sentences]`, from the weights of the words."""
    sums = tf.reduce_sum(words.story.with_flat_values(tf.boolean_mask(attention, is_story)), axis=2)
    return tf.transpose(sums.to_tensor(), [0, 2, 1])


def _span(
    first_word: tf.Tensor, answer: tf.Tensor, passages: spans.Passages, words: StoryWords
) -> tf.Tensor:
    """`[batch, 3]`: the answer's sentence, and the characters where it starts and ends; or -1."""

    def characters(text: tf.Tensor) -> tf.Tensor:
        return tf.strings.length(text, unit="UTF8_CHAR")

    numbers = passages.sentences.to_tensor(-1)
    sentence = tf.gather(numbers, tf.maximum(first_word, 0), batch_dims=1)
    is_before = (numbers == sentence[:, None]) & (
        tf.range(tf.shape(numbers)[1]) < first_word[:, None]
    )
    before = tf.reduce_sum(tf.where(is_before, characters(passages.typed).to_tensor(), 0), axis=1)
    sentences = tf.pad(words.sentences.to_tensor(), [[0, 0], [0, 1]], constant_values="")
    text = tf.gather(sentences, tf.maximum(sentence, 0), batch_dims=1)
    start = before + characters(tf.strings.regex_replace(text, f"(?s)(?:{WORD}).*", ""))
    span = tf.stack([sentence, start, start + characters(answer)], axis=1)
    return tf.where(first_word[:, None] < 0, -1, span)


def is_same_answer(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """But for case, quotation marks, a last full stop, and spaces after commas."""
    ignored = r"""^["'“‘«]+|[.!。"'”’»]+$|(,) +"""
    first, second = (tf.strings.regex_replace(key_of(x), ignored, r"\1") for x in (first, second))
    return first == second


def answer_keys(answers: Sequence[str]) -> list[str]:
    """Answers as they are listed: without regard to case or to how an accent is stored."""
    return [key.decode() for key in normalize(tf.constant(answers, tf.string)).numpy()]


def unpadded(row: Arrays) -> Arrays:
    """One row of a signature's outputs, without its padding."""
    if "sentences" not in row:
        return row
    sentences = list(filter(None, row["sentences"]))
    row = row | {
        "sentences": sentences,
        "attention": row["attention"][:, : len(sentences)].tolist(),
    }
    if "span" in row:
        row["span"] = row["span"].tolist() if row["span"][0] >= 0 else None
    if "story_tokens" in row:
        row["story_tokens"] = [list(filter(None, s)) for s in row["story_tokens"][: len(sentences)]]
        row["question_tokens"] = list(filter(None, row["question_tokens"]))
    return row
