"""A decoder's step that can go on with a part of its batch."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem.ops import Tensor

Step = Callable[[Tensor, Any], tuple[Tensor, Any]]
"""`step(ids, state) -> (log_probs, state)`."""


class BoundStep:
    """The step `bind(*inputs)`. Beam search binds it again as examples end, and leaves those out.

    Args:
        bind: gives `step(ids, state) -> (log_probs, state)`. That must take any number of rows for
            each example, side by side, as the step of `AttentionDecoder.start` does.
        *inputs: all that the step knows of its examples besides the state, such as a memory and
            its mask. Each is a tensor whose first axis is the batch, a nest of such, or None.
    """

    def __init__(self, bind: Callable[..., Step], *inputs: Any) -> None:
        self._bind, self._inputs = bind, inputs
        self._step = bind(*inputs)

    def __call__(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        return self._step(ids, state)

    def select(self, examples: Tensor) -> Step:
        """The step for the examples at these places in the batch."""

        def take(x: Tensor | None) -> Tensor | None:
            return None if x is None else ops.take(x, examples, axis=0)

        return self._bind(*keras.tree.map_structure(take, self._inputs))
