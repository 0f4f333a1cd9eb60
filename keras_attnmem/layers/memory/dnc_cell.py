"""The cell of the differentiable neural computer."""

from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import freeze_parts
from keras_attnmem.layers.memory.base_cell import Layout, MemoryCell, Parts, split_parts
from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor, addressing, allocation, links
from keras_attnmem.ops.addressing import oneplus

MAX_LINKED_MEMORY_SIZE = 4096


class DNCState(NamedTuple):
    """The memory's state. Each part has the batch axis first."""

    reads: Tensor  # r, [heads, word]
    memory: Tensor  # Mᵀ, [word, slots]
    read_weights: Tensor  # wʳ, [heads, slots]
    write_weights: Tensor  # wʷ, [1, slots]
    usage: Tensor  # u, [slots]
    precedence: Tensor = None  # p, [slots]
    links: Tensor = None  # L, [slots, slots]


@register
class DNCCell(MemoryCell):
    """Cell of a differentiable neural computer (DNC), for `keras.layers.RNN`.

    Graves et al. 2016, "Hybrid computing using a neural network with dynamic external memory".
    The controller receives the input and the previous reads, [x; r], and emits the interface
    vector. Then, with the content look-up C(M, k, β) = softmax(β cos(k, M_i)):

        ψ = Π (1 - f wʳ)                      u = (u + wʷ - u∘wʷ)∘ψ
        wʷ = gʷ (gᵃ a(u) + (1 - gᵃ) C(M, kʷ, βʷ))
        M = M∘(1 - wʷ eᵀ) + wʷ vᵀ
        L_ij = (1 - wʷ_i - wʷ_j) L_ij + wʷ_i p_j      p = (1 - Σ wʷ) p + wʷ
        wʳ = π₁ Lᵀwʳ + π₂ C(M, kʳ, βʳ) + π₃ L wʳ      r = Mᵀwʳ        y = W [h; r] + b

    The default options give the paper's model, except for an ε of 1e-6 in the norms. The cell
    computes in float32 under mixed precision, and no weight depends on `memory_size`. The layer
    `DNC` runs it several times faster than `keras.layers.RNN` does.

    An untrained cell already works as a memory: it writes each step to an unused slot, frees
    little, and reads sharply with a key that equals what it writes.

    Besides the weightings and the reads, `trace` returns these, after the axes `[batch, steps]`:
    `usage` `[slots]`, `free_gates` `[heads]`, and the scalars `allocation_gate` and `write_gate`.
    With links it adds `precedence` `[slots]` and `read_modes` `[heads, 3]` (backward, content,
    forward).

    Args:
        units: Size of the output.
        memory_size: Number of memory slots, N. It is at most 4,096, or 65,536 with
            `use_links=False`. Defaults to `32`.
        word_size: Size of a slot, W. Defaults to `16`.
        num_reads: Number of read heads, R. Defaults to `2`.
        controller: `"lstm"`, `"gru"`, `"feedforward"`, or an instance of any Keras RNN cell.
            Defaults to `"lstm"`.
        controller_units: Size of a controller that is given by name. Defaults to `64`.
        use_links: Whether to record the order of writes in temporal links. Without them, reads
            are by content alone and the cost is linear in `memory_size` (Franke et al. 2018).
            Defaults to `True`.
        use_lookup_mask: Whether each content look-up learns which part of a word is its key
            (Csordás & Schmidhuber 2019). Defaults to `False`.
        use_deallocation: Whether freeing a slot also erases its content (Csordás & Schmidhuber
            2019). Defaults to `False`.
        use_link_sharpening: Whether the weightings that follow links are sharpened (Csordás &
            Schmidhuber 2019). It needs `use_links=True`. Defaults to `False`.
        use_layer_norm: Whether to apply layer normalization to the interface vector (Franke et
            al. 2018). Defaults to `False`.
        bypass_dropout: Dropout rate on the direct path from the controller to the output, which
            pushes the model to use its memory (Franke et al. 2018). Defaults to `0.0`.
        **kwargs: Base layer arguments, such as `name` and `dtype`.

    Call arguments:
        inputs: Tensor of shape `[batch, features]`, the input at one time step.
        states: List of tensors of shape `[batch, n]`, one for each entry of `state_size`. The
            initial state is all zeros.
        training: Whether the layer runs in training mode. Defaults to `False`.

    Returns:
        A tuple of the output, of shape `[batch, units]`, and the list of new states.

    Example:

        >>> cell = keras_attnmem.DNCCell(8, memory_size=4, word_size=3, controller_units=6)
        >>> outputs = keras.layers.RNN(cell)(keras.Input((10, 5)))
        >>> tuple(outputs.shape)
        (None, 8)
    """

    state_class = DNCState
    fused_kernel = "dnc"
    initial_biases: ClassVar[dict[str, Any]] = {
        "allocation_gate": 3,
        "write_gate": 2,
        "free_gates": -3,
        "read_strengths": 8,
    }

    def __init__(
        self,
        units: int,
        memory_size: int = 32,
        word_size: int = 16,
        num_reads: int = 2,
        controller: str | keras.Layer = "lstm",
        controller_units: int = 64,
        *,
        use_links: bool = True,
        use_lookup_mask: bool = False,
        use_deallocation: bool = False,
        use_link_sharpening: bool = False,
        use_layer_norm: bool = False,
        bypass_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            units, memory_size, word_size, num_reads, controller, controller_units, **kwargs
        )
        self.use_links = checks.flag("use_links", use_links)
        self.use_lookup_mask = checks.flag("use_lookup_mask", use_lookup_mask)
        self.use_deallocation = checks.flag("use_deallocation", use_deallocation)
        self.use_link_sharpening = checks.flag("use_link_sharpening", use_link_sharpening)
        self.use_layer_norm = checks.flag("use_layer_norm", use_layer_norm)
        self.bypass_dropout = checks.fraction("bypass_dropout", bypass_dropout)
        if use_link_sharpening and not use_links:
            raise checks.refuse("use_link_sharpening", "False when `use_links` is False", True)
        if use_links and memory_size > MAX_LINKED_MEMORY_SIZE:
            expected = f"at most {MAX_LINKED_MEMORY_SIZE:,} unless `use_links` is False"
            raise checks.refuse("memory_size", expected, memory_size)
        if bypass_dropout:
            self.dropout = keras.layers.Dropout(bypass_dropout, dtype=self.dtype)

    def access(self, vector: Tensor, previous: DNCState) -> DNCState:
        """Frees, writes and reads the memory once, in the paper's order.

        Args:
            vector: The controller's interface vector, of shape `[batch, n]`, before activations.
            previous: The memory's state after the previous time step, as a named tuple.

        Returns:
            The memory's new state, whose `reads` has shape `[batch, heads, word]`.
        """
        interface, memory = split_parts(vector, self.interface_layout), previous.memory

        # Free what was read, and allocate the least used slots.
        retained = allocation.retention(ops.sigmoid(interface["free_gates"]), previous.read_weights)
        usage = allocation.update_usage(previous.usage, previous.write_weights[:, 0], retained)
        by_usage = allocation.allocation_weights(usage)

        # Write there, or where the content matches.
        key, strength = interface["write_key"], oneplus(interface["write_strength"])
        mask = _lookup_mask(interface.get("write_mask"))
        by_content = addressing.content_weights(memory, key, strength, mask)[:, 0]
        mixed = addressing.interpolate(
            by_usage, by_content, ops.sigmoid(interface["allocation_gate"])
        )
        written = ops.sigmoid(interface["write_gate"]) * mixed
        if self.use_deallocation:
            memory = memory * retained[:, None]
        erase, write_weights = ops.sigmoid(interface["erase"]), written[:, None]
        memory = addressing.write(memory, write_weights, erase, interface["write_vector"])

        # Read by content, or along the order of the writes.
        keys, strengths = interface["read_keys"], oneplus(interface["read_strengths"])
        masks = _lookup_mask(interface.get("read_masks"))
        read_weights = addressing.content_weights(memory, keys, strengths, masks)
        precedence = link_matrix = None
        if self.use_links:
            link_matrix = links.update_links(previous.links, previous.precedence, written)
            precedence = links.update_precedence(previous.precedence, written)
            backward, forward = links.follow_links(link_matrix, previous.read_weights)
            if self.use_link_sharpening:
                sharpness = oneplus(interface["sharpness"])
                backward = addressing.sharpen(backward, sharpness[..., :1])
                forward = addressing.sharpen(forward, sharpness[..., 1:])
            modes = ops.split(ops.softmax(interface["read_modes"]), 3, axis=-1)
            read_weights = modes[0] * backward + modes[1] * read_weights + modes[2] * forward
        reads = addressing.read(memory, read_weights)
        return DNCState(reads, memory, read_weights, write_weights, usage, precedence, link_matrix)

    @property
    def interface_layout(self) -> Layout:
        heads, word = self.num_reads, self.word_size
        layout: Layout = {
            "read_keys": (heads, word),  # kʳ
            "read_strengths": (heads, 1),  # βʳ
            "write_key": (1, word),  # kʷ
            "write_strength": (1, 1),  # βʷ
            "erase": (1, word),  # e
            "write_vector": (1, word),  # v
            "free_gates": (heads, 1),  # f
            "allocation_gate": (1,),  # gᵃ
            "write_gate": (1,),  # gʷ
        }
        if self.use_links:
            layout["read_modes"] = (heads, 3)  # π
        if self.use_lookup_mask:
            layout |= {"read_masks": (heads, word), "write_mask": (1, word)}  # m
        if self.use_link_sharpening:
            layout["sharpness"] = (heads, 2)  # s, backward and forward
        return layout

    @property
    def memory_layout(self) -> Layout:
        heads, word, slots = self.num_reads, self.word_size, self.memory_size
        layout: Layout = {
            "reads": (heads, word),
            "memory": (word, slots),
            "read_weights": (heads, slots),
            "write_weights": (1, slots),
            "usage": (slots,),
        }
        if self.use_links:
            layout |= {"precedence": (slots,), "links": (slots, slots)}
        return layout

    def build(self, input_shape: checks.Shape) -> None:
        super().build(input_shape)
        if self.use_layer_norm:
            self.norm = keras.layers.LayerNormalization(
                beta_initializer=super()._initial_bias, dtype=self.dtype, name="interface_norm"
            )
            self.norm.build((None, self.to_interface.units))
            freeze_parts(self)

    def _initial_kernel(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        parts = split_parts(super()._initial_kernel(shape, dtype), self.interface_layout)
        # The first head looks for what it would write; the others partly, so that they differ.
        written, others = parts["write_vector"], parts["read_keys"][:, 1:]
        parts["read_keys"] = ops.concatenate([written, (written + others) / 2], axis=1)
        return ops.concatenate([ops.reshape(x, (shape[0], -1)) for x in parts.values()], axis=1)

    def _initial_bias(self, shape: checks.Shape, dtype: str | None = None) -> Tensor:
        # Normalising would undo these biases, so the norm's own bias takes them.
        return (
            ops.zeros(shape, dtype) if self.use_layer_norm else super()._initial_bias(shape, dtype)
        )

    def _interface(self, hidden: Tensor) -> Tensor:
        vector = super()._interface(hidden)
        return self.norm(vector) if self.use_layer_norm else vector

    def _traced(self, interface: Parts, state: DNCState) -> Parts:
        parts = {
            name: getattr(state, name)
            for name in ("read_weights", "write_weights", "reads", "usage")
        }
        for name in ("free_gates", "allocation_gate", "write_gate"):
            parts[name] = ops.sigmoid(interface[name])[..., 0]
        if self.use_links:
            parts |= {
                "precedence": state.precedence,
                "read_modes": ops.softmax(interface["read_modes"]),
            }
        return parts

    def _emit(self, features: Tensor, training: bool) -> Tensor:
        if self.bypass_dropout:
            hidden, reads = ops.split(features, [self._hidden_size], axis=-1)
            features = ops.concatenate([self.dropout(hidden, training=training), reads], axis=-1)
        return super()._emit(features, training)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "use_links": self.use_links,
            "use_lookup_mask": self.use_lookup_mask,
            "use_deallocation": self.use_deallocation,
            "use_link_sharpening": self.use_link_sharpening,
            "use_layer_norm": self.use_layer_norm,
            "bypass_dropout": self.bypass_dropout,
        }


def _lookup_mask(logits: Tensor | None) -> Tensor | None:
    """A mask in [0.1, 1]; without that floor a masked-out part would stop learning."""
    return None if logits is None else 0.1 + 0.9 * ops.sigmoid(logits)
