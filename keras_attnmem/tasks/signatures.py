"""The signatures of the tasks that take text."""

from collections.abc import Callable
from typing import Any

from keras_attnmem.serving.signature import Arrays, Signature, text_specs


def text_signature(function: Callable[..., Arrays], sample: Arrays, **options: Any) -> Signature:
    """Calls `function` with `options`, and with `[batch]` strings by their names in `sample`."""
    return Signature(lambda inputs: function(**inputs, **options), text_specs(*sample), sample)
