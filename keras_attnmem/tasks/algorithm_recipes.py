"""The settings of the algorithmic tasks, and each task's defaults."""

import dataclasses
from typing import Any

from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.data.algorithms import MAX_LENGTH
from keras_attnmem.errors import InputError
from keras_attnmem.layers.memory_cell import CONTROLLERS
from keras_attnmem.models.sequence_models import CELLS
from keras_attnmem.tasks.options import Options, option

_SIZES = ("memory_size", "word_size", "num_reads", "controller_units")
_DEFAULTS = {  # Those sizes, and the learning rate.
    "copy": (48, 16, 1, 64, 0.01),
    "repeat-copy": (24, 16, 1, 64, 0.01),
    "recall": (32, 32, 1, 64, 0.005),
    "slot-reuse": (10, 16, 1, 64, 0.01),
    "graph": (44, 64, 1, 128, 0.005),
}
_MEMORY_DOES_NOT_GROW = ("slot-reuse", "graph")
_LSTM_LEARNING_RATE = 0.002
_DNC = dict.fromkeys(
    ["use_links", "use_lookup_mask", "use_deallocation", "use_link_sharpening", "use_layer_norm"],
    True,
)
_DNC_CHANGES: dict[str, dict[str, Any]] = {
    # With slots to spare, a DNC may keep writing while it answers, and fail on longer copies.
    "copy": {"memory_size": 24},
    "graph": {"use_links": False, "use_link_sharpening": False, "use_deallocation": False},
}
_MEMORY_OPTIONS = ("memory_size", "word_size", "num_reads", "controller")


@dataclasses.dataclass(frozen=True)
class AlgorithmSettings(Options):
    """The keyword arguments of `AlgorithmLearner`."""

    task: str = option(str, "what to learn", "copy", ALGORITHMS)
    cell: str = option(str, "the network; lstm is the baseline without memory", "dnc", CELLS)
    memory_size: int | None = option(int, "slots in the memory")
    word_size: int | None = option(int, "width of a slot", high=1024)
    num_reads: int | None = option(int, "read heads", high=64)
    controller: str | None = option(str, "the controller", None, CONTROLLERS)
    controller_units: int | None = option(int, "width of the controller or the LSTM", high=4096)
    learning_rate: float | None = option(float, "Adam's learning rate")
    batch_size: int = option(int, "sequences in a batch", 16, high=4096)
    steps_per_epoch: int = option(int, "batches between validations", 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cell == "lstm" and (given := [n for n in _MEMORY_OPTIONS if getattr(self, n)]):
            raise InputError(f"The cell 'lstm' has no memory, and so no `{given[0]}`. Omit it.")

    def network(self) -> dict[str, Any]:
        """The arguments of `sequence_model`. They are saved with the task."""
        algorithm = ALGORITHMS[self.task]
        sizes = {"input_size": algorithm.input_size, "output_size": algorithm.output_size}
        if self.cell == "lstm":
            return {"cell": self.cell, **sizes, "units": self.controller_units or 256}
        given = {
            k: v for k, v in self.given().items() if k in (*_MEMORY_OPTIONS, "controller_units")
        }
        defaults: dict[str, Any] = dict(
            zip(_SIZES, _DEFAULTS[self.task], strict=False), controller="lstm"
        )
        if self.cell == "dnc":
            defaults |= _DNC | _DNC_CHANGES.get(self.task, {})
        return {"cell": self.cell, **sizes, **defaults, **given}

    def slots_for(self, length: int, trained: int) -> int:
        """The memory to evaluate `length` with, for a network that `trained` with so many slots."""
        longest = ALGORITHMS[self.task].lengths[-1]
        if self.task in _MEMORY_DOES_NOT_GROW or length <= longest:
            return trained
        return max(-(-trained * length // longest), 128)

    def rate(self) -> float:
        """The learning rate that was given, or the task's."""
        default = _LSTM_LEARNING_RATE if self.cell == "lstm" else _DEFAULTS[self.task][-1]
        return self.learning_rate or default


@dataclasses.dataclass(frozen=True)
class AlgorithmEvaluation(Options):
    """The keyword arguments of `AlgorithmLearner.evaluate`."""

    length: int | None = option(
        int, "vectors, items, copies or path steps (default: those trained on)", high=MAX_LENGTH
    )
    memory_size: int | None = option(int, "slots to run with (default: enough for the length)")
