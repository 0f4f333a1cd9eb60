"""The settings of the algorithmic tasks."""

import dataclasses
import math
from typing import Any

from keras_attnmem.constants import CONTROLLERS, MAX_ALGORITHM_LENGTH, SEQUENCE_CELLS
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.algorithm.recipes import DNC_OPTIONS, RECIPES, Recipe
from keras_attnmem.tasks.options import Options, TaskSettings, option

_LSTM_LEARNING_RATE = 0.002
_MEMORY_OPTIONS = ("memory_size", "word_size", "num_reads", "controller")


@dataclasses.dataclass(frozen=True)
class EvaluationOptions(Options):
    """The keyword arguments of `AlgorithmLearner.evaluate`."""

    length: int | None = option(
        int,
        "number of vectors, items, copies or path steps (default: the training lengths)",
        high=MAX_ALGORITHM_LENGTH,
    )
    memory_size: int | None = option(int, "number of memory slots (default: enough for the length)")


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `AlgorithmLearner`."""

    reads_data = holds_out = False
    EvaluationOptions = EvaluationOptions

    task: str = option(str, "the algorithm to learn", "copy", RECIPES, fixed=True)
    cell: str = option(
        str, "the RNN cell; lstm has no external memory", "dnc", SEQUENCE_CELLS, fixed=True
    )
    memory_size: int | None = option(int, "number of memory slots")
    word_size: int | None = option(int, "size of each memory slot", high=1024, fixed=True)
    num_reads: int | None = option(int, "number of read heads", high=64, fixed=True)
    controller: str | None = option(str, "type of controller", None, CONTROLLERS, fixed=True)
    controller_units: int | None = option(
        int, "number of units in the controller or the LSTM", high=4096, fixed=True
    )
    learning_rate: float | None = option(float, "initial learning rate")
    batch_size: int = option(int, "number of samples in a batch", 16, high=4096)
    steps_per_epoch: int = option(int, "number of batches in an epoch", 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cell == "lstm" and (given := [n for n in _MEMORY_OPTIONS if getattr(self, n)]):
            raise InputError(f"The cell 'lstm' has no memory, and so no `{given[0]}`. Omit it.")

    def to_recipe(self, epochs: int | None) -> Recipe:
        """The task's recipe, changed by the settings that were given."""
        recipe = RECIPES[self.task]
        if self.cell == "lstm":
            recipe = dataclasses.replace(recipe, learning_rate=_LSTM_LEARNING_RATE)
        return self.applied_to(recipe, epochs)

    def network(self, recipe: Recipe) -> dict[str, Any]:
        """The arguments of `sequence_model`, but for the sizes of its input and output."""
        if self.cell == "lstm":
            return {"cell": self.cell, "units": self.controller_units or 256}
        names = (*_MEMORY_OPTIONS, "controller_units")
        defaults = {name: getattr(recipe, name) for name in names}
        if self.cell == "dnc":
            defaults |= dict.fromkeys(["use_links", *DNC_OPTIONS], True) | recipe.dnc
        given = {name: value for name, value in self.given().items() if name in names}
        return {"cell": self.cell, **defaults, **given}

    def slots_for(self, length: int, longest: int, trained: int) -> int:
        """The memory to evaluate `length` with, for a network that `trained` with so many slots on
        lengths up to `longest`."""
        if not RECIPES[self.task].memory_grows or length <= longest:
            return trained
        return max(math.ceil(trained * length / longest), 128)
