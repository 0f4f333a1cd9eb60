"""The settings of the algorithmic tasks, and each task's defaults."""

import dataclasses
from typing import Any

from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.data.algorithms import MAX_LENGTH
from keras_attnmem.errors import InputError
from keras_attnmem.layers.memory_cell import CONTROLLERS
from keras_attnmem.models.sequence_models import CELLS
from keras_attnmem.tasks.options import Options, option

_NETWORKS: dict[str, dict[str, Any]] = {
    "copy": {"memory_size": 48, "word_size": 16, "num_reads": 1, "controller_units": 64},
    "repeat-copy": {"memory_size": 24, "word_size": 20, "num_reads": 1, "controller_units": 100},
    "recall": {"memory_size": 32, "word_size": 32, "num_reads": 2, "controller_units": 100},
    "slot-reuse": {"memory_size": 10, "word_size": 16, "num_reads": 1, "controller_units": 64},
    "graph": {"memory_size": 48, "word_size": 64, "num_reads": 2, "controller_units": 128},
}
_DNC = {
    "use_links": True,
    "use_lookup_mask": True,
    "use_deallocation": True,
    "use_link_sharpening": True,
    "use_layer_norm": True,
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
    learning_rate: float = option(float, "Adam's learning rate", 0.003)
    batch_size: int = option(int, "sequences in a batch", 16, high=4096)
    steps_per_epoch: int = option(int, "batches between validations", 200)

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
        extras = _DNC if self.cell == "dnc" else {}
        return {"cell": self.cell, **sizes, **extras, **_NETWORKS[self.task], **given}


@dataclasses.dataclass(frozen=True)
class AlgorithmEvaluation(Options):
    """The keyword arguments of `AlgorithmLearner.evaluate`."""

    length: int | None = option(
        int, "vectors, items, copies or path steps (default: those trained on)", high=MAX_LENGTH
    )
    memory_size: int | None = option(int, "run the trained network with this many slots")
