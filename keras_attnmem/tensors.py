"""The names of tensor types."""

from collections.abc import Callable
from typing import Any

Tensor = Any
"""A tensor of whichever back end Keras runs on."""

Tensors = list[Tensor]

ScanStep = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]
"""`step(state, inputs) -> (state, outputs)`."""
