"""How an encoder-decoder is trained."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.data.pipelines import without_autotuning
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.tasks.averaging_trainer import AveragingTrainer
from keras_attnmem.tasks.course import Course, Logs
from keras_attnmem.tasks.schedule import Trapezoid
from keras_attnmem.tasks.token_loss import token_losses
from keras_attnmem.tasks.translation_settings import TranslationSettings
from keras_attnmem.text.subwords import END_ID

DEFAULT_EPOCHS = 24
MIN_STEPS_PER_EPOCH = 30
"""A small corpus is passed over several times in an epoch."""
WARM_UP_STEPS = 100
PATIENCE = 6
"""Training ends after this many epochs in which neither BLEU nor the loss was the best yet."""

Ids = tuple[tf.RaggedTensor, tf.RaggedTensor]
"""Sources and targets, without their ends."""


def ended(ids: tf.RaggedTensor) -> tf.Tensor:
    """`ids`, each row followed by the end and then by padding."""
    return tf.concat([ids, tf.fill([ids.nrows(), 1], END_ID)], axis=1).to_tensor()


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


class SequenceCourse(Course):
    """Batches of like length, Adam, and a running average of the weights, which is what is kept.

    `validate` gives `val_bleu` and `val_loss` for `network` as it stands.
    """

    has_long_epochs = True

    def __init__(
        self,
        network: EncoderDecoder,
        train: Ids,
        validate: Callable[[], Logs],
        settings: TranslationSettings,
        epochs: int | None,
        seed: int,
    ) -> None:
        self._train, self._seed, self._validate = train, seed, validate
        lengths = np.array([side.row_lengths().numpy() + 1 for side in train[::-1]])
        self._dealer = LengthBatches(lengths, settings.batch_size)
        self._passes = -(-MIN_STEPS_PER_EPOCH // len(self._dealer))
        self.steps_per_epoch = self._passes * len(self._dealer)
        self.epochs = epochs or DEFAULT_EPOCHS
        self._has_stalled = False

        def copy() -> EncoderDecoder:
            return EncoderDecoder.from_config({**network.get_config(), "name": None})

        def losses(learner: EncoderDecoder, batch: Any) -> tf.Tensor:
            return target_losses(learner, *batch, settings.label_smoothing, training=True)

        self.build = lambda: AveragingTrainer(copy(), copy(), losses)
        self.model = AveragingTrainer(network, copy(), losses)
        steps = self.epochs * self.steps_per_epoch
        rate = Trapezoid(settings.learning_rate, min(WARM_UP_STEPS, steps // 4), steps)
        optimizer = keras.optimizers.Adam(rate, beta_2=0.98, epsilon=1e-8, global_clipnorm=1.0)
        self.model.compile(optimizer, jit_compile=False, auto_scale_loss=False)

    def batches(self, restart: int, first_epoch: int) -> tf.data.Dataset:
        def rows() -> Iterator[np.ndarray]:
            for index in range(first_epoch * self._passes, self.epochs * self._passes):
                yield from self._dealer.deal(np.random.default_rng([self._seed, restart, index]))

        def batch(rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return tuple(ended(tf.gather(side, rows)) for side in self._train)

        spec = tf.TensorSpec([None], tf.int64)
        dataset = tf.data.Dataset.from_generator(rows, output_signature=spec)
        return without_autotuning(dataset.map(batch).prefetch(2))

    def review(self, log: Sequence[dict[str, Any]]) -> None:
        if log:
            best = np.argmax([[row["val_bleu"], -row["val_loss"]] for row in log], axis=0)
            self._has_stalled = len(log) - 1 - max(best) >= PATIENCE
        else:
            self._has_stalled = False

    def is_learned(self) -> bool:
        return self._has_stalled

    def measure(self) -> Logs:
        return self._validate()

    def rank(self, logs: Logs, epoch: int | None) -> list[float] | None:
        return [-logs["val_bleu"], logs["val_loss"]]
