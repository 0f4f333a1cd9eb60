"""Each algorithmic task's network and training."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A task's defaults."""

    memory_size: int
    word_size: int = 16
    num_reads: int = 1
    controller: str = "lstm"
    controller_units: int = 64
    optimizer: str = "adam"
    learning_rate: float = 0.01
    epochs: int = 40
    dnc: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Changes for the DNC, which otherwise has all its options on."""
    dnc_noise: float = 0.0
    """The standard deviation of noise on the DNC's inputs in training."""
    memory_grows: bool = True
    """Whether a length beyond those trained on is evaluated with more slots."""
    stops_when_clean: bool = True
    """Whether training ends once validation has next to no errors."""
    looks_ahead: bool = False
    """Whether half of the batches are of the lesson or the next two, and the others of any."""
    hinted_share: float = 0.0
    """The share of the epochs that ask for the next edge's label. A look-up needs that a step
    before it is due, and a head that has learned to read it on time seldom moves."""


DNC_OPTIONS = ("use_lookup_mask", "use_deallocation", "use_link_sharpening", "use_layer_norm")
RECIPES = {
    # Long copies need gates that are all but shut or open. Those come with noise and after the
    # last error has gone, and not if sharpening hides a leak or if the DNC has slots to spare.
    "copy": Recipe(
        48,
        epochs=20,
        dnc={"memory_size": 21, "use_link_sharpening": False, "use_deallocation": False},
        dnc_noise=0.15,
        stops_when_clean=False,
    ),
    "repeat-copy": Recipe(16, learning_rate=0.005, epochs=60),
    "recall": Recipe(32, num_reads=2, learning_rate=0.005, dnc=dict.fromkeys(DNC_OPTIONS, False)),
    "priority-sort": Recipe(
        24,
        word_size=24,
        num_reads=2,
        optimizer="muon",
        learning_rate=0.005,
        epochs=60,
        dnc={"use_links": False, "use_link_sharpening": False},
    ),
    "slot-reuse": Recipe(10, memory_grows=False),
    # Without long walks from the start, the controller learns to hold a short query itself.
    "graph": Recipe(
        64,
        word_size=48,
        num_reads=2,
        controller_units=128,
        optimizer="muon",
        learning_rate=0.005,
        epochs=100,
        dnc={"use_link_sharpening": False, "use_deallocation": False},
        memory_grows=False,
        looks_ahead=True,
        hinted_share=0.15,
    ),
}
