"""The cell of the neural Turing machine."""

from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.memory.base_cell import Layout, MemoryCell, Parts, split_parts
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, addressing


class NTMState(NamedTuple):
    """The memory's state. Each part has the batch axis first."""

    reads: Tensor  # r, [heads, word]
    memory: Tensor  # Mᵀ, [word, slots]
    read_offsets: Tensor  # w minus its start, [heads, slots]
    write_offsets: Tensor


@register
class NTMCell(MemoryCell):
    """Cell of a neural Turing machine (NTM), for `keras.layers.RNN`.

    Graves et al. 2014, "Neural Turing Machines". The controller receives the input and the
    previous reads, [x; r], and gives each head a key k, a strength β, a gate g, shift weights s
    for -1, 0 and +1, and a power γ:

        wᶜ = softmax(β cos(k, M_i))        wᵍ = g wᶜ + (1 - g) w
        w = (wᵍ * s)ᵞ / Σ (wᵍ * s)ᵞ        (* is circular convolution)

    The write heads go first, and the read heads then address the updated memory:

        M = M∘Π(1 - w eᵀ) + Σ w aᵀ        r = Mᵀw        y = W [h; r] + b

    The activations and the constant initial memory follow Collier & Beel 2018, "Implementing
    Neural Turing Machines", with two departures: the constant is 0, and each head starts on slot 0
    (the state holds a weighting minus that start). So the initial state is all zeros, and no weight
    depends on `memory_size`. The cell computes in float32 under mixed precision. The layer `NTM`
    runs it several times faster than `keras.layers.RNN` does.

    Untrained heads address mostly by location, and the write heads advance by one slot per step.

    Besides the weightings and the reads, `trace` returns these, after the axes `[batch, steps]`:
    `read_gates` and `write_gates` `[heads]`, which are g, and `read_shifts` and `write_shifts`
    `[heads, 3]`.

    Args:
        units: Size of the output.
        memory_size: Number of memory slots, at most 65,536. Defaults to `128`.
        word_size: Size of a slot. Defaults to `20`.
        num_reads: Number of read heads. Defaults to `1`.
        num_writes: Number of write heads. Defaults to `1`.
        controller: `"lstm"`, `"gru"`, `"feedforward"`, or an instance of any Keras RNN cell.
            Defaults to `"lstm"`.
        controller_units: Size of a controller that is given by name. Defaults to `100`.
        **kwargs: Base layer arguments, such as `name` and `dtype`.

    Call arguments:
        inputs: Tensor of shape `[batch, features]`, the input at one time step.
        states: List of tensors of shape `[batch, n]`, one for each entry of `state_size`. The
            initial state is all zeros.
        training: Whether the layer runs in training mode. Defaults to `False`.

    Returns:
        A tuple of the output, of shape `[batch, units]`, and the list of new states.

    Example:

        >>> cell = keras_attnmem.NTMCell(8, memory_size=4, word_size=3, controller_units=6)
        >>> outputs = keras.layers.RNN(cell)(keras.Input((10, 5)))
        >>> tuple(outputs.shape)
        (None, 8)
    """

    state_class = NTMState
    fused_kernel = "ntm"
    initial_biases: ClassVar[dict[str, Any]] = {
        "write_gates": -3,
        "read_gates": -2,
        "write_shifts": (0, 0, 3),
    }

    def __init__(
        self,
        units: int,
        memory_size: int = 128,
        word_size: int = 20,
        num_reads: int = 1,
        num_writes: int = 1,
        controller: str | keras.Layer = "lstm",
        controller_units: int = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            units, memory_size, word_size, num_reads, controller, controller_units, **kwargs
        )
        self.num_writes = checks.integer("num_writes", num_writes)

    def access(self, vector: Tensor, previous: NTMState) -> NTMState:
        """Writes to the memory and then reads it, in the paper's order.

        Args:
            vector: The controller's interface vector, of shape `[batch, n]`, before activations.
            previous: The memory's state after the previous time step, as a named tuple.

        Returns:
            The memory's new state, whose `reads` has shape `[batch, heads, word]`.
        """
        interface, start = split_parts(vector, self.interface_layout), self._start()

        write_weights = _address(
            "write", interface, previous.memory, start + previous.write_offsets
        )
        erase, add = ops.sigmoid(interface["erase"]), ops.tanh(interface["add"])
        memory = addressing.write(previous.memory, write_weights, erase, add)

        read_weights = _address("read", interface, memory, start + previous.read_offsets)
        reads = addressing.read(memory, read_weights)
        return NTMState(reads, memory, read_weights - start, write_weights - start)

    @property
    def interface_layout(self) -> Layout:
        layout: Layout = {}
        for kind, heads in (("read", self.num_reads), ("write", self.num_writes)):
            layout |= {
                f"{kind}_keys": (heads, self.word_size),  # k
                f"{kind}_strengths": (heads, 1),  # β
                f"{kind}_gates": (heads, 1),  # g
                f"{kind}_shifts": (heads, 3),  # s
                f"{kind}_powers": (heads, 1),  # γ
            }
        per_write = (self.num_writes, self.word_size)
        return layout | {"erase": per_write, "add": per_write}  # e, a

    @property
    def memory_layout(self) -> Layout:
        return {
            "reads": (self.num_reads, self.word_size),
            "memory": (self.word_size, self.memory_size),
            "read_offsets": (self.num_reads, self.memory_size),
            "write_offsets": (self.num_writes, self.memory_size),
        }

    def _start(self) -> Tensor:
        """Every head starts on slot 0."""
        return ops.cast(ops.arange(self.memory_size) == 0, self.dtype)

    def _traced(self, interface: Parts, state: NTMState) -> Parts:
        parts = {"reads": state.reads}
        for kind, offsets in (("read", state.read_offsets), ("write", state.write_offsets)):
            parts[f"{kind}_weights"] = self._start() + offsets
            parts[f"{kind}_gates"] = ops.sigmoid(interface[f"{kind}_gates"])[..., 0]
            parts[f"{kind}_shifts"] = ops.softmax(interface[f"{kind}_shifts"])
        return parts

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_writes": self.num_writes}


def _address(kind: str, interface: Parts, memory: Tensor, previous: Tensor) -> Tensor:
    """The weightings of the "read" or the "write" heads: by content, gated, shifted, sharpened."""
    keys, strengths = ops.tanh(interface[f"{kind}_keys"]), interface[f"{kind}_strengths"]
    by_content = addressing.content_weights(memory, keys, ops.softplus(strengths))
    gated = addressing.interpolate(by_content, previous, ops.sigmoid(interface[f"{kind}_gates"]))
    shifted = addressing.shift(gated, ops.softmax(interface[f"{kind}_shifts"]))
    return addressing.sharpen(shifted, addressing.oneplus(interface[f"{kind}_powers"]))
