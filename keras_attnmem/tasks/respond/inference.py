"""From a raw message to a response, in TensorFlow ops."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.declining import reply
from keras_attnmem.tasks.respond.confidence import Calibration, Choice, choose, evidence
from keras_attnmem.tasks.respond.encodings import Encodings
from keras_attnmem.tasks.respond.look_up import Found, Regression
from keras_attnmem.tasks.respond.memory import ResponseMemory
from keras_attnmem.tasks.respond.opposites import is_opposite, with_negations
from keras_attnmem.tasks.respond.settings import MAX_CANDIDATES
from keras_attnmem.tasks.respond.word_attention import Alignment
from keras_attnmem.text import Subwords
from keras_attnmem.text.ngram_features import MAX_CHARACTERS, plain, words_of
from keras_attnmem.text.subwords import END_ID, MAX_SUBWORDS, PAD_ID, UNKNOWN_ID, with_end
from keras_attnmem.text.words import repair

EXPLAINED_PAIRS = 10
_COMPARED_PAIRS = 4
"""A message is compared word by word with so many messages of its response."""


class Writer(tf.Module):
    """Writes the response word by word, unless the one chosen is not among those `written` in
    training. That is returned as stored."""

    def __init__(
        self,
        memory: ResponseMemory,
        network: keras.Model,
        subwords: Subwords,
        written: Sequence[str],
    ) -> None:
        responses, learned = memory.responses.texts.numpy(), {text.encode() for text in written}
        fits = subwords(responses).row_lengths().numpy() <= MAX_SUBWORDS
        can_write = fits & [response in learned for response in responses]
        self._can_write, parts = tf.Variable(can_write, trainable=False), in_batches(responses)
        values = [network.summarize(with_end(subwords(p)[:, :MAX_SUBWORDS])) for p in parts]
        self._values = tf.Variable(tf.concat(values, axis=0), trainable=False)

        def write(read: tf.Tensor) -> tf.Tensor:
            found = search.greedy_search(
                *network.start(read),
                start_id=END_ID,
                end_id=END_ID,
                max_length=MAX_SUBWORDS,
                banned_ids=(PAD_ID, UNKNOWN_ID),
            )
            return subwords.join(found.ids)

        self._write = write

    def __call__(self, found: Found, label: tf.Tensor, stored: tf.Tensor) -> tf.Tensor:
        read = tf.einsum("bs,bsv->bv", found.weights, tf.gather(self._values, found.labels))
        return tf.where(tf.gather(self._can_write, label), self._write(read), stored)


class _Decision(NamedTuple):
    message: tf.Tensor
    asked: Encodings
    by_key: tf.Tensor
    found: Found
    choice: Choice
    response: tf.Tensor
    evidence: tf.Tensor
    confidence: tf.Tensor
    conflicts: Arrays


class ResponseGraph(NamedTuple):
    """The one path that calibration, `predict` and the export share."""

    memory: ResponseMemory
    writer: Writer | None
    look_up: Regression
    calibration: Calibration
    threshold: float

    def with_evidence(self, message: tf.Tensor) -> Arrays:
        """As `serving_default`, with the `evidence` that the confidence is judged by."""
        decision = self._decide(message)
        return self._reply(decision) | {"evidence": decision.evidence}

    def serving_default(self, message: tf.Tensor) -> Arrays:
        return self._reply(self._decide(message))

    def explain(self, message: tf.Tensor) -> Arrays:
        decision, memory = self._decide(message), self.memory
        count = min(EXPLAINED_PAIRS, memory.keys.shape[0])
        attention, best = tf.math.top_k(decision.found.weights, count)
        pairs, labels = (tf.gather(x, best, batch_dims=1) for x in decision.found[:2])
        return self._reply(decision) | {
            "attention": attention,
            "messages": tf.gather(memory.messages.texts, pairs),
            "responses": tf.gather(memory.responses.texts, labels),
        }

    def candidates(self, message: tf.Tensor) -> Arrays:
        """The best distinct responses by their attention. Those that had none follow, by their
        nearest keys."""
        decision, memory = self._decide(message), self.memory
        found, size = decision.found, memory.responses.texts.shape[0]
        shares = tf.math.bincount(found.labels, found.weights, size, size, axis=-1)
        nearest = tf.math.unsorted_segment_max(tf.transpose(decision.by_key), memory.labels, size)
        order = tf.where(shares > 0, shares, tf.transpose(nearest) - 2)
        order = tf.where(tf.range(size) == memory.empty_label, -4.0, order)
        best = tf.math.top_k(order, min(MAX_CANDIDATES, size - (memory.empty_label >= 0))).indices
        shares = tf.gather(shares, best, batch_dims=1)
        confidences = decision.confidence[:, None] * tf.math.divide_no_nan(shares, shares[:, :1])
        # The others cannot together be likelier than that the first is wrong.
        others = tf.reduce_sum(confidences[:, 1:], axis=1, keepdims=True)
        scale = tf.minimum(tf.math.divide_no_nan(1 - confidences[:, :1], others), 1)
        return self._reply(decision) | {
            "candidates": tf.gather(memory.responses.texts, best),
            "candidate_confidences": tf.concat([confidences[:, :1], scale * confidences[:, 1:]], 1),
        }

    def _decide(self, message: tf.Tensor) -> _Decision:
        memory, asked = self.memory, self.memory.read(repair(message))
        by_key = tf.matmul(memory.key_of(asked), memory.keys, transpose_b=True)
        found = self.look_up(memory, asked, by_key)
        choice = choose(found, memory.empty_label)
        response = tf.gather(memory.responses.texts, choice.label)
        if self.writer:
            response = self.writer(found, choice.label, response)
        slots = _nearest_slots(found, choice)
        pairs = tf.gather(found.pairs, slots, batch_dims=1)
        sentences = self._sentences(message, pairs, choice)
        aligned = Alignment.of(sentences, memory.read.features)
        seen = evidence(found, choice, slots[:, 0], aligned, tf.gather(memory.sizes, choice.label))
        conflicts = {
            "another number or code than the table's": memory.codes.conflict(message, choice.label),
            "the opposite of the table's message": is_opposite(sentences, aligned),
        }
        if memory.small_talk:
            nearest = tf.gather(memory.keys, pairs[:, 0])
            conflicts["small talk"] = memory.small_talk.conflict(asked.meanings, nearest)
        is_blank = (asked.ids.row_lengths() == 0) | (choice.label == memory.empty_label)
        is_wrong = tf.reduce_any([is_blank, *conflicts.values()], axis=0)
        chance = self.calibration(seen, tf.reduce_max(found.closeness, 1))
        confidence = tf.where(is_wrong, 0.0, chance)
        return _Decision(
            message, asked, by_key, found, choice, response, seen, confidence, conflicts
        )

    def _sentences(self, message: tf.Tensor, pairs: tf.Tensor, choice: Choice) -> tf.Tensor:
        """`[batch, texts]`: the words of `message`, of those of `pairs` and of the choice."""
        stored = tf.gather(self.memory.messages.texts, pairs)
        response = tf.gather(self.memory.responses.texts, choice.label[:, None])
        texts = tf.concat([message[:, None], stored, response], axis=1)
        words = plain(words_of(tf.reshape(texts, [-1])))
        joined = tf.strings.reduce_join(words, axis=1, separator=" ")
        return tf.reshape(with_negations(joined), tf.shape(texts))

    def _reply(self, decision: _Decision) -> Arrays:
        valid = repair(decision.message)
        is_long = tf.strings.length(valid, unit="UTF8_CHAR") > MAX_CHARACTERS
        reasons = {"like a message that nothing should answer": decision.choice.is_outscored}
        notes = decision.conflicts | {
            "invalid UTF-8 replaced": valid != decision.message,
            f"message cut to its first {MAX_CHARACTERS} characters": is_long,
            "message cut to the tokens that the encoder reads": decision.asked.is_cut,
        }
        answer = decision.response, decision.confidence
        return reply("response", *answer, self.threshold, reasons, notes)


def _nearest_slots(found: Found, choice: Choice) -> tf.Tensor:
    """Those of the choice's nearest pairs, best first. If it has too few, the best is repeated."""
    is_chosen = found.labels == choice.label[:, None]
    count = min(_COMPARED_PAIRS, found.labels.shape[1])
    weights, slots = tf.math.top_k(tf.where(is_chosen, found.weights, -1.0), count)
    return tf.where(weights < 0, slots[:, :1], slots)
