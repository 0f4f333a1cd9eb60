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
    """One step of a neural Turing machine, for `keras.layers.RNN`.

    Graves et al. 2014, "Neural Turing Machines". The controller sees [x; r] and gives each head
    a key k, a strength β, a gate g, shifts s over -1, 0 and +1, and a power γ:

        wᶜ = softmax(β cos(k, M_i))        wᵍ = g wᶜ + (1 - g) w
        w = (wᵍ * s)ᵞ / Σ (wᵍ * s)ᵞ        (* is circular convolution)

    The write heads go first, M = M∘Π(1 - w eᵀ) + Σ w aᵀ, and the read heads then address the new
    memory: r = Mᵀw, y = W [h; r] + b.

    Activations and the constant initial memory follow Collier & Beel 2018, "Implementing Neural
    Turing Machines", with two departures that make all zeros the start and keep every weight
    independent of `memory_size`: the constant is 0, and each head starts on slot 0 (the state
    holds a weighting minus that start). It computes in float32 under mixed precision. `NTM`
    runs this cell several times faster than `RNN` does.

    Untrained heads go mostly by location, and the write heads move on one slot at each step.

    `trace` adds `read_gates` and `write_gates` `[heads]`, which are g, and `read_shifts` and
    `write_shifts` `[heads, 3]`.

    Args:
        units: width of the output.
        memory_size: the number of slots.
        word_size: the width of a slot.
        num_reads: the number of read heads.
        num_writes: the number of write heads.
        controller: `"lstm"`, `"gru"`, `"feedforward"`, or any Keras cell.
        controller_units: width of a named controller.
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
        """One step of the memory, in the paper's order, for the controller's interface vector."""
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
