"""How a layer's weights are made, and whether they train."""

from typing import Any

import keras

from keras_attnmem import checks

WEIGHT_OPTIONS = tuple(
    f"{weight}_{option}"
    for weight in ("kernel", "bias")
    for option in ("initializer", "regularizer", "constraint")
)


def checked_option(name: str, value: Any) -> Any:
    """`value`, if Keras could take it as an initializer, a regularizer or a constraint."""
    if not (value is None or isinstance(value, str | dict) or callable(value)):
        raise checks.refuse(name, f"a Keras {name.split('_')[1]}, or its name", value)
    return value


def initializer_for(shape: checks.Shape, given: Any) -> Any:
    """A copy of `given`: one `Initializer` gives the same values to every weight of one shape."""
    if isinstance(given, keras.Initializer):
        given = type(given).from_config(given.get_config())
    initializer = keras.initializers.get(given)
    needs_matrix = keras.initializers.Orthogonal | keras.initializers.Identity
    if len(shape) == 1 and isinstance(initializer, needs_matrix):
        return lambda shape, dtype=None: initializer((*shape, 1), dtype)[:, 0]
    return initializer
