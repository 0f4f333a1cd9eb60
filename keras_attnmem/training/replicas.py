"""Sharing each batch among the replicas of a `tf.distribute` strategy.

The weights stay ordinary variables, one copy to a process, and Keras never sees the strategy. Only
the gradients are computed under it. They are summed before the optimiser clips them, so a step
equals that of one device. Validation, saving and export need to know nothing of this.
"""

import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.errors import InputError

_LOST_WORKER = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


class Shard(NamedTuple):
    """One replica's part of a batch."""

    batch: Any
    weight: tf.Tensor
    """1, or 0 if the batch has too few rows for this replica, which then repeats one."""


class Gradients(NamedTuple):
    """The mean of `count` losses, and its gradient for each variable."""

    loss: tf.Tensor
    count: tf.Tensor  # type: ignore[assignment]
    values: list[tf.Tensor]


class Replicas:
    """The replicas of `strategy`, or without one, this process alone."""

    def __init__(self, strategy: Any = None) -> None:
        self._strategy, self._own, self.count = strategy, [0], 1
        if strategy:
            numbers = self._for_each(lambda number: number)
            self._own = list(map(int, strategy.experimental_local_results(numbers)))
            self.count = strategy.num_replicas_in_sync
        self.is_chief = self._own[0] == 0
        self._is_alone = len(self._own) == self.count

    def describe(self) -> str:
        """Where training runs, such as `GPU:1`."""
        if self.count > 1:
            return f"{self.count} devices"
        gpus = tf.config.get_visible_devices("GPU")
        return gpus[0].name.split(":", 1)[1] if gpus else "the CPU"

    def _for_each(self, function: Callable[[int], Any]) -> Any:
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: function(context.replica_id_in_sync_group)
        )

    def shard(self, rows: tf.Tensor, batch_of: Callable[[tf.Tensor], Any]) -> tuple[Shard, ...]:
        """The batches of this process's replicas, each of every `count`-th of the `rows`."""
        size = tf.size(rows)
        return tuple(
            Shard(batch_of(rows[i % size :: self.count]), tf.cast(i < size, tf.float32))
            for i in self._own
        )

    def gradients(
        self,
        losses_of: Callable[[Any], tf.Tensor],
        shards: Sequence[Shard],
        variables: Sequence[keras.Variable],
    ) -> Gradients:
        """Of the mean of the losses that all replicas find in their shards."""

        def own(batch: Any) -> Gradients:
            with tf.GradientTape() as tape:
                losses = losses_of(batch)
                loss = tf.reduce_mean(losses)
            values = tape.gradient(loss, variables, unconnected_gradients="zero")
            return Gradients(loss, tf.size(losses), list(map(tf.convert_to_tensor, values)))

        def weighted(shard: Shard) -> tf.Tensor:
            """All that is to be summed, as one vector, so that a step sends one message."""
            loss, count, values = own(shard.batch)
            flat = tf.concat([[1.0, loss], *(tf.reshape(x, [-1]) for x in values)], axis=0)
            return flat * (shard.weight * tf.cast(count, tf.float32))

        if self.count == 1:
            return own(shards[0].batch)
        with self._strategy.scope():
            distributed = self._for_each(lambda i: shards[self._own.index(i)])
            total = self._strategy.reduce(
                "sum", self._strategy.run(weighted, [distributed]), axis=None
            )
        parts = tf.split(total[2:] / total[0], [math.prod(v.shape) for v in variables])
        values = [tf.reshape(x, v.shape) for x, v in zip(parts, variables, strict=True)]
        return Gradients(total[1] / total[0], total[0], values)

    def from_chief(self, data: bytes) -> bytes:
        """The chief's `data`. Every worker must ask."""
        if self._is_alone:
            return data
        words = np.append(len(data), np.frombuffer(data + bytes(-len(data) % 4), "int32"))
        parts = self._for_each(lambda i: tf.constant(words if i == 0 else [0], tf.int32))
        found = self._strategy.gather(parts, axis=0).numpy()
        return found[1:].tobytes()[: found[0]]

    def agree(self, value: Any) -> Any:
        """The chief's `value`, which JSON can hold, so that all workers take the same turn."""
        return value if self._is_alone else json.loads(self.from_chief(json.dumps(value).encode()))

    def any(self, flag: bool) -> bool:
        """Whether `flag` is set on any worker. Every worker must ask."""
        if self._is_alone:
            return flag
        flags = self._for_each(lambda _: tf.constant([int(flag)]))
        return bool(self._strategy.gather(flags, axis=0).numpy().any())


def with_replicas(train: Callable[[Replicas], Any]) -> Any:
    """`train(replicas)` for the current strategy, run outside that strategy's scope. A scope
    belongs to its thread, so another thread leaves it."""
    if not tf.distribute.has_strategy():
        return train(Replicas())
    strategy, policy = tf.distribute.get_strategy(), keras.config.dtype_policy()

    def outside() -> Any:
        keras.config.set_dtype_policy(policy)
        return train(Replicas(strategy))

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(outside).result()
        except _LOST_WORKER as error:
            raise InputError(
                "Another worker stopped. Start the same command on every worker to resume."
            ) from error
