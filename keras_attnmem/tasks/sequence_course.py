"""How an encoder-decoder is trained."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.tasks.averaged_course import AveragedCourse
from keras_attnmem.tasks.course import Logs, has_stalled
from keras_attnmem.tasks.token_loss import token_losses
from keras_attnmem.tasks.translation_settings import TranslationSettings
from keras_attnmem.text.subwords import END_ID

DEFAULT_EPOCHS = 20
PATIENCE = 6
"""Training ends after this many epochs in which neither BLEU nor the loss was the best yet."""

Ids = tuple[tf.RaggedTensor, tf.RaggedTensor]
"""Sources and targets, without their ends."""


def ended(ids: tf.RaggedTensor) -> tf.Tensor:
    """`ids`, each row followed by the end and then by padding."""
    rows = tf.concat([ids, tf.fill([ids.nrows(), 1], END_ID)], axis=1)
    return rows.to_tensor(shape=tf.maximum(rows.bounding_shape(), [0, 1]))


def previous(target: tf.Tensor) -> tf.Tensor:
    """What the decoder has seen at each step of `target`. The end token also starts."""
    return tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=END_ID)


def target_losses(
    network: EncoderDecoder,
    source: tf.Tensor,
    target: tf.Tensor,
    smoothing: float = 0,
    training: bool = False,
) -> tf.Tensor:
    """The loss of each token of `target` that is not padding, row after row."""
    features = network.features(source, previous(target), training)
    places = tf.where(target > 0)
    real, ids = tf.gather_nd(features, places), tf.gather_nd(target, places)
    return token_losses(real, *network.output_weights(), ids, smoothing)


class SequenceCourse(AveragedCourse):
    """Batches of like length, Adam, and a running average of the weights, which is what is kept.

    `validate` gives `val_bleu` and `val_loss` for `network` as it stands.
    """

    def __init__(
        self,
        network: EncoderDecoder,
        train: Ids,
        validate: Callable[[], Logs],
        settings: TranslationSettings,
        epochs: int | None,
        seed: int,
    ) -> None:
        self._train, self._validate, self._smoothing = train, validate, settings.label_smoothing
        lengths = np.array([side.row_lengths().numpy() + 1 for side in train[::-1]])
        self._dealer = LengthBatches(lengths, settings.batch_size)
        self._has_stalled = False
        super().__init__(network, len(self._dealer), epochs or DEFAULT_EPOCHS, seed)
        options = {"beta_2": 0.98, "global_clipnorm": 1.0, "weight_decay": 0.1}
        self.compile(settings.learning_rate, warm_up=100, **options)

    def deal(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        return iter(self._dealer.deal(rng))

    def batch(self, rows: tf.Tensor) -> Any:
        return tuple(ended(tf.gather(side, rows)) for side in self._train)

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        return target_losses(network, batch[0], batch[1], self._smoothing, training=True)

    def review(self, log: Sequence[dict[str, Any]]) -> None:
        self._has_stalled = has_stalled(log, PATIENCE, val_bleu=1, val_loss=-1)

    def is_learned(self) -> bool:
        return self._has_stalled

    def measure(self) -> Logs:
        return self._validate()

    def rank(self, logs: Logs, epoch: int | None) -> list[float] | None:
        return [-logs["val_bleu"], logs["val_loss"]]
