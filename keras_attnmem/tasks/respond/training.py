"""How a responder's encoder is trained: each message looks up the others of its batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.data.tables import Exchange
from keras_attnmem.layers.memory.key_value_memory import KeyValueMemory
from keras_attnmem.models.response_network import NUM_HEADS, ResponseNetwork
from keras_attnmem.tasks.editable import EncodedTexts
from keras_attnmem.tasks.respond.preparation import MAX_HELD_OUT, Split
from keras_attnmem.tasks.respond.settings import Settings
from keras_attnmem.text.ngram_features import as_sparse
from keras_attnmem.text.subwords import MAX_SUBWORDS, UNKNOWN_ID, Subwords, with_end
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.losses import target_losses
from keras_attnmem.training.module import Logs, fingerprint_of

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

    With `subwords`, the network also learns to write the responses. `on_new_weights` is called
    when keys that were encoded earlier are out of date.
    """

    def __init__(
        self,
        network: ResponseNetwork,
        data: Split,
        messages: EncodedTexts,
        subwords: Subwords | None,
        settings: Settings,
        arguments: FitArguments,
        on_new_weights: Callable[[], None],
    ) -> None:
        responses = list(dict.fromkeys(pair.response for pair in data.train))
        numbers = {response: number for number, response in enumerate(responses)}

        def encode(pairs: Sequence[Exchange]) -> Encoded:
            found = messages.of([pair.message for pair in pairs])
            labels = tf.constant([numbers.get(pair.response, -1) for pair in pairs])
            return Encoded(found.ids, found.weights, labels)

        self._train = encode(data.train)
        self._valid = encode(data.valid[:MAX_HELD_OUT]) if data.valid else None
        self._responses = subwords(responses)[:, :MAX_SUBWORDS] if subwords else None
        self._on_new_weights = on_new_weights
        batch_size, epochs = settings.batch_size, DEFAULT_EPOCHS
        if self._responses is not None:
            spelled = zip(responses, self._responses.to_list(), strict=True)
            self.written = [text for text, ids in spelled if UNKNOWN_ID not in ids]
            mean_length = np.mean(tf.gather(self._responses.row_lengths(), self._train.labels)) + 1
            batch_size = min(batch_size, max(int(_WRITTEN_SUBWORDS_PER_BATCH / mean_length), 32))
            epochs *= 2
        self._num_batches = math.ceil(len(data.train) / batch_size)
        self._memory = KeyValueMemory()
        super().__init__(network, self._num_batches, arguments.epochs or epochs, arguments.seed)
        self.steps_per_epoch = int(np.clip(self._num_batches, *STEPS_PER_EPOCH))
        self.use_adam(settings.learning_rate, warm_up=0)
        self.fingerprint, self.held_out = fingerprint_of(data.pairs, data.valid), data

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
            targets = tf.gather(written, places)
            losses += tf.reduce_mean(target_losses(network.writer, read, targets, training=True))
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
        is_right = stored.labels.numpy()[nearest] == self._valid.labels
        return {"val_accuracy": float(np.mean(is_right))}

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
