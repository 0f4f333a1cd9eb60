"""How a responder's encoder is trained: each message looks up the others of its batch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import without_autotuning
from keras_attnmem.layers.key_value_memory import KeyValueMemory
from keras_attnmem.models import ResponseNetwork
from keras_attnmem.models.response_network import NUM_HEADS
from keras_attnmem.tasks.averaging_trainer import AveragingTrainer
from keras_attnmem.tasks.course import Course, Logs
from keras_attnmem.tasks.response_memory import network_inputs
from keras_attnmem.tasks.schedule import Trapezoid
from keras_attnmem.tasks.sequence_course import ended, target_losses

DEFAULT_EPOCHS = 20
STEPS_PER_EPOCH = (10, 40)
"""An epoch is one pass over the pairs, within these limits."""
TRAINING_SCALE = 10.0
"""The scores in training are the keys' cosines times this."""
GROUP_SIZE = 4
"""Messages with one response enter a batch so many at a time, so that each has others to find."""
_WRITTEN_SUBWORDS_PER_BATCH = 4000
_MEASURED_PAIRS = 4000


class Encoded(NamedTuple):
    """Messages as bags of features, with the number of each one's response."""

    ids: tf.RaggedTensor
    weights: tf.RaggedTensor
    labels: tf.Tensor

    def take(self, rows: Sequence[int] | np.ndarray) -> "Encoded":
        """The messages at these rows."""
        return Encoded(*(tf.gather(part, rows) for part in self))


class ResponseCourse(Course):
    """Maximises the attention that a message gives to others with its response.

    `responses` are the subwords of each response, if the network also learns to write them.
    """

    def __init__(
        self,
        network: ResponseNetwork,
        train: Encoded,
        valid: Encoded | None,
        responses: tf.RaggedTensor | None,
        learning_rate: float,
        batch_size: int,
        epochs: int | None,
        seed: int,
    ) -> None:
        self._network, self._train, self._valid = network, train, valid
        self._responses, self._seed = responses, seed
        if responses is not None:
            mean_length = np.mean(tf.gather(responses.row_lengths(), train.labels)) + 1
            batch_size = min(batch_size, max(int(_WRITTEN_SUBWORDS_PER_BATCH / mean_length), 32))
        self._num_batches = -(-len(train.labels) // batch_size)
        self.steps_per_epoch = int(np.clip(self._num_batches, *STEPS_PER_EPOCH))
        self.epochs = epochs or DEFAULT_EPOCHS * (1 if responses is None else 2)
        self._memory = KeyValueMemory()

        def copy() -> ResponseNetwork:
            return ResponseNetwork.from_config({**network.get_config(), "name": None})

        self.build = lambda: AveragingTrainer(copy(), copy(), self._losses)
        self.model = AveragingTrainer(network, copy(), self._losses)
        rate = Trapezoid(learning_rate, 0, self.epochs * self.steps_per_epoch)
        optimizer = keras.optimizers.Adam(rate, epsilon=1e-8)
        self.model.compile(optimizer, jit_compile=False, auto_scale_loss=False)

    def _losses(self, network: ResponseNetwork, batch: tuple[dict, tf.Tensor]) -> tf.Tensor:
        inputs, labels = batch
        distinct, places = tf.unique(labels)
        own = tf.one_hot(places, tf.size(distinct))
        has_others = tf.linalg.matvec(own, tf.reduce_sum(own, axis=0)) > 1
        # A message is hidden from its own look-up, unless no other has its response.
        visible = ~(tf.eye(tf.size(labels), dtype=tf.bool) & has_others)
        keys = tf.cast(network(inputs, training=True), tf.float32)
        shares = [
            self._memory(TRAINING_SCALE * NUM_HEADS * half, half, own, visible)
            for half in tf.split(keys, NUM_HEADS, axis=1)
        ]
        losses = -tf.reduce_mean(tf.math.log(tf.reduce_sum(shares * own[None], -1) + 1e-12), axis=0)
        if self._responses is not None:
            written = ended(tf.gather(self._responses, distinct))
            read = tf.stop_gradient(shares[0]) @ network.writer.summarize(written, training=True)
            losses += tf.reduce_mean(
                target_losses(network.writer, read, tf.gather(written, places), training=True)
            )
        return losses

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        labels = self._train.labels.numpy()

        def passes(rng: np.random.Generator) -> Iterator[np.ndarray]:
            while True:
                order = np.lexsort([rng.random(len(labels)), labels])
                rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
                groups = np.cumsum(rank % GROUP_SIZE == 0) - 1
                order = order[np.argsort(rng.random(len(labels))[groups], kind="stable")]
                yield from np.array_split(order, self._num_batches)

        def rows() -> Iterator[np.ndarray]:
            for epoch in range(first_epoch, self.epochs):
                dealt = passes(np.random.default_rng([self._seed, restart, epoch]))
                yield from (next(dealt) for _ in range(self.steps_per_epoch))

        def batch(rows: tf.Tensor) -> tuple[dict, tf.Tensor]:
            ids, weights, labels = self._train.take(rows)
            return network_inputs(ids, weights), labels

        dataset = tf.data.Dataset.from_generator(
            rows, output_signature=tf.TensorSpec([None], tf.int64)
        )
        return without_autotuning(dataset.map(batch).prefetch(2))

    def measure(self) -> Logs:
        """By the keys alone, against a sample of the memory."""
        if self._valid is None:
            return {}
        count = len(self._train.labels)
        stored = self._train.take(np.random.default_rng(0).permutation(count)[:_MEASURED_PAIRS])
        nearest = np.argmax(self._keys(self._valid) @ self._keys(stored).T, axis=1)
        return {
            "val_accuracy": float(np.mean(stored.labels.numpy()[nearest] == self._valid.labels))
        }

    def _keys(self, messages: Encoded) -> np.ndarray:
        parts = np.array_split(np.arange(len(messages.labels)), len(messages.labels) // 256 + 1)
        return np.concatenate([self._network(network_inputs(*messages.take(p)[:2])) for p in parts])

    def rank(self, logs: Logs, epoch: int | None) -> list[float] | None:
        """Only a restart's end counts: a few held-out pairs cannot tell its epochs apart."""
        return [-logs.get("val_accuracy", 0)] if epoch is None else None
