"""A story and its question as words, cut to the size that a model takes."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.text.words import split_sentences, split_words, within_limit

MAX_CHARACTERS = 100_000
MAX_SENTENCE_WORDS = 100


class StoryTokens(NamedTuple):
    """What is kept of a batch of stories and questions."""

    sentences: tf.RaggedTensor
    """`[batch, (sentences)]`, as typed."""
    story: tf.RaggedTensor
    """`[batch, (sentences), (words)]`."""
    question: tf.RaggedTensor
    """`[batch, (words)]`."""


def cut_note(max_sentences: int) -> str:
    """What a status says of a longer story."""
    return f"story cut to its last {max_sentences} sentences"


def within_limits(
    story: tf.Tensor, question: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, dict[str, tf.Tensor]]:
    """The end of a long story and the start of a long question, and notes for a status."""
    story, story_broken, story_long = within_limit(story, MAX_CHARACTERS, keep_end=True)
    question, question_broken, question_long = within_limit(
        question, MAX_CHARACTERS, keep_end=False
    )
    notes = {
        "invalid UTF-8 replaced": story_broken | question_broken,
        f"text cut to {MAX_CHARACTERS} characters": story_long | question_long,
    }
    return story, question, notes


def tokenize_story(
    story: tf.Tensor, question: tf.Tensor, max_sentences: int
) -> tuple[StoryTokens, dict[str, tf.Tensor]]:
    """Splits `[batch]` strings, and gives notes for a status. It keeps the end of a long story and
    the start of a long sentence or question."""
    story, question, notes = within_limits(story, question)
    every_sentence = split_sentences(story)
    sentences = every_sentence[:, -max_sentences:]
    words, asked = split_words(sentences), split_words(question)
    longest = tf.maximum(tf.reduce_max(words.row_lengths(axis=2), axis=1), asked.row_lengths())
    is_wordy = longest > MAX_SENTENCE_WORDS
    notes[cut_note(max_sentences)] = every_sentence.row_lengths() > max_sentences
    notes[f"sentence or question cut to its first {MAX_SENTENCE_WORDS} words"] = is_wordy
    kept = words[:, :, :MAX_SENTENCE_WORDS], asked[:, :MAX_SENTENCE_WORDS]
    return StoryTokens(sentences, *kept), notes
