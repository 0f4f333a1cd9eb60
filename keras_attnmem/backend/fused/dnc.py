"""One step of a DNC's memory, for one example. `DNCCell` gives the equations."""

from typing import NamedTuple

from keras_attnmem.backend.fused import activations, addressing, allocation, links
from keras_attnmem.backend.fused.activations import softmax, softmax_gradient
from keras_attnmem.backend.fused.addressing import Lookup, Query
from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import ONE, Array, add, dot, take, view, zeros
from keras_attnmem.backend.fused.sizes import Sizes

ACTIVATIONS = {
    **dict.fromkeys(["read_strengths", "write_strength", "sharpness"], activations.ONEPLUS),
    **dict.fromkeys(["erase", "free_gates", "allocation_gate", "write_gate"], activations.SIGMOID),
    **dict.fromkeys(["read_masks", "write_mask"], activations.LOOKUP_MASK),
}


class Interface(NamedTuple):
    """The interface vector after `ACTIVATIONS`. A part that is switched off has no rows."""

    read: Query
    write: Query
    erase: Array
    write_vector: Array
    free_gates: Array
    allocation_gate: Array
    write_gate: Array
    read_modes: Array
    sharpness: Array


class State(NamedTuple):
    """A step's state, or its gradient."""

    read_weights: Array
    write_weights: Array
    usage: Array
    precedence: Array
    memory: Array
    links: Array


class Starts(NamedTuple):
    """The parts of the cell's `interface_layout`."""

    read_keys: int
    read_strengths: int
    write_key: int
    write_strength: int
    erase: int
    write_vector: int
    free_gates: int
    allocation_gate: int
    write_gate: int
    read_modes: int
    read_masks: int
    write_mask: int
    sharpness: int


@equation
def split_interface(sizes: Sizes, vector: Array) -> Interface:
    """Views of `vector`."""
    at, heads, word = sizes.starts, sizes.num_reads, sizes.word_size
    masks = int(sizes.use_lookup_mask)
    return Interface(
        Query(
            view(vector, at.read_keys, heads, word),
            view(vector, at.read_strengths, heads, 1),
            view(vector, at.read_masks, heads * masks, word),
        ),
        Query(
            view(vector, at.write_key, 1, word),
            view(vector, at.write_strength, 1, 1),
            view(vector, at.write_mask, masks, word),
        ),
        view(vector, at.erase, 1, word),
        view(vector, at.write_vector, 1, word),
        view(vector, at.free_gates, heads, 1),
        view(vector, at.allocation_gate, 1, 1),
        view(vector, at.write_gate, 1, 1),
        view(vector, at.read_modes, heads * sizes.use_links, 3),
        view(vector, at.sharpness, heads * sizes.use_link_sharpening, 2),
    )


@equation
def split_state(sizes: Sizes, weightings: Array, matrices: Array) -> State:
    """Views, in the order of the cell's `memory_layout`."""
    slots = sizes.memory_size
    read_weights, end = take(weightings, 0, sizes.num_reads, slots)
    write_weights, end = take(weightings, end, 1, slots)
    usage, end = take(weightings, end, 1, slots)
    precedence, end = take(weightings, end, int(sizes.use_links), slots)
    memory, end = take(matrices, 0, sizes.word_size, slots)
    link_matrix, end = take(matrices, end, slots * sizes.use_links, slots)
    return State(read_weights, write_weights, usage, precedence, memory, link_matrix)


@equation
def step(sizes: Sizes, interface: Interface, old: State, new: State, reads: Array) -> None:
    """Fills `reads` and the weightings of `new`, which are zero. The two states share their
    matrices, which change in place."""
    retained = allocation.retention(interface.free_gates, old.read_weights)
    allocation.update_usage(new.usage, old.usage, old.write_weights, retained)
    by_usage = allocation.allocation_weights(new.usage, allocation.free_list(new.usage))
    by_content = addressing.content_weights(old.memory, interface.write).weights
    mixed = addressing.interpolate(by_usage, by_content, interface.allocation_gate)
    add(new.write_weights[0], mixed[0], interface.write_gate[0, 0])
    write(sizes, interface, old, new)

    by_content = addressing.content_weights(new.memory, interface.read).weights
    if sizes.use_links:
        links.update_precedence(new.precedence, old.precedence, new.write_weights)
        backward, forward = links.follow_links(new.links, old.read_weights)
        backward, forward = _sharpen(interface, backward, 0), _sharpen(interface, forward, 1)
        _mix_modes(new.read_weights, (backward, by_content, forward), interface.read_modes)
    else:
        add(new.read_weights.ravel(), by_content.ravel(), ONE)
    addressing.read(reads, new.memory, new.read_weights)


@equation
def write(sizes: Sizes, interface: Interface, old: State, new: State) -> None:
    """Changes the matrices of `new`, given its write weights."""
    if sizes.use_deallocation:
        retained = allocation.retention(interface.free_gates, old.read_weights)
        allocation.deallocate(new.memory, retained)
    addressing.write(new.memory, new.write_weights, interface.erase, interface.write_vector)
    links.update_links(new.links, old.precedence, new.write_weights)


