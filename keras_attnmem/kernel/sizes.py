"""What the kernel needs to know of a cell."""

from typing import NamedTuple

LSTM, GRU, FEEDFORWARD = range(3)


class Sizes(NamedTuple):
    """The arguments of `DNCCell` or `NTMCell`."""

    is_ntm: bool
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
