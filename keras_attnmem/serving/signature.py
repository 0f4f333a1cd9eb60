"""One entry point of an export."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Arrays = dict[str, Any]


class Signature(NamedTuple):
    """A function from named tensors to named tensors, each with the batch as its first axis."""

    function: Callable[[Arrays], Arrays]
    specs: dict[str, tf.TensorSpec]
    sample: Arrays
    """Inputs on which the export is checked."""
    expected: Arrays | None = None
    """What the sample must give; by default, what `function` gives in this process."""
