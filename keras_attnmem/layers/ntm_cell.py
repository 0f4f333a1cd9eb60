"""The cell of the neural Turing machine."""

from typing import Any, ClassVar

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.layers.memory_cell import Layout, MemoryCell, Parts
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, addressing
from keras_attnmem.ops.backend import small_ops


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

    @property
    def _interface_layout(self) -> Layout:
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
    def _memory_layout(self) -> Layout:
        return {
            "reads": (self.num_reads, self.word_size),  # r
            "memory": (self.word_size, self.memory_size),  # Mᵀ
            "read_offsets": (self.num_reads, self.memory_size),  # w minus its start
            "write_offsets": (self.num_writes, self.memory_size),
        }

    def _access(self, interface: Parts, state: Parts) -> Parts:
        parts = self._address("write", interface, state["memory"], state["write_offsets"])
        erase, add = ops.sigmoid(interface["erase"]), ops.tanh(interface["add"])
        memory = addressing.write(state["memory"], parts["write_weights"], erase, add)
        parts |= self._address("read", interface, memory, state["read_offsets"])
        return parts | {"memory": memory, "reads": addressing.read(memory, parts["read_weights"])}

    def _address(self, kind: str, interface: Parts, memory: Tensor, offsets: Tensor) -> Parts:
        start = ops.cast(ops.arange(self.memory_size) == 0, self.dtype)
        gates = ops.sigmoid(interface[f"{kind}_gates"])
        shifts = small_ops.softmax(interface[f"{kind}_shifts"])
        by_content = addressing.content_weights(
            memory,
            ops.tanh(interface[f"{kind}_keys"]),
            ops.softplus(interface[f"{kind}_strengths"]),
        )
        gated = addressing.interpolate(by_content, start + offsets, gates)
        powers = addressing.oneplus(interface[f"{kind}_powers"])
        weights = addressing.sharpen(addressing.shift(gated, shifts), powers)
        return {
            f"{kind}_weights": weights,
            f"{kind}_offsets": weights - start,
            f"{kind}_gates": gates[..., 0],
            f"{kind}_shifts": shifts,
        }

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_writes": self.num_writes}
