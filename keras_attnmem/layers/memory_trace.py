"""Recording what the heads of a memory cell do."""

from contextvars import ContextVar

import keras
from keras import ops

from keras_attnmem.errors import InputError
from keras_attnmem.layers.cells import step_cell, where_rows
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.backend.loop import Loop

UNTRACED = ("memory", "links", "read_offsets", "write_offsets")
_TRACED: ContextVar[dict[str, Tensor] | None] = ContextVar("traced", default=None)
"""While `trace_steps` runs a step, where `record` leaves what the heads did."""


def record(parts: dict[str, Tensor]) -> None:
    """Notes the results of a step, if it is being traced."""
    traced = _TRACED.get()
    if traced is not None:
        traced |= {name: part for name, part in parts.items() if name not in UNTRACED}


def trace_steps(
    cell: keras.Layer, sequences: Tensor, states: Tensors, mask: Tensor
) -> dict[str, Tensor]:
    """What `cell` records at each step, as `[batch, steps, ...]` tensors."""
    names: list[str] = []

    def step(states: Tensors, inputs: Tensors, training: bool) -> tuple[Tensors, Tensors]:
        parts: dict[str, Tensor] = {}
        token = _TRACED.set(parts)
        try:
            _, new = step_cell(cell, inputs[0], states, training)
        finally:
            _TRACED.reset(token)
        if not parts:
            raise InputError(f"{type(cell).__name__}.call must use `super().call` to be traced.")
        names[:] = parts
        shown = [where_rows(inputs[1], parts[n], ops.zeros_like(parts[n])) for n in names]
        return [where_rows(inputs[1], *pair) for pair in zip(new, states, strict=True)], shown

    _, traces = Loop(step, cell)(states, [sequences, ops.cast(mask, "bool")])
    return dict(zip(names, traces, strict=True))
