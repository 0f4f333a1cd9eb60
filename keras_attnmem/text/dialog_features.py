"""A dialog as memory slots, each a bag of features, and the entities that each slot mentions."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.text.vocabulary import Vocabulary
from keras_attnmem.text.words import split_words, within_limit, words_or_signs

USER, BOT, RESULT = range(3)
MAX_CHARACTERS = 200_000
MAX_SENTENCE_WORDS = 100
AGES = 32
"""Utterances older than this share one feature for their age."""
MENTION_AGES = 8


class Slots(NamedTuple):
    """`[batch, (slots), ...]`, oldest first. The last slot of each row is its message."""

    texts: tf.RaggedTensor
    features: tf.RaggedTensor
    """`[batch, (slots), (features)]`."""
    entities: tf.RaggedTensor
    """`[batch, (slots), (mentions)]`, numbered from 1."""
    is_unknown: tf.Tensor
    """Whether the message has words, and none that is known."""
    notes: dict[str, tf.Tensor]


class DialogFeatures:
    """Numbers the features of a slot, from 1:

    - its words, and for each entity of the knowledge base its type;
    - its speaker with its age, counted in utterances, so that API results age nothing;
    - for each entity, its type with the speaker and age of its latest mention in any slot.

    Args:
        words: the vocabulary. Its first `num_entities` are the entities seen in training.
        entities: all the entities.
        types: the type of each, numbered from 1.
        relations: a line that starts with an entity and one of these is an API result.
    """

    def __init__(
        self,
        words: Sequence[str],
        num_entities: int,
        entities: Sequence[str],
        types: Sequence[int],
        relations: Sequence[str],
    ) -> None:
        self.words, self.num_seen_entities = Vocabulary(words), num_entities
        # A table may not be empty, and no word is a space.
        self.entities = Vocabulary([*entities, " "])
        self._relations = tf.constant([*relations, " "])
        self.types = [0, *types, 0]
        self.num_types = max(self.types) + 1
        self._first_age = len(self.words) + self.num_types
        self._first_mention = self._first_age + 3 * AGES
        self.size = self._first_mention + self.num_types * 3 * MENTION_AGES

    def of_candidates(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """The words and types `[candidates, (features)]` of responses, and their entities."""
        words = words_or_signs(texts)[:, :MAX_SENTENCE_WORDS]
        entities = _known(self.entities(words))
        types = tf.gather(self.types, entities) + len(self.words)
        return tf.concat([_known(self.words(words)), types], axis=1), entities

    def __call__(self, history: tf.Tensor, message: tf.Tensor, max_slots: int) -> Slots:
        history, history_broken, history_long = within_limit(history, MAX_CHARACTERS, keep_end=True)
        message, message_broken, message_long = within_limit(message, MAX_CHARACTERS, keep_end=True)
        everything, speakers = self._parts(history, message)
        texts, speakers = everything[:, -max_slots:], speakers[:, -max_slots:]
        distinct, places = tf.unique(texts.values)
        words = words_or_signs(distinct)
        lengths = tf.gather(words.row_lengths(), places)
        is_wordy = tf.reduce_any(texts.with_values(lengths > MAX_SENTENCE_WORDS), 1)
        ids, entities = (
            tf.gather(_known(numbered(words[:, :MAX_SENTENCE_WORDS])), places)
            for numbered in (self.words, self.entities)
        )
        ages = _later(speakers.with_values(speakers.values != RESULT))
        types = entities.with_values(tf.gather(self.types, entities.values))

        rows = tf.gather(texts.value_rowids(), entities.value_rowids())
        keys, mention = tf.unique(rows * len(self.entities) + tf.cast(entities.values, tf.int64))
        recency = 3 * tf.minimum(ages, MENTION_AGES - 1) + speakers.values
        slot = tf.math.unsorted_segment_max(entities.value_rowids(), mention, tf.size(keys))
        latest = tf.gather(recency, tf.gather(slot, mention))
        features = [
            ids,
            types + len(self.words),
            (self._first_age + 3 * tf.minimum(ages, AGES - 1) + speakers.values)[:, None],
            types.with_values(self._first_mention + types.values * 3 * MENTION_AGES + latest),
        ]
        notes = {
            "invalid UTF-8 replaced": history_broken | message_broken,
            f"text cut to its last {MAX_CHARACTERS} characters": history_long | message_long,
            f"history cut to its last {max_slots - 1} parts": everything.row_lengths() > max_slots,
            f"utterance cut to its first {MAX_SENTENCE_WORDS} words": is_wordy,
        }
        bags = texts.with_values(tf.concat(features, axis=1))
        last = texts.row_limits() - 1
        num_known = tf.gather(ids.row_lengths() + entities.row_lengths(), last)
        is_unknown = (num_known == 0) & (tf.gather(lengths, last) > 0)
        return Slots(texts, bags, texts.with_values(entities), is_unknown, notes)

    def _parts(
        self, history: tf.Tensor, message: tf.Tensor
    ) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Each utterance and API result, and who it is from."""
        lines = tf.strings.split(history, "\n")
        has_text = tf.strings.strip(lines.values) != ""
        lines = tf.ragged.boolean_mask(lines, lines.with_values(has_text))
        halves = tf.strings.split(lines.values, "\t", maxsplit=1)
        is_turn = halves.row_lengths() == 2
        # In a history without any tab, the lines that are not results take turns, the bot's last.
        has_tab = tf.strings.regex_full_match(history, "(?s).*\t.*")
        uses_tabs = tf.gather(has_tab, lines.value_rowids())
        distinct, places = tf.unique(lines.values)
        words = split_words(distinct)
        first, second = tf.split(words.to_tensor(shape=[None, 2]), 2, axis=1)
        has_relation = tf.reduce_any(second == self._relations, axis=1)
        is_fact = (self.entities(first[:, 0]) > 0) & has_relation
        is_spoken = ~uses_tabs & ~tf.gather(is_fact, places)
        alone = tf.where(is_spoken, BOT - _later(lines.with_values(is_spoken)) % 2, RESULT)
        line = halves.value_rowids()
        place = tf.range(tf.size(line, tf.int64)) - tf.gather(halves.row_starts(), line)
        side = tf.cast(place, tf.int32)
        speakers = tf.where(tf.gather(is_turn, line), side, tf.gather(alone, line))
        parts = lines.with_values(halves).merge_dims(1, 2)
        texts = parts.with_values(tf.strings.strip(parts.values))
        return (
            tf.concat([texts, message[:, None]], axis=1),
            tf.concat([parts.with_values(speakers), tf.fill([parts.nrows(), 1], USER)], axis=1),
        )


def _known(ids: tf.RaggedTensor) -> tf.RaggedTensor:
    return tf.ragged.boolean_mask(ids, ids.with_values(ids.values > 0))


def _later(flags: tf.RaggedTensor) -> tf.Tensor:
    """For each of the flat values, how many after it in its row are True."""
    running = tf.pad(tf.cumsum(tf.cast(flags.values, tf.int32)), [[1, 0]])
    return tf.gather(tf.gather(running, flags.row_limits()), flags.value_rowids()) - running[1:]
