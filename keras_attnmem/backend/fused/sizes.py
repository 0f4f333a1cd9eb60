"""What the kernel needs to know of a cell."""

from typing import Any, NamedTuple

LSTM, GRU, FEEDFORWARD = range(3)


class Sizes(NamedTuple):
    """The arguments of `DNCCell` or `NTMCell`."""

    starts: Any
    """Where the cell has each part in its interface vector."""
    controller: int
    memory_size: int
    word_size: int
    num_reads: int
    num_writes: int = 1
    use_links: bool = False
    use_lookup_mask: bool = False
    use_deallocation: bool = False
    use_link_sharpening: bool = False
    use_layer_norm: bool = False


class NTMSizes(Sizes):
    """By this type the kernel is compiled for an NTM, and otherwise for a DNC."""
