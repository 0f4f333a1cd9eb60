"""From a raw message to a response, in TensorFlow ops."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.respond.confidence import Calibration, Choice, Confidence, choose
from keras_attnmem.tasks.respond.encodings import Encodings
from keras_attnmem.tasks.respond.look_up import Found, Regression, Softmax
from keras_attnmem.tasks.respond.memory import ResponseMemory
from keras_attnmem.tasks.respond.settings import MAX_CANDIDATES
from keras_attnmem.text import Subwords
from keras_attnmem.text.ngram_features import MAX_CHARACTERS
from keras_attnmem.text.status import status_of
from keras_attnmem.text.subwords import END_ID, MAX_SUBWORDS, PAD_ID, UNKNOWN_ID, with_end
from keras_attnmem.text.words import repair

EXPLAINED_PAIRS = 10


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
    evidence: Arrays
    confidence: tf.Tensor


class ResponseGraph(NamedTuple):
    """The one path that calibration, `predict` and the export share."""

    memory: ResponseMemory
    writer: Writer | None
    look_up: Regression | Softmax
    judge: Calibration | Confidence
    threshold: float

    def evidence(self, message: tf.Tensor) -> Arrays:
        """The `response` at a threshold of 0, its `confidence`, and what that is judged by."""
        decision = self._decide(message)
        response = tf.where(decision.choice.is_outscored, "", decision.response)
        outputs = {"response": response, "confidence": decision.confidence}
        return self._reply(decision) | outputs | decision.evidence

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
        evidence = self.judge.evidence(found, choice)
        is_blank = (asked.ids.row_lengths() == 0) | (choice.label == memory.empty_label)
        confidence = tf.where(is_blank, 0.0, self.judge(**evidence))
        return _Decision(message, asked, by_key, found, choice, response, evidence, confidence)

    def _reply(self, decision: _Decision) -> Arrays:
        valid, is_outscored = repair(decision.message), decision.choice.is_outscored
        is_unsure = ~is_outscored & (decision.confidence < self.threshold)
        is_long = tf.strings.length(valid, unit="UTF8_CHAR") > MAX_CHARACTERS
        notes = {
            "declined: like a message that nothing should answer": is_outscored,
            f"declined: confidence under {self.threshold}": is_unsure,
            "invalid UTF-8 replaced": valid != decision.message,
            f"message cut to its first {MAX_CHARACTERS} characters": is_long,
            "message cut to the tokens that the encoder reads": decision.asked.is_cut,
        }
        return {
            "response": tf.where(is_outscored | is_unsure, "", decision.response),
            "confidence": decision.confidence,
            "status": status_of(notes),
        }
