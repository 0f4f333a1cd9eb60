"""A stack of residual blocks that mix steps by the delta rule, by a sliding window, or by both."""

from typing import Any

import keras
from keras import layers

from keras_attnmem import checks
from keras_attnmem.layers import DeltaNet, SlidingWindowAttention

KINDS = ("delta", "window", "both")


def causal_blocks(
    width: int,
    num_blocks: int = 2,
    kind: str = "delta",
    *,
    window: int = 64,
    num_heads: int | None = None,
    hidden_units: int | None = None,
    dropout: float = 0.0,
    name: str | None = None,
    **delta_net_kwargs: Any,
) -> keras.Model:
    """Builds a stack of pre-norm residual blocks, in which each step sees only those up to it.

        x ← x + mixer(norm(x))        x ← x + linear(SiLU(linear(norm(x))))

    A last norm follows the blocks. The model passes its mask on, and it can stream.

    Args:
        width: Size of the inputs and the outputs.
        num_blocks: Number of blocks. Defaults to `2`.
        kind: The mixer, `"delta"` for `DeltaNet`, `"window"` for `SlidingWindowAttention`, or
            `"both"` for the two in turn, `DeltaNet` first. Defaults to `"delta"`.
        window: Number of steps that a window covers. Defaults to `64`.
        num_heads: Number of heads in each mixer. Defaults to that layer's default.
        hidden_units: Size of the feed-forward layer. Defaults to `2 * width`.
        dropout: Dropout rate on what each layer adds to x. Defaults to `0.0`.
        name: Name of the model.
        **delta_net_kwargs: Further arguments of each `DeltaNet`, such as `key_size`.

    Returns:
        A functional model from `[batch, steps, width]` to the same shape.

    Example:

        >>> blocks = keras_attnmem.models.causal_blocks(32, num_blocks=2, kind="both", window=8)
        >>> blocks.output_shape
        (None, None, 32)
    """
    checks.choice("kind", kind, KINDS)
    checks.fraction("dropout", dropout)
    if kind == "window" and delta_net_kwargs:
        raise checks.refuse("kind", f"'delta' or 'both' with `{min(delta_net_kwargs)}`", kind)
    heads: dict[str, Any] = {} if num_heads is None else {"num_heads": num_heads}
    x = inputs = keras.Input((None, checks.integer("width", width)))
    hidden_units = checks.integer(
        "hidden_units", 2 * width if hidden_units is None else hidden_units
    )
    for index in range(checks.integer("num_blocks", num_blocks)):
        if kind == "delta" or (kind == "both" and index % 2 == 0):
            mixer = DeltaNet(width, **heads, **delta_net_kwargs, return_sequences=True)
        else:
            mixer = SlidingWindowAttention(window, **heads)
        x = layers.Add()([x, layers.Dropout(dropout)(mixer(_norm()(x)))])
        hidden = layers.Dense(hidden_units, "silu")(_norm()(x))
        x = layers.Add()([x, layers.Dropout(dropout)(layers.Dense(width)(hidden))])
    model = keras.Model(inputs, _norm()(x), name=name)
    model.supports_masking = True
    return model


def _norm() -> keras.Layer:
    return layers.LayerNormalization(epsilon=1e-6)
