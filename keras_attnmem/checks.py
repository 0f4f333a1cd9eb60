"""Checks of arguments, whose errors name the argument, the expectation and the value."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

from keras_attnmem.errors import InputError

Shape = Sequence[Any]


def refuse(name: str, expected: str, value: object) -> InputError:
    """The error for an argument that is not what was `expected`."""
    return InputError(f"Argument `{name}` must be {expected}. Received: {name}={value!r}")


def integer(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """`value`, if it is a whole number from `low` to `high`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        raise refuse(name, f"an integer {bounds}", value)
    return int(value)


def positive(name: str, value: Any, or_zero: bool = False) -> float:
    """`value`, if it is a finite number above 0, or is 0 where that is allowed."""
    is_allowed = isinstance(value, Real) and 0 <= float(value) < float("inf") and (value or or_zero)
    if not is_allowed:
        raise refuse(name, "0 or a positive number" if or_zero else "a positive number", value)
    return float(value)


def fraction(name: str, value: Any, below: float = 1) -> float:
    """`value`, if it lies in [0, below)."""
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        raise refuse(name, f"a number from 0 up to, but not including, {below}", value)
    return float(value)


def flag(name: str, value: Any) -> bool:
    """`value`, if it is a bool."""
    if not isinstance(value, bool):
        raise refuse(name, "True or False", value)
    return value


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """`value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise refuse(name, "one of " + ", ".join(map(repr, choices)), value)
    return value


def shapes(**arguments: tuple[Shape | None, str]) -> None:
    """Checks tensors' shapes against named axes; axes of one name must agree in size.

    Each value is a shape (None for an absent argument) and its layouts, such as
    `"batch, width | batch, steps, width"`.
    """
    seen: dict[str, tuple[str, int]] = {}
    for name, (shape, layouts) in arguments.items():
        if shape is None:
            continue
        options = [layout.split(", ") for layout in layouts.split(" | ")]
        received = f"Received: {name}.shape={tuple(shape)}"
        axes = next((axes for axes in options if len(axes) == len(shape)), None)
        if axes is None:
            expected = " or ".join(f"[{', '.join(axes)}]" for axes in options)
            raise InputError(f"Argument `{name}` must have shape {expected}. {received}")
        for axis, size in zip(axes, shape, strict=True):
            if size is None:
                continue
            other, other_size = seen.setdefault(axis, (name, size))
            if size != other_size:
                raise InputError(
                    f"Argument `{name}` must have shape [{', '.join(axes)}] with "
                    f"{axis}={other_size}, as `{other}` has. {received}"
                )


def shape_of(tensor: Any) -> Shape | None:
    """The static shape of an optional tensor."""
    return None if tensor is None else tuple(tensor.shape)
