"""The mention reader's inputs, and from its scores to answers, in TensorFlow ops."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.serving.signature import Arrays
from keras_attnmem.text import Vocabulary, normalize
from keras_attnmem.text.story_words import StoryWords, bare, key_of, shape_of

NUM_CANDIDATES = 24
"""So many of the best spans, and of the best listed answers, add up their chances by text."""
_LENGTH_PENALTY = 1e-4
"""Where words repeat, spans of all lengths tie. The shorter are then the candidates, so that
rounding does not decide."""
IS_SHARED = 3
"""The flag of a word that is in both the story and the question."""
_LOWEST = -1e30


class Passages(NamedTuple):
    """Each row's story, question and end, as one run of words: `[batch, (words)]`."""

    typed: tf.RaggedTensor
    keys: tf.RaggedTensor
    """The words as they are compared."""
    shapes: tf.RaggedTensor
    sentences: tf.RaggedTensor
    """The sentence of the story that each word is in, and -1 after the story."""
    is_followed_by_mark: tf.RaggedTensor


def as_passages(words: StoryWords) -> Passages:
    """The passages of these stories and questions."""
    story, question = words.story, words.question
    owners, batch = story.values.value_rowids(), question.nrows()
    story_rows = tf.gather(story.value_rowids(), owners)
    rows = tf.concat([story_rows, question.value_rowids(), tf.range(batch)], axis=0)
    order = tf.argsort(tf.cast(rows, tf.int32), stable=True)
    texts = tf.concat([story.flat_values, question.values, tf.fill([batch], "")], axis=0)
    typed = tf.RaggedTensor.from_value_rowids(
        tf.gather(texts, order), tf.gather(rows, order), batch, validate=False
    )
    numbers = tf.cast(owners - tf.gather(story.row_splits, story_rows), tf.int32)
    numbers = tf.pad(numbers, [[0, tf.size(rows) - tf.size(numbers)]], constant_values=-1)
    sentences = typed.with_values(tf.gather(numbers, order))
    # Most words repeat, and the work on strings is the dear part.
    distinct, index = tf.unique(typed.values)
    spelled = bare(distinct)
    has_mark = tf.strings.strip(distinct) != spelled
    keys, shapes, has_mark = (
        typed.with_values(tf.gather(x, index))
        for x in (key_of(spelled), shape_of(spelled), has_mark)
    )
    return Passages(typed, keys, shapes, sentences, has_mark)


def network_inputs(passages: Passages, vocabulary: Vocabulary) -> Arrays:
    """What `MentionReader` takes."""
    keys, sentences = passages.keys.values, passages.sentences.values
    rows = passages.keys.value_rowids()
    kinds = tf.unique(keys, tf.int64).idx
    mentions = tf.unique(rows * tf.size(keys, tf.int64) + kinds).idx
    is_story = sentences >= 0

    def is_mentioned(where: tf.Tensor) -> tf.Tensor:
        counts = tf.math.unsorted_segment_sum(tf.cast(where, tf.int32), mentions, tf.size(keys))
        return tf.gather(counts, mentions) > 0

    # A sentence's or a question's last mark is often left out, so the network never sees it.
    is_end = keys == ""
    is_last = is_end | tf.pad((sentences[:-1] != sentences[1:]) | is_end[1:], [[0, 1]])
    flags = [
        is_story,
        tf.concat([is_last[-1:], is_last[:-1]], axis=0),
        is_last,
        is_mentioned(is_story) & is_mentioned(~is_story),
        passages.is_followed_by_mark.values & ~is_last,
    ]
    return {
        "words": vocabulary(keys),
        "shapes": passages.shapes.values,
        "flags": tf.stack(flags, axis=1),
        "rows": tf.cast(rows, tf.int32),
        "mentions": mentions,
        "is_story": is_story,
    }


class Chances(NamedTuple):
    """One distribution for each row, over its spans and the listed answers, as logarithms."""

    spans: tf.RaggedTensor
    """`[batch, (first word), words - 1]`."""
    listed: tf.Tensor
    """`[batch, answers]`."""


def chances_of(scores: Arrays, passages: Passages, max_span: int) -> Chances:
    """A span's score is that of its first word as a start, plus that of its last as an end."""
    layout = passages.sentences
    rows, places = layout.value_rowids(), tf.range(tf.size(layout.values, tf.int64))
    story_ends = layout.row_starts() + tf.math.segment_sum(
        tf.cast(layout.values >= 0, tf.int64), rows
    )
    lasts = places[:, None] + tf.range(max_span, dtype=tf.int64)
    spans = scores["start"][:, None] + tf.gather(tf.pad(scores["end"], [[0, max_span]]), lasts)
    spans = tf.where(lasts < tf.gather(story_ends, rows)[:, None], spans, _LOWEST)
    total = _log_total(layout.with_values(tf.reduce_logsumexp(spans, axis=1)), scores["answers"])
    return Chances(
        layout.with_values(spans - tf.gather(total, rows)[:, None]),
        scores["answers"] - total[:, None],
    )


