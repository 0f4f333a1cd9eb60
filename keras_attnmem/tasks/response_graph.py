"""From a raw message to a response, in TensorFlow ops."""

from collections.abc import Sequence

import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.data.tables import Exchange
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.confidence import Confidence, choose
from keras_attnmem.tasks.response_memory import Found, ResponseMemory, in_batches
from keras_attnmem.tasks.response_network import ResponseNetwork
from keras_attnmem.tasks.sequence_course import ended
from keras_attnmem.tasks.translation_graph import MAX_SUBWORDS
from keras_attnmem.text import Subwords
from keras_attnmem.text.ngram_features import MAX_CHARACTERS, NgramFeatures
from keras_attnmem.text.status import status_of
from keras_attnmem.text.subwords import END_ID, PAD_ID, UNKNOWN_ID
from keras_attnmem.text.words import repair

EXPLAINED_PAIRS = 10


class ResponseGraph(tf.Module):
    """The one path that calibration, `predict` and the export share."""

    def __init__(
        self,
        pairs: Sequence[Exchange],
        features: NgramFeatures,
        network: ResponseNetwork,
        subwords: Subwords | None,
        scales: Sequence[float],
    ) -> None:
        self._memory, self._scales = ResponseMemory(pairs, features, network), tuple(scales)
        self._write = None
        if subwords:
            parts = in_batches(self._memory.responses.numpy())
            values = [network.writer.summarize(ended(subwords(p)[:, :MAX_SUBWORDS])) for p in parts]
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
        return self._decide(self._memory.look_up(message, self._scales))

    def _decide(self, found: Found) -> Arrays:
        label, evidence = choose(found)
        if self._write:
            values = tf.gather(self._values, found.labels)
            response = self._write(tf.einsum("bs,bsv->bv", found.weights, values))
        else:
            response = tf.gather(self._memory.responses, label)
        overlap = tf.reduce_max(found.overlap, axis=1)
        return {"response": response, "evidence": evidence, "overlap": overlap}

    def respond(
        self, message: tf.Tensor, judge: Confidence, threshold: float, explain: bool
    ) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        found = self._memory.look_up(message, self._scales)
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
            count = min(EXPLAINED_PAIRS, self._memory.keys.shape[0])
            outputs["attention"], best = tf.math.top_k(found.weights, count)
            pairs, labels = (tf.gather(x, best, batch_dims=1) for x in found[:2])
            outputs["messages"] = tf.gather(self._memory.messages, pairs)
            outputs["responses"] = tf.gather(self._memory.responses, labels)
        return outputs
