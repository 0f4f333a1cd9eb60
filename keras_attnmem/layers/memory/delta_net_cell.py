"""The cell of a gated delta network."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.loop import product, scan
from keras_attnmem.constants import DELTA_EPSILON
from keras_attnmem.layers.memory.flat_cell import FlatCell
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, Tensors, delta_rule, delta_step
from keras_attnmem.ops.attention import drop_masked
from keras_attnmem.ops.windows import pack, take_steps, unpack

RULES = ("gated_delta", "delta", "gated", "linear")
MAX_TRACED_STEPS = 2048
_ARGUMENTS = "units num_heads key_size value_size rule kernel_size use_negative_eigenvalues".split()

Heads = Callable[..., Tensors]
"""`DeltaNetCell.heads`, or the kernel's."""


@register
class DeltaNetCell(FlatCell):
    """Cell of a gated delta network, for `keras.layers.RNN`.

    Yang, Kautz & Hatamizadeh 2025, "Gated Delta Networks". Each head has a matrix S that stores
    values under keys. A linear map of the input x gives z, and after a short causal convolution
    and SiLU it gives the query q, the key k and the value v. With q and k of length 1:

        β = σ(linear(x))        g = −exp(a) softplus(linear(x))
        S ← exp(g) S            S ← S + β k (v − Sᵀk)ᵀ
        y = linear(rms_norm(Sᵀq) ∘ SiLU(z))

    Unlike the paper's, the linear maps have biases, so that an input of zeros can still read, and
    the norm has no scale, since the output layer can learn it. An untrained cell stores each input
    under the input before it, and so recalls what followed an input when it last came.

    To train on whole sequences use `DeltaNet`, which has the same weights and results and is many
    times faster. The state is the previous output, the convolution's last inputs, and S.

    Args:
        units: Size of the output.
        num_heads: Number of memories. Defaults to one for every 32 units, and at least 2.
        key_size: Size of a head's keys, which is about how many values it can keep apart.
            Defaults to `32`.
        value_size: Size of a head's values. Defaults to `32`.
        rule: How a memory is updated, named as in ONNX's `LinearAttention`. `"gated_delta"` is
            the above. `"delta"` never decays, `"gated"` writes β k vᵀ without erasing, and
            `"linear"` does neither. Defaults to `"gated_delta"`.
        kernel_size: Number of steps that the convolution sees, from 2 to 16. Defaults to `4`.
        use_negative_eigenvalues: Whether β goes up to 2, so that a write can flip what is stored
            (Grazzi et al. 2025). Tracking a state, such as parity, needs it. Defaults to `False`.
        **kwargs: Base layer arguments, such as `name` and `dtype`.

    Call arguments:
        inputs: Tensor of shape `[batch, features]`.
        states: List of tensors of shape `[batch, n]`, with the sizes in `state_size`.
        training: Has no effect.

    Returns:
        A tuple of the output, of shape `[batch, units]`, and the list of new states.

    Example:

        >>> cell = keras_attnmem.DeltaNetCell(8, num_heads=2, key_size=4, value_size=3)
        >>> tuple(keras.layers.RNN(cell)(np.ones((2, 10, 5))).shape)
        (2, 8)
    """

    fused_kernel = "delta"

    def __init__(
        self,
        units: int,
        num_heads: int | None = None,
        key_size: int = 32,
        value_size: int = 32,
        rule: str = "gated_delta",
        *,
        kernel_size: int = 4,
        use_negative_eigenvalues: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, **kwargs)
        num_heads = max(units // 32, 2) if num_heads is None else num_heads
        self.num_heads = checks.integer("num_heads", num_heads)
        self.key_size = checks.integer("key_size", key_size)
        self.value_size = checks.integer("value_size", value_size)
        self.rule = checks.choice("rule", rule, RULES)
        self.kernel_size = checks.integer("kernel_size", kernel_size, low=2, high=16)
        flag = checks.flag("use_negative_eigenvalues", use_negative_eigenvalues)
        self.use_negative_eigenvalues = flag
        self.erases, self._decays = "delta" in rule, "gated" in rule
        self._channels = 2 * key_size + value_size  # A head's q, k and v.

    @property
    def state_size(self) -> list[int]:
        """The size n of each state tensor, whose shape is `[batch, n]`."""
        recent = (self.kernel_size - 1) * self.num_heads * self._channels
        return [self.units, recent, self.num_heads * self.key_size * self.value_size]

    def build(self, input_shape: checks.Shape) -> None:
        super().build(input_shape)
        features, heads = input_shape[-1], self.num_heads
        # For each head in turn, the columns are q, k, v and z.
        width = heads * (self._channels + self.value_size)
        self.kernel = self.add_weight((features, width), self._initial_kernel, name="kernel")
        self.bias = self.add_weight((width,), self._initial_bias, name="bias")
        shape = (self.kernel_size, heads, self._channels)
        self.conv_kernel = self.add_weight(shape, self._initial_convolution, name="conv_kernel")
        self.strength_kernel = self.add_weight((features, heads), name="strength_kernel")
        self.strength_bias = self.add_weight((heads,), "zeros", name="strength_bias")
        if self._decays:
            self.decay_kernel = self.add_weight((features, heads), name="decay_kernel")
            self.decay_bias = self.add_weight((heads,), _initial_decay, name="decay_bias")
            self.decay_rate = self.add_weight((heads,), "zeros", name="decay_rate")  # a
        reads = heads * self.value_size
        self.output_kernel = self.add_weight((reads, self.units), name="output_kernel")
        self.output_bias = self.add_weight((self.units,), "zeros", name="output_bias")

    def _initial_kernel(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        """Queries and keys start alike."""
        sizes = (shape[0], self.num_heads, self.key_size + 2 * self.value_size)
        drawn = keras.random.normal(sizes, stddev=shape[0] ** -0.5, dtype=dtype)
        return ops.reshape(ops.concatenate([drawn[..., : self.key_size], drawn], axis=-1), shape)

    def _initial_bias(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        """The output gates start open."""
        of_head = np.repeat([0, 1], [self._channels, self.value_size])
        return ops.convert_to_tensor(np.tile(of_head, self.num_heads), dtype)

    def _initial_convolution(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        """A key starts as the step before, and a query and a value as the present one."""
        is_key = np.repeat([0, 1, 0], [self.key_size, self.key_size, self.value_size])
        taps = np.zeros(shape)
        taps[-2], taps[-1] = is_key, 1 - is_key
        return ops.convert_to_tensor(taps, dtype)

    def call(
        self, inputs: Tensor, states: Tensors, training: bool = False
    ) -> tuple[Tensor, Tensors]:
        self._check_call(inputs.shape, "batch, features", states)
        x, (recent, memory) = ops.cast(inputs, self.dtype), self._unflatten(states[1:])
        projected, z = ops.split(self._project(x), [self._channels], axis=-1)
        recent = ops.concatenate([recent, projected[:, None]], axis=1)
        query, key, value = self._activate(ops.sum(recent * self.conv_kernel, axis=1))
        read, memory = delta_step(memory, query, key, value, *self._gates(x), self.erases)
        output = self._emit(self._join(_gated(read, z)), training)
        new = [output, *self._flatten([recent[:, 1:], memory])]
        # A stack of cells under mixed precision carries state in half precision.
        return output, [ops.cast(x, ops.dtype(old)) for x, old in zip(new, states, strict=True)]

    def _project(self, x: Tensor) -> Tensor:
        """`[..., heads, n]`: z, after what the convolution makes q, k and v of."""
        projected = ops.add(product(x, self.kernel), self.bias)
        sizes = self.num_heads, self._channels + self.value_size
        return ops.reshape(projected, (*ops.shape(x)[:-1], *sizes))

    def _activate(self, convolved: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """q, k and v."""
        query, key, value = ops.split(ops.silu(convolved), [self.key_size, 2 * self.key_size], -1)
        return _unit(query), _unit(key), value

    def _gates(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """g and β, each `[..., heads]`."""
        strength = ops.sigmoid(ops.add(product(x, self.strength_kernel), self.strength_bias))
        strength = 2 * strength if self.use_negative_eigenvalues else strength
        if not self._decays:
            return ops.zeros_like(strength), strength
        rate = ops.softplus(ops.add(product(x, self.decay_kernel), self.decay_bias))
        return -ops.exp(self.decay_rate) * rate, strength

    def _join(self, reads: Tensor) -> Tensor:
        """The heads side by side."""
        return ops.reshape(reads, (*ops.shape(reads)[:-2], self.num_heads * self.value_size))

    def _emit(self, features: Tensor, training: bool) -> Tensor:
        return ops.add(product(features, self.output_kernel), self.output_bias)

    def over_sequence(
        self, heads: Heads, sequences: Tensor, states: Tensors, mask: Tensor | None
    ) -> tuple[Tensor, Tensors]:
        """Every step's gated reads, and the last state. Neither state has the last output."""
        recent, memory = self._unflatten(states)
        x, counts = pack(ops.cast(sequences, self.dtype), mask)
        projected, conv_kernel = self._project(x), ops.convert_to_tensor(self.conv_kernel)
        gates = self._gates(x) if mask is None else self._masked_gates(x, counts)
        reads, memory = heads(projected, recent, conv_kernel, *gates, memory)
        # The convolution's next inputs are those of the last real steps.
        seen = self._seen(recent, projected)
        seen = ops.reshape(seen, (*ops.shape(seen)[:2], self.num_heads * self._channels))
        recent = take_steps(seen, counts[:, None] + ops.arange(self.kernel_size - 1, dtype="int32"))
        return unpack(self._join(reads), mask), self._flatten([recent, memory])

    def heads(
        self,
        projected: Tensor,
        recent: Tensor,
        conv_kernel: Tensor,
        log_decay: Tensor,
        strength: Tensor,
        memory: Tensor,
    ) -> Tensors:
        """All between the input and the output layer, for a whole sequence: the gated reads
        `[batch, steps, heads, value_size]`, and the last memory."""
        query, key, value = self._activate(_convolve(self._seen(recent, projected), conv_kernel))
        reads, memory = delta_rule(
            memory, query, key, value, log_decay, strength, self.erases, scan
        )
        return [_gated(reads, projected[..., self._channels :]), memory]

    def _seen(self, recent: Tensor, projected: Tensor) -> Tensor:
        """The convolution's inputs."""
        return ops.concatenate([recent, projected[..., : self._channels]], axis=1)

    def _masked_gates(self, x: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """After a row's first `counts` steps, they neither decay nor write."""
        is_real = ops.arange(ops.shape(x)[1], dtype="int32") < counts[:, None]
        log_decay, strength = self._gates(x)
        return drop_masked(log_decay, is_real), drop_masked(strength, is_real)

    def trace(
        self, sequences: Tensor, initial_state: Tensors | None = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Runs the cell over a batch of sequences, and records what it writes and reads.

        Args:
            sequences: Tensor of shape `[batch, steps, features]`, with at most 2,048 steps.
            initial_state: Optional list of tensors of shape `[batch, n]`. Defaults to all zeros.
            mask: Optional boolean tensor of shape `[batch, steps]`. Defaults to the Keras mask of
                `sequences`.

        Returns:
            A dictionary of tensors of shape `[batch, steps, heads, ...]`, which are zero at masked
                steps. `keys` and `values` are what is written, with the factor `write_strength`,
                after the memory was multiplied by `decay`. `queries` give `reads`.
                `read_weights[b, t, h, s]` is the factor of step s's value in step t's read, apart
                from what `initial_state` held. It may be negative.
        """
        sequences, states, mask = self._before_trace(sequences, initial_state, mask)
        batch, steps, _ = ops.shape(sequences)
        if isinstance(steps, int) and steps > MAX_TRACED_STEPS:
            expected = f"of at most {MAX_TRACED_STEPS:,} steps to be traced"
            raise checks.refuse("sequences", expected, tuple(sequences.shape))
        (recent, memory), (x, counts) = self._unflatten(states[1:]), pack(sequences, mask)
        seen, gates = self._seen(recent, self._project(x)), self._masked_gates(x, counts)
        query, key, value = self._activate(_convolve(seen, self.conv_kernel))
        reads, _ = delta_rule(memory, query, key, value, *gates, self.erases, scan)
        # A read is linear in the values, so one-hot values give their factors.
        one_hot, _ = pack(ops.tile(ops.eye(steps, dtype=self.dtype)[None], (batch, 1, 1)), mask)
        one_hot = ops.repeat(one_hot[:, :, None], self.num_heads, axis=2)
        empty = ops.zeros((batch, self.num_heads, self.key_size, steps), self.dtype)
        weights, _ = delta_rule(empty, query, key, one_hot, *gates, self.erases, scan)
        found = {"queries": query, "keys": key, "values": value, "reads": reads}
        found |= {"decay": ops.exp(gates[0]), "write_strength": gates[1], "read_weights": weights}

        def in_place(part: Tensor) -> Tensor:
            rows = unpack(ops.reshape(part, (batch, steps, -1)), mask)
            return ops.reshape(drop_masked(rows, mask), ops.shape(part))

        return {name: in_place(part) for name, part in found.items()}

    def _unflatten(self, states: Tensors) -> Tensors:
        recent, memory = (ops.cast(state, self.dtype) for state in states)
        return [
            ops.reshape(recent, (-1, self.kernel_size - 1, self.num_heads, self._channels)),
            ops.reshape(memory, (-1, self.num_heads, self.key_size, self.value_size)),
        ]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in _ARGUMENTS}}


def _initial_decay(shape: checks.Shape, dtype: str | None = None) -> Tensor:
    """The heads start by remembering for 1,000 steps down to 100."""
    return ops.convert_to_tensor(np.log(np.geomspace(0.001, 0.01, shape[0])), dtype)


def _convolve(seen: Tensor, kernel: Tensor) -> Tensor:
    """A depthwise convolution over axis 1, with no padding."""
    (batch, steps), (size, heads, channels) = ops.shape(seen)[:2], kernel.shape
    seen = ops.reshape(seen, (batch, steps, heads * channels))
    kernel = ops.reshape(kernel, (size, heads * channels, 1))
    # It is padded and then cut, since oneDNN refuses a "valid" result of no steps.
    padded = ops.depthwise_conv(seen, kernel, padding="same", data_format="channels_last")
    convolved = padded[:, (size - 1) // 2 : -(size // 2)]
    return ops.reshape(convolved, (batch, steps - size + 1, heads, channels))


def _unit(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.sum(x * x, axis=-1, keepdims=True) + DELTA_EPSILON)


def _gated(reads: Tensor, z: Tensor) -> Tensor:
    """rms_norm(reads) ∘ SiLU(z)."""
    scale = ops.rsqrt(ops.mean(reads * reads, axis=-1, keepdims=True) + DELTA_EPSILON)
    return reads * scale * ops.silu(z)
