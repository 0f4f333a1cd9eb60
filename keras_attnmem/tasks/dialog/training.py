"""How a dialog agent is trained."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.data.pipelines import take
from keras_attnmem.models.dialog_network import DialogNetwork
from keras_attnmem.tasks.dialog.settings import Settings
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.metrics import batch_totals, loss_and_accuracy
from keras_attnmem.training.module import Logs, Stop

DEFAULT_EPOCHS = 12
_VALIDATION_BATCH_SIZE = 128


class Encoded(NamedTuple):
    """Turns as slots, with the number of each one's response, or -1 if it is no candidate."""

    features: tf.RaggedTensor
    entities: tf.RaggedTensor
    labels: tf.Tensor


class DialogModule(AveragedModule):
    """Cross-entropy over the candidates. `inputs` makes the network's from features and entities.

    Candidates that are not `is_fair` take no part. They name an entity that no training dialog
    does, and would only teach the network that unknown names are wrong.
    """

    def __init__(
        self,
        network: DialogNetwork,
        inputs: Callable[[tf.RaggedTensor, tf.RaggedTensor], dict],
        train: Encoded,
        valid: Encoded,
        is_fair: np.ndarray,
        settings: Settings,
        epochs: int | None,
        seed: int,
    ) -> None:
        self._inputs, self._train, self._is_fair = inputs, train, is_fair
        # Rows of one length would all be the same turn of their dialogs, so lengths are blurred.
        lengths = (train.features.row_lengths().numpy()[None] // 32 + 1) * 32
        self._sampler = LengthBatches(lengths, settings.batch_size)
        super().__init__(network, len(self._sampler), epochs or DEFAULT_EPOCHS, seed)
        self.use_adam(settings.learning_rate, warm_up=50, global_clipnorm=1.0)
        order = np.argsort(valid.features.row_lengths())
        parts = np.array_split(order, len(order) // _VALIDATION_BATCH_SIZE + 1)
        self._valid = [self._batch_of(take(valid, rows)) for rows in parts]
        self._totals = tf.function(
            lambda inputs, labels: batch_totals(network(inputs)[0], labels),
            reduce_retracing=True,
            autograph=False,
        )

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        return iter(self._sampler.sample(rng))

    def collate(self, rows: tf.Tensor) -> Any:
        return self._batch_of(take(self._train, rows))

    def _batch_of(self, turns: Encoded) -> tuple[dict, tf.Tensor]:
        return self._inputs(turns.features, turns.entities), turns.labels

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        logits = tf.cast(network(batch[0], training=True)[0], tf.float32)
        log_probs = tf.nn.log_softmax(logits + np.where(self._is_fair, 0, -1e9).astype("float32"))
        return -tf.reduce_sum(log_probs * tf.one_hot(batch[1], len(self._is_fair)), axis=-1)

    def validate(self) -> Logs:
        return loss_and_accuracy([self._totals(*batch) for batch in self._valid])

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        return [-logs["val_accuracy"], logs["val_loss"]]

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        are_clean = [row["val_accuracy"] == 1 and row["val_loss"] < 0.001 for row in log[-2:]]
        return Stop.ENDED if sum(are_clean) == 2 else None
