"""What a task says of itself."""

import os
from collections.abc import Sized
from pathlib import Path
from typing import Any

import numpy as np

from keras_attnmem.training.arguments import FitArguments


def data_of(arguments: FitArguments) -> dict[str, str]:
    """What `fit` was given. Of a file it keeps the name alone, since exports are passed around."""
    given = {"train": arguments.data, "valid": arguments.validation_data, **arguments.files}
    return {name: _in_words(data) for name, data in given.items() if data is not None}


def _in_words(data: Any) -> str:
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(x, str | os.PathLike) and os.path.isfile(x) for x in items):
        return ", ".join(f"{Path(x).name} ({os.path.getsize(x):,} bytes)" for x in items)
    is_counted = isinstance(data, Sized) and not hasattr(data, "cardinality")
    return f"{len(data):,} examples" if is_counted else f"a {type(data).__name__}"


def sizes_of(model: Any, metadata: dict[str, Any]) -> dict[str, int]:
    """The number of weights, and of what the task stores."""
    sizes = {"weights": sum(int(np.prod(weight.shape)) for weight in model.weights)}
    listed = ("words", "answers", "pairs", "passages", "candidates")
    sizes |= {name: len(metadata[name]) for name in listed if name in metadata}
    network = metadata.get("network", {})
    return sizes | {key: network[key] for key in ("source_size", "target_size") if key in network}
