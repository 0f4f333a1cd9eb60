"""How an encoder-decoder is trained."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.storage.checkpoint import Weights
from keras_attnmem.tasks.translate.settings import Settings
from keras_attnmem.text.subwords import with_end
from keras_attnmem.training.averaged import MIN_STEPS_PER_EPOCH, AveragedModule
from keras_attnmem.training.losses import target_losses
from keras_attnmem.training.metrics import epochs_since_best
from keras_attnmem.training.module import Logs, Stop

DEFAULT_EPOCHS = 20
PATIENCE = 6
"""Training ends after this many epochs in which neither the score nor the loss was the best yet."""
LONG_EPOCH_STEPS = 300
"""The least steps in an epoch, unless `epochs` is given, so that few pairs get enough updates."""

Ids = tuple[tf.RaggedTensor, tf.RaggedTensor]
"""Sources and targets, without their ends."""


class TranslationModule(AveragedModule):
    """Batches of like length, Adam, and a running average of the weights, which is what is kept.

    Args:
        train: the real pairs, and after them `num_made_up` others. Each pass has a new draw of
            those, in place of some of the real ones.
        validate: gives the metrics of `network` as it stands.
    """

    added_subwords: Sequence[list[list[int]]] = ([], [])
    """For the source and the target, the parts of each subword that the start does not have."""

    def __init__(
        self,
        network: EncoderDecoder,
        train: Ids,
        num_made_up: int,
        validate: Callable[[], Logs],
        settings: Settings,
        epochs: int | None,
        seed: int,
    ) -> None:
        self._train, self._validate, self._smoothing = train, validate, settings.label_smoothing
        self._batch_size = cast(int, settings.batch_size)
        self._made_up_share = 0.05 if settings.recipe == "characters" else 0.2
        self._lengths = np.array([side.row_lengths().numpy() + 1 for side in train[::-1]])
        self._num_made_up, self._num_real = num_made_up, self._lengths.shape[1] - num_made_up
        num_batches = len(list(self.sample(np.random.default_rng(seed))))
        least_steps = MIN_STEPS_PER_EPOCH
        if settings.recipe != "sentences" and not epochs:
            least_steps = min(LONG_EPOCH_STEPS, 10 * num_batches + MIN_STEPS_PER_EPOCH)
        super().__init__(network, num_batches, epochs or DEFAULT_EPOCHS, seed, True, least_steps)
        options = {"beta_2": 0.98, "global_clipnorm": 1.0, "weight_decay": 0.1}
        self.use_adam(settings.learning_rate, warm_up=100, **options)

    def set_network_weights(self, weights: Weights) -> None:
        """An added subword starts as the mean of its parts."""
        grown = []
        for variable, old in zip(self.network.weights, weights, strict=True):
            side = 0 if variable is self.network.encoder.embedding.embeddings else 1
            added = self.added_subwords[side] if variable.shape != old.shape else []
            grown.append(np.concatenate([old, *(old[ids].mean(0, keepdims=True) for ids in added)]))
        super().set_network_weights(grown)

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        rows = np.arange(self._num_real)
        if self._num_made_up:
            count = min(int(self._made_up_share * self._num_real), self._num_made_up)
            made_up = self._num_real + rng.choice(self._num_made_up, count, replace=False)
            rows[rng.choice(self._num_real, count, replace=False)] = made_up
        batches = LengthBatches(self._lengths[:, rows], self._batch_size).sample(rng)
        return (rows[batch] for batch in batches)

    def collate(self, rows: tf.Tensor) -> Any:
        return tuple(with_end(tf.gather(side, rows)) for side in self._train)

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        return target_losses(network, batch[0], batch[1], self._smoothing, training=True)

    def validate(self) -> Logs:
        return self._validate()

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        return [-logs["val_chrf"], logs["val_loss"]]

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        waited = epochs_since_best(log, "val_chrf", "max"), epochs_since_best(log, "val_loss")
        return Stop.ENDED if min(waited) >= PATIENCE else None
