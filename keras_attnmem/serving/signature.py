"""One entry point of an export."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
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
    weights: Sequence[Any] = ()
    """Those of a user's model, by which the check tells rounding from a fault."""

    def inputs(self) -> Arrays:
        """The sample as tensors."""
        return {key: tf.constant(self.sample[key], spec.dtype) for key, spec in self.specs.items()}


def text_specs(*names: str) -> dict[str, tf.TensorSpec]:
    """Inputs that are `[batch]` strings."""
    return dict.fromkeys(names, tf.TensorSpec([None], tf.string))


def as_rows(outputs: Arrays) -> list[Arrays]:
    """Each row's outputs: Python values for scalars, and otherwise arrays. Text is decoded."""
    columns = []
    for values in map(np.asarray, outputs.values()):
        decoded = np.frompyfunc(bytes.decode, 1, 1)(values) if values.dtype == object else values
        columns.append(decoded.tolist() if values.ndim == 1 else decoded)
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]


def described(inputs: Arrays, outputs: Arrays) -> dict[str, str]:
    """Specs or tensors in words, such as `text string[batch]`."""

    def listed(tensors: Arrays) -> str:
        parts = []
        for name, x in sorted(tensors.items()):
            axes = ["batch", *("any" if n is None else str(n) for n in (x.shape or [0])[1:])]
            parts.append(f"{name} {x.dtype.name}[{', '.join(axes)}]")
        return ", ".join(parts)

    return {"inputs": listed(inputs), "outputs": listed(outputs)}


def first_instance(inputs: Arrays) -> Arrays:
    """The first row of a batch, as TF Serving's REST API takes it."""
    return {name: np.asarray(x).tolist() for name, x in as_rows(inputs)[0].items()}