class Labels(NamedTuple):
    """Where each row's right answer is found. It may be in several places, or in none."""

    is_start: tf.RaggedTensor
    """`[batch, (words)]`."""
    length: tf.Tensor
    listed: tf.Tensor
    """Its place among the listed answers, or -1."""


def answer_losses(chances: Chances, labels: Labels) -> tf.Tensor:
    """-log of the chance of all the ways to give the right answer; 0 where there is none."""
    lengths = tf.gather(labels.length, chances.spans.value_rowids())
    spans = tf.gather(chances.spans.values, lengths - 1, batch_dims=1)
    spans = labels.is_start.with_values(tf.where(labels.is_start.values, spans, _LOWEST))
    is_right = tf.range(tf.shape(chances.listed)[1]) == labels.listed[:, None]
    total = _log_total(spans, tf.where(is_right, chances.listed, _LOWEST))
    return tf.where(total > _LOWEST / 2, -total, 0.0)


def _log_total(ragged: tf.RaggedTensor, dense: tf.Tensor) -> tf.Tensor:
    """log Σ exp over each row of both."""
    rows, batch = ragged.value_rowids(), tf.shape(dense)[0]
    top = tf.math.unsorted_segment_max(ragged.values, rows, batch)
    top = tf.stop_gradient(tf.maximum(top, tf.reduce_max(dense, 1)))
    shares = tf.math.unsorted_segment_sum(tf.exp(ragged.values - tf.gather(top, rows)), rows, batch)
    return top + tf.math.log(shares + tf.reduce_sum(tf.exp(dense - top[:, None]), axis=1))


class Choice(NamedTuple):
    """Each row's most probable text."""

    answer: tf.Tensor
    chance: tf.Tensor
    first_word: tf.Tensor
    """Where its most probable span starts in the row, or -1 if it is only a listed answer."""


def choose(chances: Chances, passages: Passages, answers: Sequence[str]) -> Choice:
    """The text with the highest chance, summed over its mentions and its place in the list."""
    max_span = chances.spans.shape[-1]
    by_word = chances.spans.to_tensor(_LOWEST)
    flat = tf.reshape(by_word, [tf.shape(by_word)[0], tf.shape(by_word)[1] * max_span])
    ranks = tf.reshape(by_word - _LENGTH_PENALTY * tf.range(float(max_span)), tf.shape(flat))
    spans = tf.math.top_k(ranks, tf.minimum(NUM_CANDIDATES, tf.shape(flat)[1])).indices
    firsts, counts = spans // max_span, spans % max_span + 1
    steps = tf.range(max_span)
    places = (
        tf.cast(passages.typed.row_starts(), tf.int32)[:, None, None] + firsts[..., None] + steps
    )
    words = tf.gather(passages.typed.values, tf.minimum(places, tf.size(passages.typed.values) - 1))
    typed_last = tf.gather(words, counts - 1, batch_dims=2)
    last = bare(typed_last)
    is_closed = tf.strings.regex_full_match(typed_last, r"(?s)[^\s]*\).*")
    others = tf.where(steps < counts[..., None] - 1, words, "")
    quoted = tf.strings.reduce_join(tf.concat([others, last[..., None]], axis=2), axis=2)
    is_open = tf.strings.regex_full_match(quoted, r"(?s).*\([^)]*")
    quoted = tf.strings.join([quoted, tf.where(is_open & is_closed, ")", "")])

    listed = tf.math.top_k(chances.listed, min(NUM_CANDIDATES, len(answers)))
    texts = tf.concat([quoted, tf.gather(answers, listed.indices)], axis=1)
    shares = tf.exp(tf.concat([tf.gather(flat, spans, batch_dims=1), listed.values], axis=1))
    keys = tf.reshape(tf.unique(tf.reshape(normalize(texts), [-1])).idx, tf.shape(texts))
    totals = tf.reduce_sum(
        tf.where(keys[:, :, None] == keys[:, None], shares[:, None], 0.0), axis=2
    )
    best = tf.argmax(tf.where(shares > 0, totals, -1.0), axis=1)
    firsts = tf.concat([firsts, -tf.ones_like(listed.indices)], axis=1)
    return Choice(*(tf.gather(x, best, batch_dims=1) for x in (texts, totals, firsts)))
