"""One step of an NTM's memory, for one example. `NTMCell` gives the equations."""

from typing import NamedTuple

from keras_attnmem.backend.fused import activations, addressing
from keras_attnmem.backend.fused.activations import softmax, softmax_gradient
from keras_attnmem.backend.fused.addressing import Query
from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import ONE, Array, add, take, view, zeros
from keras_attnmem.backend.fused.sizes import Sizes

ACTIVATIONS = {
    **dict.fromkeys(["read_keys", "write_keys", "add"], activations.TANH),
    **dict.fromkeys(["read_strengths", "write_strengths"], activations.SOFTPLUS),
    **dict.fromkeys(["read_gates", "write_gates", "erase"], activations.SIGMOID),
    **dict.fromkeys(["read_powers", "write_powers"], activations.ONEPLUS),
}


class Heads(NamedTuple):
    """What moves the read heads, or the write heads."""

    query: Query
    gates: Array
    shifts: Array
    powers: Array


class Interface(NamedTuple):
    """The interface vector after `ACTIVATIONS`."""

    read: Heads
    write: Heads
    erase: Array
    add: Array


class State(NamedTuple):
    """A step's state, or its gradient. An offset is a weighting minus its start, on slot 0."""

    read_offsets: Array
    write_offsets: Array
    memory: Array


class Starts(NamedTuple):
    """The parts of the cell's `interface_layout`."""

    read_keys: int
    read_strengths: int
    read_gates: int
    read_shifts: int
    read_powers: int
    write_keys: int
    write_strengths: int
    write_gates: int
    write_shifts: int
    write_powers: int
    erase: int
    add: int


@equation
def split_interface(sizes: Sizes, vector: Array) -> Interface:
    """Views of `vector`."""
    at, word = sizes.starts, sizes.word_size
    return Interface(
        _heads(vector, at[0:5], sizes.num_reads, word),
        _heads(vector, at[5:10], sizes.num_writes, word),
        view(vector, at.erase, sizes.num_writes, word),
        view(vector, at.add, sizes.num_writes, word),
    )


@equation
def _heads(vector: Array, starts: tuple[int, ...], heads: int, word: int) -> Heads:
    at_keys, at_strengths, at_gates, at_shifts, at_powers = starts
    keys = view(vector, at_keys, heads, word)
    return Heads(
        Query(keys, view(vector, at_strengths, heads, 1), keys[:0]),
        view(vector, at_gates, heads, 1),
        view(vector, at_shifts, heads, 3),
        view(vector, at_powers, heads, 1),
    )


@equation
def split_state(sizes: Sizes, weightings: Array, matrices: Array) -> State:
    """Views, in the order of the cell's `memory_layout`."""
    read_offsets, end = take(weightings, 0, sizes.num_reads, sizes.memory_size)
    write_offsets, end = take(weightings, end, sizes.num_writes, sizes.memory_size)
    memory, end = take(matrices, 0, sizes.word_size, sizes.memory_size)
    return State(read_offsets, write_offsets, memory)


@equation
def step(sizes: Sizes, interface: Interface, old: State, new: State, reads: Array) -> None:
    """Fills `reads` and the offsets of `new`, which are zero. The two states share their memory,
    which changes in place."""
    _address(new.write_offsets, interface.write, old.memory, old.write_offsets)
    write(sizes, interface, old, new)
    _address(new.read_offsets, interface.read, new.memory, old.read_offsets)
    addressing.read(reads, new.memory, _weights(new.read_offsets))


@equation
def write(sizes: Sizes, interface: Interface, old: State, new: State) -> None:
    """Changes the memory of `new`, given its write offsets."""
    addressing.write(new.memory, _weights(new.write_offsets), interface.erase, interface.add)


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
    """Adds to `d_interface` and to the offsets of `d_old`. The two gradients share their memory,
    which is taken back by a step in place."""
    d_memory, d_read, d_write = d_new.memory, d_new.read_offsets, d_new.write_offsets
    addressing.read_gradient(d_reads, new.memory, _weights(new.read_offsets), d_memory, d_read)
    d_before = _address_gradient(
        d_read, interface.read, new.memory, old.read_offsets, d_interface.read, d_memory
    )
    add(d_old.read_offsets.ravel(), d_before.ravel(), ONE)
    addressing.write_gradient(
        d_memory,
        old.memory,
        _weights(new.write_offsets),
        interface.erase,
        interface.add,
        d_write,
        d_interface.erase,
        d_interface.add,
    )
    d_before = _address_gradient(
        d_write, interface.write, old.memory, old.write_offsets, d_interface.write, d_memory
    )
    add(d_old.write_offsets.ravel(), d_before.ravel(), ONE)


@equation
def _weights(offsets: Array) -> Array:
    weights = offsets.copy()
    for h in range(len(weights)):
        weights[h, 0] += ONE
    return weights


@equation
def _address(new_offsets: Array, heads: Heads, memory: Array, offsets: Array) -> None:
    by_content = addressing.content_weights(memory, heads.query).weights
    gated = addressing.interpolate(by_content, _weights(offsets), heads.gates)
    weights = addressing.sharpen(addressing.shift(gated, softmax(heads.shifts)), heads.powers)
    for h in range(len(weights)):
        add(new_offsets[h], weights[h], ONE)
        new_offsets[h, 0] -= ONE


@equation
def _address_gradient(
    d: Array, heads: Heads, memory: Array, offsets: Array, d_heads: Heads, d_memory: Array
) -> Array:
    """Returns the gradient of `offsets`."""
    found, previous = addressing.content_weights(memory, heads.query), _weights(offsets)
    gated = addressing.interpolate(found.weights, previous, heads.gates)
    shifts, d_shifts = softmax(heads.shifts), zeros(len(d), 3)
    shifted = addressing.shift(gated, shifts)
    sharp = addressing.sharpen(shifted, heads.powers)

    d_shifted = addressing.sharpen_gradient(d, shifted, heads.powers, sharp, d_heads.powers)
    d_gated = addressing.shift_gradient(d_shifted, gated, shifts, d_shifts)
    softmax_gradient(d_shifts, shifts, d_heads.shifts)
    d_by_content, d_previous = addressing.interpolate_gradient(
        d_gated, found.weights, previous, heads.gates, d_heads.gates
    )
    addressing.content_weights_gradient(
        d_by_content, memory, heads.query, found, d_memory, d_heads.query
    )
    return d_previous
