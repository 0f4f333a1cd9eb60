"""How a neural language model is trained: on one stream cut into rows, with its state carried."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.constants import SENTENCE_END, UNKNOWN_WORD
from keras_attnmem.models import LanguageNetwork
from keras_attnmem.tasks.lm.settings import Recipe
from keras_attnmem.training.averaged import AveragedModule
from keras_attnmem.training.losses import token_losses
from keras_attnmem.training.metrics import epochs_since_best
from keras_attnmem.training.module import Logs, Stop
from keras_attnmem.training.schedules import ByEpoch

PATIENCE = 4
"""Training ends after this many epochs without a better validation perplexity."""
_NOT_DECAYED = ["decay_bias", "decay_rate", "distance_bias", "conv_kernel", "gamma"]
"""Weights of the blocks for which 0 is no neutral value, such as how soon a memory fades."""


def _in_rows(ids: np.ndarray, count: int) -> tf.Tensor:
    """`[2, rows, steps]`: the id before each, and the ids. What is left over is dropped."""
    rows = max(min(count, len(ids) // 16), 1)
    both = np.stack([np.concatenate([[SENTENCE_END], ids[:-1]]), ids]).astype("int32")
    return tf.constant(both[:, : len(ids) // rows * rows].reshape(2, rows, -1))


def _losses(network: LanguageNetwork, pairs: tf.Tensor, state: list, training: bool) -> Any:
    features, _, state = network.features(pairs[0], state, training)
    flat = tf.reshape(features, [-1, features.shape[-1]])
    return token_losses(flat, *network.output_weights(), tf.reshape(pairs[1], [-1])), state


def _spare_words(ids: np.ndarray) -> np.ndarray:
    """A network must meet the unknown word. If the words seen once outnumber it, they stand in for
    it half of the time. This is True at their ids."""
    counts = np.bincount(ids, minlength=SENTENCE_END + 1)
    is_spare = (counts == 1) & (np.arange(len(counts)) > SENTENCE_END)
    return is_spare & (is_spare.sum() > counts[UNKNOWN_WORD])


class LanguageModule(AveragedModule):
    """Truncated back-propagation through time. Each pass starts from a blank state.

    `tune` is given a deadline when the weights are final.
    """

    def __init__(
        self,
        network: LanguageNetwork,
        train: np.ndarray,
        valid: np.ndarray,
        recipe: Recipe,
        seed: int,
        tune: Callable[[float], None] | None = None,
    ) -> None:
        self._train, self._valid = (_in_rows(ids, recipe.batch_size) for ids in (train, valid))
        self._unroll, self._tune = recipe.unroll, tune
        self._starts = np.arange(0, self._train.shape[2], recipe.unroll)
        self._is_spare = _spare_words(train)
        blank = network.get_initial_state(self._train.shape[1])
        self.carried = [tf.Variable(tf.cast(x, network.variable_dtype)) for x in blank]
        is_averaged = recipe.sgd_halves_after is None
        super().__init__(network, len(self._starts), recipe.epochs, seed, is_averaged)
        counts = np.bincount(train, minlength=network.output_bias.shape[0])
        self._counts = counts if recipe.starts_from_counts else None
        if (level := recipe.sgd_halves_after) is None:
            self.use_adam(recipe.learning_rate, warm_up=100, global_clipnorm=0.5, weight_decay=0.15)
            self.model.optimizer.exclude_from_weight_decay(var_names=_NOT_DECAYED)
        else:
            # The paper's loss is `unroll` times ours, which is the mean over tokens.
            rate = recipe.learning_rate * recipe.unroll
            self.schedule = ByEpoch(lambda epoch: rate * 0.5 ** max(epoch + 1 - level, 0))
            self.model.compile_with(keras.optimizers.SGD(rate, global_clipnorm=5 / recipe.unroll))
        self._measure = tf.function(
            lambda pairs, state: _losses(network, pairs, state, False),
            reduce_retracing=True,
            autograph=False,
        )

    def new_model(self) -> keras.Model:
        """A small network that must learn the words' frequencies is slow to learn anything else."""
        model = super().new_model()
        if self._counts is not None:
            logs = np.log1p(self._counts)
            for network in (model.average, model.learner):
                network.output_bias.assign(logs - logs.mean())
        return model

    def sample(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """A batch's rows are places in the stream, one in each of its parts."""
        _, count, length = self._train.shape
        return iter(self._starts[:, None] + length * np.arange(count))

    def collate(self, rows: tf.Tensor) -> Any:
        parts, start = rows // self._train.shape[2], rows[0] % self._train.shape[2]
        pairs = tf.gather(self._train[:, :, start : start + self._unroll], parts, axis=1)
        return pairs, parts, start == 0

    def losses(self, network: keras.Model, batch: Any) -> tf.Tensor:
        pairs, parts, is_first = batch
        state = [tf.cast(tf.gather(x, parts), network.compute_dtype) for x in self.carried]
        state = [tf.where(is_first, tf.zeros_like(x), x) for x in state]
        losses, state = _losses(network, self._with_unknowns(pairs), state, True)
        for variable, value in zip(self.carried, state, strict=True):
            if variable.shape.num_elements():
                variable.scatter_nd_update(parts[:, None], tf.cast(value, variable.dtype))
        return losses

    def _with_unknowns(self, ids: tf.Tensor) -> tf.Tensor:
        """The draw depends on the step alone, so it is the same on each replica and on resuming."""
        if not self._is_spare.any():
            return ids
        step = tf.cast(self.model.optimizer.iterations, tf.int64)
        draws = tf.random.stateless_uniform(self._is_spare.shape, tf.stack([step, self.seed]))
        return tf.where(tf.gather((draws < 0.5) & self._is_spare, ids), UNKNOWN_WORD, ids)

    def validate(self) -> Logs:
        state, total = self.network.get_initial_state(self._valid.shape[1]), 0.0
        for start in range(0, self._valid.shape[2], self._unroll):
            losses, state = self._measure(self._valid[:, :, start : start + self._unroll], state)
            total += float(tf.reduce_sum(losses))
        loss = total / math.prod(self._valid.shape[1:])
        return {"val_loss": loss, "val_perplexity": math.exp(min(loss, 700))}

    def early_stop(self, log: Sequence[Logs]) -> Stop | None:
        return Stop.ENDED if epochs_since_best(log, "val_loss") >= PATIENCE else None

    def calibrate(self, deadline: float) -> None:
        if self._tune:
            self._tune(deadline)
