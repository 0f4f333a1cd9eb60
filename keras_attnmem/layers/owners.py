"""The layers inside a layer, and those around it."""

import traceback
from typing import Any

import keras


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """`layer`, and those inside it."""
    return list(layer._flatten_layers())


def calling_layers() -> list[tuple[keras.Layer, tuple[Any, ...]]]:
    """The layers that are being called, innermost first, each with its positional arguments.

    Keras tells a layer nothing of its owner, so this reads the stack. Use it as a layer is built.
    """
    calls = [f.f_locals for f, _ in traceback.walk_stack(None) if f.f_code.co_name == "__call__"]
    return [(c["self"], c.get("args", ())) for c in calls if isinstance(c.get("self"), keras.Layer)]
