"""How far a run has come, and its way into a checkpoint and back."""

import dataclasses
from collections.abc import Sequence

import keras

from keras_attnmem.errors import InputError
from keras_attnmem.storage import migrations
from keras_attnmem.storage.checkpoint import Checkpoint, Weights
from keras_attnmem.training.module import Logs, TrainingModule


@dataclasses.dataclass
class TrainerState:
    """`restart`, `epoch` and `step` are the next to train, from 0. Checkpoints hold the names of
    these fields."""

    restart: int = 0
    epoch: int = 0
    step: int = 0
    seconds: float = 0.0
    restart_began: float | None = None
    """The second of the run at which this restart's share of a time budget began."""
    rate_scale: float = 1.0
    """What callbacks such as `ReduceLROnPlateau` have multiplied this restart's rate by."""
    best_rank: list[float] | None = None
    """The module's `score` of the best weights."""
    best_logs: Logs = dataclasses.field(default_factory=dict)
    log: list[Logs] = dataclasses.field(default_factory=list)
    divergences: list[int] = dataclasses.field(default_factory=list)
    """For each restart whose loss stopped being finite, the epoch in which it did."""

    def whole_epochs(self) -> list[Logs]:
        """This restart's rows, but for those of an epoch that was cut short."""
        rows = (row for row in self.log if row["restart"] == self.restart + 1)
        return [row for row in rows if row["epoch"] % 1 == 0]

    def go_to_restart(self, restart: int) -> None:
        """Moves to the start of `restart`."""
        self.restart, self.epoch, self.step = restart, 0, 0
        self.restart_began, self.rate_scale = None, 1.0


def to_checkpoint(state: TrainerState, module: TrainingModule, best: Weights) -> Checkpoint:
    """All that the next step depends on, and the `best` weights."""
    groups = {name: values_of(variables) for name, variables in _variables(module).items()}
    return Checkpoint(dataclasses.asdict(state), groups | {"best": best})


def restore(checkpoint: Checkpoint, module: TrainingModule) -> tuple[TrainerState, Weights]:
    """Fills in the variables of `module`, and returns the state and the best weights."""
    try:
        variables = _variables(module)
        progress, groups = migrations.checkpoint(*checkpoint, variables)
        for name, group in variables.items():
            assign(group, groups.get(name, []))
        state = TrainerState(**progress)
        state.step = min(state.step, module.steps_per_epoch)
        return state, groups.get("best", [])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            "The run's checkpoint.npz is of another network. Its task still loads; "
            "to train, choose another folder."
        ) from error


def _variables(module: TrainingModule) -> dict[str, Sequence[keras.Variable]]:
    model = module.model
    return {
        "model": model.variables,
        "optimizer": model.optimizer.variables,
        "metrics": model.metrics_variables,
        "carried": module.carried,
    }


def values_of(variables: Sequence[keras.Variable]) -> Weights:
    """A copy of each variable's value."""
    return [variable.numpy() for variable in variables]


def assign(variables: Sequence[keras.Variable], values: Weights) -> None:
    """The inverse of `values_of`."""
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
