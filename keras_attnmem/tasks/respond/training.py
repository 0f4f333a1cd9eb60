"""How a responder's encoder is trained: each message looks up the others of its batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.layers.key_value_memory import KeyValueMemory
from keras_attnmem.models.response_network import NUM_HEADS, ResponseNetwork
from keras_attnmem.tasks.respond.settings import Settings
from keras_attnmem.text.ngram_features import as_sparse
from keras_attnmem.text.subwords import with_end
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.losses import target_losses
from keras_attnmem.training.module import Logs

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


class ResponseModule(AveragedModule):
    """Maximises the attention that a message gives to others with its response.

    `responses` are the subwords of each response, if the network also learns to write them.
    `on_new_weights` is called when keys that were encoded earlier are out of date, and `calibrate`
    when the weights are final.
    """

    def __init__(
        self,
        network: ResponseNetwork,
        train: Encoded,
        valid: Encoded | None,
        responses: tf.RaggedTensor | None,
        settings: Settings,
        epochs: int | None,
        seed: int,
        on_new_weights: Callable[[], None],
        calibrate: Callable[[], Any],
    ) -> None:
        self._train, self._valid, self._responses = train, valid, responses
        self._on_new_weights, self._calibrate = on_new_weights, calibrate
        batch_size = settings.batch_size
        if responses is not None:
            mean_length = np.mean(tf.gather(responses.row_lengths(), train.labels)) + 1
            batch_size = min(batch_size, max(int(_WRITTEN_SUBWORDS_PER_BATCH / mean_length), 32))
        self._num_batches = math.ceil(len(train.labels) / batch_size)
        self._memory = KeyValueMemory()
        epochs = epochs or DEFAULT_EPOCHS * (1 if responses is None else 2)
        super().__init__(network, self._num_batches, epochs, seed)
        self.steps_per_epoch = int(np.clip(self._num_batches, *STEPS_PER_EPOCH))
        self.use_adam(settings.learning_rate, warm_up=0)

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        inputs, labels = batch
        distinct, places = tf.unique(labels)
        own = tf.one_hot(places, tf.size(distinct))
        has_others = tf.linalg.matvec(own, tf.reduce_sum(own, axis=0)) > 1
        # A message is hidden from its own look-up, unless no other has its response.
        visible = ~(tf.eye(tf.size(labels), dtype=tf.bool) & has_others)
        keys = network(inputs, training=True)
        shares = [
            self._memory(TRAINING_SCALE * NUM_HEADS * part, part, own, visible)
            for part in tf.split(keys, NUM_HEADS, axis=1)
        ]
        losses = -tf.reduce_mean(tf.math.log(tf.reduce_sum(shares * own[None], -1) + 1e-12), axis=0)
        if self._responses is not None:
            written = with_end(tf.gather(self._responses, distinct))
            read = tf.stop_gradient(shares[0]) @ network.writer.summarize(written, training=True)
            losses += tf.reduce_mean(
                target_losses(network.writer, read, tf.gather(written, places), training=True)
            )
        return losses

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        labels = self._train.labels.numpy()
        order = np.lexsort([rng.random(len(labels)), labels])
        rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
        groups = np.cumsum(rank % GROUP_SIZE == 0) - 1
        order = order[np.argsort(rng.random(len(labels))[groups], kind="stable")]
        return iter(np.array_split(order, self._num_batches))

    def shards(self, rows: tf.Tensor) -> Any:
        """A look-up needs the whole batch, so each replica gets it."""
        return self.model.replicas.shard(rows, lambda _: self.collate(rows))

    def collate(self, rows: tf.Tensor) -> Any:
        ids, weights, labels = take(self._train, rows)
        return as_sparse(ids, weights, self.network.num_features), labels

    def validate(self) -> Logs:
        """By the keys alone, against a sample of the memory."""
        if self._valid is None:
            return {}
        count = len(self._train.labels)
        stored = take(self._train, np.random.default_rng(0).permutation(count)[:_MEASURED_PAIRS])
        nearest = np.argmax(self._keys(self._valid) @ self._keys(stored).T, axis=1)
        return {
            "val_accuracy": float(np.mean(stored.labels.numpy()[nearest] == self._valid.labels))
        }

    def _keys(self, messages: Encoded) -> np.ndarray:
        keys = []
        for rows in in_batches(np.arange(len(messages.labels))):
            ids, weights, _ = take(messages, rows)
            keys.append(self.network(as_sparse(ids, weights, self.network.num_features)))
        return np.concatenate(keys)

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        """Only a restart's end counts: a few held-out pairs cannot tell its epochs apart."""
        return [-logs.get("val_accuracy", 0)] if is_last else None

    def on_epoch_begin(self, epoch: int, log: Sequence[Logs]) -> None:
        self._on_new_weights()

    def on_train_end(self) -> None:
        self._on_new_weights()

    def calibrate(self, deadline: float) -> None:
        self._calibrate()
