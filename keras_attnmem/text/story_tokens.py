"""A story and its question as words, cut to the size that a model takes."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.text.status import status_of
from keras_attnmem.text.words import repair, split_sentences, split_words

MAX_CHARACTERS = 100_000
MAX_WORDS = 100


class StoryTokens(NamedTuple):
    """What is kept of a batch of stories and questions."""

    sentences: tf.RaggedTensor
    """`[batch, (sentences)]`, as typed."""
    story: tf.RaggedTensor
    """`[batch, (sentences), (words)]`."""
    question: tf.RaggedTensor
    """`[batch, (words)]`."""
    status: tf.Tensor
    """`[batch]`: `ok`, or what was dropped."""


def tokenize_story(story: tf.Tensor, question: tf.Tensor, max_sentences: int) -> StoryTokens:
    """Splits `[batch]` strings. It keeps the end of a long story and the start of a long
    sentence or question."""
    story, story_broken, story_long = _clean(story, keep_end=True)
    question, question_broken, question_long = _clean(question, keep_end=False)
    every_sentence = split_sentences(story)
    sentences = every_sentence[:, -max_sentences:]
    words, asked = split_words(sentences), split_words(question)
    longest = tf.maximum(tf.reduce_max(words.row_lengths(axis=2), axis=1), asked.row_lengths())
    notes = {
        "invalid UTF-8 replaced": story_broken | question_broken,
        f"text cut to {MAX_CHARACTERS} characters": story_long | question_long,
        f"story cut to its last {max_sentences} sentences": (
            every_sentence.row_lengths() > max_sentences
        ),
        f"sentence or question cut to its first {MAX_WORDS} words": longest > MAX_WORDS,
    }
    status = status_of(notes)
    return StoryTokens(sentences, words[:, :, :MAX_WORDS], asked[:, :MAX_WORDS], status)


def _clean(text: tf.Tensor, keep_end: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Valid text within the limit, and for each row whether it was invalid, and too long."""
    valid = repair(text)
    excess = tf.maximum(tf.strings.length(valid, unit="UTF8_CHAR") - MAX_CHARACTERS, 0)
    start = excess if keep_end else tf.zeros_like(excess)
    kept = tf.strings.substr(
        valid, start, tf.fill(tf.shape(start), MAX_CHARACTERS), unit="UTF8_CHAR"
    )
    return kept, valid != text, excess > 0
