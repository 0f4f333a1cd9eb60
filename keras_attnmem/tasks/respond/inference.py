"""From a raw message to a response, in TensorFlow ops."""

from collections.abc import Sequence

import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.respond.confidence import Confidence, choose
from keras_attnmem.tasks.respond.memory import Found, ResponseMemory
from keras_attnmem.text import Subwords
from keras_attnmem.text.ngram_features import MAX_CHARACTERS
from keras_attnmem.text.status import status_of
from keras_attnmem.text.subwords import END_ID, MAX_SUBWORDS, PAD_ID, UNKNOWN_ID, with_end
from keras_attnmem.text.words import repair

EXPLAINED_PAIRS = 10


class ResponseGraph(tf.Module):
    """The one path that calibration, `predict` and the export share.

    With `subwords`, a response is written, unless the one chosen is not among those `written` in
    training. That is returned as stored.
    """

    def __init__(
        self,
        memory: ResponseMemory,
        network: ResponseNetwork,
        subwords: Subwords | None,
        written: Sequence[str],
        scales: Sequence[float],
    ) -> None:
        self.memory, self._scales, self._write = memory, tuple(scales), None
        if subwords:
            responses, learned = memory.responses.numpy(), {text.encode() for text in written}
            fits = subwords(responses).row_lengths().numpy() <= MAX_SUBWORDS
            can_write = fits & [response in learned for response in responses]
            self._can_write, parts = tf.Variable(can_write, trainable=False), in_batches(responses)
            values = [
                network.writer.summarize(with_end(subwords(p)[:, :MAX_SUBWORDS])) for p in parts
            ]
            self._values = tf.Variable(tf.concat(values, axis=0), trainable=False)

            def write(read: tf.Tensor) -> tf.Tensor:
                found = search.greedy_search(
                    *network.writer.start(read),
                    start_id=END_ID,
                    end_id=END_ID,
                    max_length=MAX_SUBWORDS,
                    banned_ids=(PAD_ID, UNKNOWN_ID),
                )
                return subwords.join(found.ids)

            self._write = write

    def evidence(self, message: tf.Tensor) -> Arrays:
        """The `response`, and what `Confidence` judges it by."""
        return self._decide(self.memory.look_up(message, self._scales))

    def _decide(self, found: Found) -> Arrays:
        label, evidence = choose(found)
        response = tf.gather(self.memory.responses, label)
        if self._write:
            values = tf.gather(self._values, found.labels)
            written = self._write(tf.einsum("bs,bsv->bv", found.weights, values))
            response = tf.where(tf.gather(self._can_write, label), written, response)
        overlap = tf.reduce_max(found.overlap, axis=1)
        return {"response": response, "evidence": evidence, "overlap": overlap}

    def respond(
        self, message: tf.Tensor, judge: Confidence, threshold: float, explain: bool
    ) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        found = self.memory.look_up(message, self._scales)
        decided, valid = self._decide(found), repair(message)
        confidence = judge(decided["evidence"], decided["overlap"])
        is_long = tf.strings.length(valid, unit="UTF8_CHAR") > MAX_CHARACTERS
        notes = {
            f"declined: confidence under {threshold}": confidence < threshold,
            "invalid UTF-8 replaced": valid != message,
            f"message cut to its first {MAX_CHARACTERS} characters": is_long,
        }
        outputs = {
            "response": tf.where(confidence < threshold, "", decided["response"]),
            "confidence": confidence,
            "status": status_of(notes),
        }
        if explain:
            count = min(EXPLAINED_PAIRS, self.memory.keys.shape[0])
            outputs["attention"], best = tf.math.top_k(found.weights, count)
            pairs, labels = (tf.gather(x, best, batch_dims=1) for x in found[:2])
            outputs["messages"] = tf.gather(self.memory.messages, pairs)
            outputs["responses"] = tf.gather(self.memory.responses, labels)
        return outputs
