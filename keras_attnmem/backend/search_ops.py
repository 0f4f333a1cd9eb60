"""What a search needs beyond `keras.ops`: shapes that change in a loop, and cheap gathers."""

import random
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem.backend.current import BACKEND, ON_TENSORFLOW
from keras_attnmem.tensors import Tensor

if ON_TENSORFLOW:
    import tensorflow as tf

HAS_FIXED_SHAPES = BACKEND == "jax"
"""Whether what a loop carries must keep its shape."""


def while_loop(condition: Callable[..., Tensor], body: Callable[..., Any], start: Any) -> Any:
    """Where shapes are not fixed, all those of `start[0]` may change, and any other first axis."""
    if ON_TENSORFLOW:
        first = tf.nest.map_structure(lambda x: tf.TensorShape([None] * x.shape.rank), start[0])
        rest = tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), start[1:])
        return tf.while_loop(condition, body, start, (first, *rest))
    if HAS_FIXED_SHAPES:
        return ops.while_loop(condition, body, start)
    while condition(*start):
        start = body(*start)
    return start


def take_rows(nest: Any, rows: Tensor) -> Any:
    """Those of each tensor. `ops.take` would add ops for negative indices."""
    if ON_TENSORFLOW:
        return tf.nest.map_structure(lambda x: tf.gather(x, rows), nest)
    return keras.tree.map_structure(lambda x: ops.take(x, rows, axis=0), nest)


def take_in_rows(x: Tensor, places: Tensor) -> Tensor:
    """`[batch, k, ...]`, from `x` `[batch, n, ...]` and `places` `[batch, k]`."""
    if ON_TENSORFLOW:
        return tf.gather(x, places, batch_dims=1)
    return x[ops.arange(x.shape[0])[:, None], places]


def places_of(flags: Tensor) -> Tensor:
    """The indices of those that are True."""
    return ops.cast(tf.where(flags)[:, 0] if ON_TENSORFLOW else ops.nonzero(flags)[0], "int32")


def top_k(x: Tensor, k: Any) -> tuple[Tensor, Tensor]:
    """`ops.top_k`, in which equal values keep their order."""
    if BACKEND != "torch":
        return ops.top_k(x, k)
    values, places = x.sort(dim=-1, descending=True, stable=True)
    return values[..., :k], places[..., :k].int()


def draw(logits: Tensor, seed: Any, step: Tensor) -> Tensor:
    """An index for each row, the same for the same `seed` and `step`. Only on JAX does
    `keras.random` take a tensor as its seed."""
    key = ops.stack([ops.cast(seed, "int32"), step])
    if ON_TENSORFLOW:
        return tf.random.stateless_categorical(logits, 1, key, tf.int32)[:, 0]
    key = ops.cast(key, "uint32") if BACKEND == "jax" else hash(tuple(key.tolist())) % 2**31
    return keras.random.categorical(logits, 1, "int32", seed=key)[:, 0]


def new_seed() -> Any:
    """In a TensorFlow graph it is drawn at each run."""
    if ON_TENSORFLOW:
        return tf.random.uniform([], maxval=2**31 - 1, dtype=tf.int32)
    return random.randrange(2**31 - 1)


def known_integer(x: Tensor) -> int | None:
    """The value of a JAX scalar, unless it is being traced."""
    try:
        return int(x)
    except TypeError:
        return None


def least(first: Any, second: Any) -> Any:
    """Of two sizes, which only a TensorFlow graph may leave unknown."""
    are_known = isinstance(first, int) and isinstance(second, int)
    return min(first, second) if are_known else ops.minimum(first, second)
