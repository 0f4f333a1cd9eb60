"""How an encoder-decoder is trained."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.storage.checkpoint import Weights
from keras_attnmem.tasks.translate.settings import Settings
from keras_attnmem.text.subwords import with_end
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.losses import target_losses
from keras_attnmem.training.metrics import epochs_since_best
from keras_attnmem.training.module import Logs, Stop

DEFAULT_EPOCHS = 20
PATIENCE = 6
"""Training ends after this many epochs in which neither BLEU nor the loss was the best yet."""

Ids = tuple[tf.RaggedTensor, tf.RaggedTensor]
"""Sources and targets, without their ends."""


class TranslationModule(AveragedModule):
    """Batches of like length, Adam, and a running average of the weights, which is what is kept.

    `validate` gives `val_bleu` and `val_loss` for `network` as it stands.
    """

    added_subwords: Sequence[list[list[int]]] = ([], [])
    """For the source and the target, the parts of each subword that the start does not have."""

    def __init__(
        self,
        network: EncoderDecoder,
        train: Ids,
        validate: Callable[[], Logs],
        settings: Settings,
        epochs: int | None,
        seed: int,
    ) -> None:
        self._train, self._validate, self._smoothing = train, validate, settings.label_smoothing
        lengths = np.array([side.row_lengths().numpy() + 1 for side in train[::-1]])
        self._sampler = LengthBatches(lengths, settings.batch_size)
        super().__init__(network, len(self._sampler), epochs or DEFAULT_EPOCHS, seed)
        options = {"beta_2": 0.98, "global_clipnorm": 1.0, "weight_decay": 0.1}
        self.use_adam(settings.learning_rate, warm_up=100, **options)

    def set_network_weights(self, weights: Weights) -> None:
        """An added subword starts as the mean of its parts."""
        grown = []
        for variable, old in zip(self.network.weights, weights, strict=True):
            is_source = variable is self.network.encoder.embedding.embeddings
            added = (
                self.added_subwords[0 if is_source else 1] if variable.shape != old.shape else []
            )
            grown.append(np.concatenate([old, *(old[ids].mean(0, keepdims=True) for ids in added)]))
        super().set_network_weights(grown)

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        return iter(self._sampler.sample(rng))

    def collate(self, rows: tf.Tensor) -> Any:
        return tuple(with_end(tf.gather(side, rows)) for side in self._train)

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        return target_losses(network, batch[0], batch[1], self._smoothing, training=True)

    def validate(self) -> Logs:
        return self._validate()

    def score(self, logs: Logs, is_last: bool) -> list[float] | None:
        return [-logs["val_bleu"], logs["val_loss"]]

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        waited = min(epochs_since_best(log, "val_bleu", "max"), epochs_since_best(log, "val_loss"))
        return Stop.ENDED if waited >= PATIENCE else None
