"""A decoder's step that can go on with a part of its batch."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import mask_of, set_mask
from keras_attnmem.ops import Tensor
from keras_attnmem.ops.attention import widen

Step = Callable[[Tensor, Any], tuple[Tensor, Any]]
"""`step(ids, state) -> (log_probs, state)`."""


class BoundStep:
    """The step `bind(*inputs)`. Beam search binds it to each half of the batch, runs the two side
    by side, and binds it again to leave out the examples that have ended. On JAX, whose loops
    keep their shapes, they stay.

    Args:
        bind: gives `step(ids, state) -> (log_probs, state)`. That must take any number of rows for
            each example, side by side, as the step of `AttentionDecoder.start` does.
        *inputs: all that the step knows of its examples besides the state, such as a memory and
            its mask. Each is a tensor whose first axis is the batch, a nest of such, or None.
        from_logits: whether that step gives logits, which beam search normalises faster. Calling
            a `BoundStep` gives log-probabilities in either case. Defaults to
            `False`.

    Example:

        >>> def bind(scores):  # The rows of one example are adjacent.
        ...     def step(ids, state):
        ...         return ops.repeat(scores, len(ids) // len(scores), axis=0), state
        ...     return step
        >>> step = keras_attnmem.search.BoundStep(bind, ops.zeros((1, 2)), from_logits=True)
        >>> log_probs, _ = step(ops.zeros((1,), "int32"), [])
        >>> print(ops.convert_to_numpy(ops.exp(log_probs)))
        [[0.5 0.5]]
    """

    def __init__(self, bind: Callable[..., Step], *inputs: Any, from_logits: bool = False) -> None:
        self._bind, self._inputs = bind, inputs
        self.from_logits = checks.flag("from_logits", from_logits)
        self._step = bind(*inputs)

    def __call__(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        outputs, state = self._step(ids, state)
        if self.from_logits:
            outputs = ops.log_softmax(widen(outputs))
        return outputs, state

    def select(self, examples: Tensor | None = None) -> Step:
        """What `bind` gives for the examples at these places in the batch, or for all."""
        if examples is None:
            return self._step

        def take(x: Tensor | None) -> Tensor | None:
            if x is None:
                return None
            part, mask = ops.take(x, examples, axis=0), mask_of(x)
            if mask is not None:
                set_mask(part, take(mask))
            return part

        return self._bind(*keras.tree.map_structure(take, self._inputs))