@equation
def step_gradient(
    sizes: Sizes,
    interface: Interface,
    old: State,
    new: State,
    d_reads: Array,
    d_interface: Interface,
    d_old: State,
    d_new: State,
) -> None:
    """Adds to `d_interface` and to the weightings of `d_old`. The two gradients share their
    matrices, which are taken back by a step in place."""
    addressing.read_gradient(
        d_reads, new.memory, new.read_weights, d_new.memory, d_new.read_weights
    )
    found = addressing.content_weights(new.memory, interface.read)
    d_by_content = d_new.read_weights
    if sizes.use_links:
        d_by_content = _links_gradient(interface, old, new, found, d_interface, d_old, d_new)
    addressing.content_weights_gradient(
        d_by_content, new.memory, interface.read, found, d_new.memory, d_interface.read
    )

    retained = allocation.retention(interface.free_gates, old.read_weights)
    d_retained, kept = zeros(1, sizes.memory_size), old.memory
    if sizes.use_deallocation:
        kept = old.memory.copy()
        allocation.deallocate(kept, retained)
    addressing.write_gradient(
        d_new.memory,
        kept,
        new.write_weights,
        interface.erase,
        interface.write_vector,
        d_new.write_weights,
        d_interface.erase,
        d_interface.write_vector,
    )
    if sizes.use_deallocation:
        allocation.deallocate_gradient(d_new.memory, old.memory, retained, d_retained)

    _write_weights_gradient(interface, old, new, d_interface, d_new)
    allocation.update_usage_gradient(
        d_new.usage,
        old.usage,
        old.write_weights,
        retained,
        d_old.usage,
        d_old.write_weights,
        d_retained,
    )
    allocation.retention_gradient(
        d_retained,
        interface.free_gates,
        old.read_weights,
        d_interface.free_gates,
        d_old.read_weights,
    )


@equation
def _write_weights_gradient(
    interface: Interface, old: State, new: State, d_interface: Interface, d_new: State
) -> None:
    """Of wʷ = gʷ (gᵃ a(u) + (1 - gᵃ) C(M, kʷ, βʷ))."""
    order, gate = allocation.free_list(new.usage), interface.allocation_gate
    by_usage = allocation.allocation_weights(new.usage, order)
    found = addressing.content_weights(old.memory, interface.write)
    mixed = addressing.interpolate(by_usage, found.weights, gate)
    d_mixed = zeros(1, new.usage.shape[1])
    d_interface.write_gate[0, 0] += dot(d_new.write_weights[0], mixed[0])
    add(d_mixed[0], d_new.write_weights[0], interface.write_gate[0, 0])
    d_by_usage, d_by_content = addressing.interpolate_gradient(
        d_mixed, by_usage, found.weights, gate, d_interface.allocation_gate
    )
    allocation.allocation_weights_gradient(d_by_usage, new.usage, order, d_new.usage)
    addressing.content_weights_gradient(
        d_by_content, old.memory, interface.write, found, d_new.memory, d_interface.write
    )


@equation
def _links_gradient(
    interface: Interface,
    old: State,
    new: State,
    found: Lookup,
    d_interface: Interface,
    d_old: State,
    d_new: State,
) -> Array:
    """From the read weights back through the links. Returns the gradient of `found.weights`."""
    backward, forward = links.follow_links(new.links, old.read_weights)
    modes = _sharpen(interface, backward, 0), found.weights, _sharpen(interface, forward, 1)
    d_modes = _mix_modes_gradient(
        d_new.read_weights, modes, interface.read_modes, d_interface.read_modes
    )
    d_backward = _sharpen_gradient(d_modes[0], interface, backward, modes[0], 0, d_interface)
    d_forward = _sharpen_gradient(d_modes[2], interface, forward, modes[2], 1, d_interface)
    links.follow_links_gradient(
        d_backward, d_forward, new.links, old.read_weights, d_new.links, d_old.read_weights
    )
    before, d_before = old.precedence, d_old.precedence
    weights, d_weights = new.write_weights, d_new.write_weights
    links.update_precedence_gradient(d_new.precedence, before, weights, d_before, d_weights)
    links.update_links_gradient(d_new.links, old.links, before, weights, d_before, d_weights)
    return d_modes[1]


@equation
def _sharpen(interface: Interface, weights: Array, direction: int) -> Array:
    if not len(interface.sharpness):
        return weights
    return addressing.sharpen(weights, interface.sharpness[:, direction:])


@equation
def _sharpen_gradient(
    d: Array,
    interface: Interface,
    weights: Array,
    sharp: Array,
    direction: int,
    d_interface: Interface,
) -> Array:
    if not len(interface.sharpness):
        return d
    powers, d_powers = interface.sharpness[:, direction:], d_interface.sharpness[:, direction:]
    return addressing.sharpen_gradient(d, weights, powers, sharp, d_powers)


@equation
def _mix_modes(out: Array, modes: tuple[Array, Array, Array], logits: Array) -> None:
    """Adds π₁ backward + π₂ content + π₃ forward."""
    shares = softmax(logits)
    for h in range(len(out)):
        for mode in range(3):
            add(out[h], modes[mode][h], shares[h, mode])


@equation
def _mix_modes_gradient(
    d: Array, modes: tuple[Array, Array, Array], logits: Array, d_logits: Array
) -> Array:
    """Returns the gradients of the three `modes`."""
    (heads, slots), shares = d.shape, softmax(logits)
    d_modes, d_shares = zeros(3 * heads, slots).reshape(3, heads, slots), zeros(heads, 3)
    for h in range(heads):
        for mode in range(3):
            add(d_modes[mode, h], d[h], shares[h, mode])
            d_shares[h, mode] = dot(d[h], modes[mode][h])
    softmax_gradient(d_shares, shares, d_logits)
    return d_modes
