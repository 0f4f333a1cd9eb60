"""From a raw history and message to a response, in TensorFlow ops."""

from collections.abc import Sequence

import tensorflow as tf

from keras_attnmem.models.dialog_network import DialogNetwork
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.declining import calibrated, reply
from keras_attnmem.tasks.dialog.values import ValueCheck
from keras_attnmem.text.dialog_features import DialogFeatures, Slots


class DialogGraph:
    """The one path that training, `predict` and the export share."""

    def __init__(
        self,
        network: DialogNetwork,
        features: DialogFeatures,
        candidates: list[str],
        values: list[list[str]],
        max_history: int,
    ) -> None:
        self._network, self._features = network, features
        self.value_check = ValueCheck(values)
        self._candidates, self._max_slots = candidates, max_history + 1
        texts = tf.constant(candidates)
        self._candidate_features, self.candidate_entities = features.of_candidates(texts)

    def slots(self, history: tf.Tensor, message: tf.Tensor) -> Slots:
        """The memory of `[batch]` strings."""
        return self._features(history, message, self._max_slots)

    def inputs(self, features: tf.RaggedTensor, entities: tf.RaggedTensor) -> dict[str, tf.Tensor]:
        """The input of `DialogNetwork`."""
        numbers = features.with_values(tf.range(features.values.nrows()))
        slots, named = entities.values.value_rowids(), entities.flat_values
        rows, types = tf.gather(entities.value_rowids(), slots), tf.constant(self._features.types)
        words, names = self._candidate_features, self.candidate_entities
        return {
            "features": features.flat_values,
            "feature_slots": features.values.value_rowids(),
            "slots": tf.cast(numbers[:, ::-1].to_tensor(-1), tf.int32),
            "mentions": _table(rows, slots, named, tf.gather(types, named)),
            "candidate_features": _table(words.value_rowids(), words.values),
            "candidate_entities": _table(names.value_rowids(), names.values),
            "entity_types": types,
        }

    def respond(
        self,
        threshold: float,
        calibration: Sequence[float],
        history: tf.Tensor,
        message: tf.Tensor,
        explain: bool = False,
    ) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        slots = self.slots(history, message)
        logits, attention = self._network(self.inputs(slots.features, slots.entities))
        chances = tf.nn.softmax(tf.cast(logits, tf.float32))
        chances = tf.where(self.value_check(slots.texts), chances, -1.0)
        text, chance = tf.gather(self._candidates, tf.argmax(chances, 1)), tf.reduce_max(chances, 1)
        confidence = tf.where(slots.is_unknown | (chance < 0), 0.0, calibrated(chance, calibration))
        reasons = {"every reply has details of another conversation": chance < 0}
        notes = {"the message has no known word": slots.is_unknown} | slots.notes
        outputs = reply("response", text, confidence, threshold, reasons, notes)
        if explain:
            counts = slots.texts.row_lengths()
            outputs |= {
                "sentences": slots.texts.to_tensor(),
                "num_sentences": counts,
                "attention": tf.reverse_sequence(tf.cast(attention, tf.float32), counts, 2),
            }
        return outputs


def _table(*columns: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.cast(column, tf.int32) for column in columns], axis=1)
