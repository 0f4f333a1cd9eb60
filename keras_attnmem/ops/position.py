"""The position encodings of end-to-end memory networks.

Each is linear in the dimension k: l_kj = base_j + slope_j ramp_k. A sentence is therefore two
weighted sums of its words, and the words × width matrix l is never formed.
"""

from keras import ops

from keras_attnmem.tensors import Tensor

ENCODINGS = ("position", "centered", "bag")


def word_terms(mask: Tensor, encoding: str, num_positions: int | None) -> Tensor:
    """Base and slope `[..., 2, words]` for a `mask` `[..., words]`; both are 0 for padding."""
    present = ops.cast(mask, "float32")
    length = num_positions or ops.maximum(ops.sum(present, axis=-1, keepdims=True), 1.0)
    j = ops.minimum(ops.cumsum(present, axis=-1), length)
    base, slope = {
        "position": (1 - j / length, 2 * j / length - 1),
        "centered": (1.0, 4 * (j - (length + 1) / 2) / length),
        "bag": (1.0, 0.0),
    }[encoding]
    return ops.stack([base * present, slope * present], axis=-2)


def ramp(width: int, encoding: str, dtype: str) -> Tensor:
    """The factor of the slope in each dimension, `[width]`."""
    centre = (width + 1) / 2 if encoding == "centered" else 0
    return ops.cast((ops.arange(1, width + 1, dtype="float32") - centre) / width, dtype)
