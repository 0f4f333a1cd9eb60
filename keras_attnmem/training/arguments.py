"""What one call of `fit` was given."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from keras_attnmem import checks
from keras_attnmem.data.held_out import SPLIT_VERSION
from keras_attnmem.storage.run_folder import RECIPE_VERSION


@dataclasses.dataclass
class FitArguments:
    """The arguments of `Task.fit`, which describes them, checked."""

    data: Any = None
    validation_data: Any = None
    files: dict[str, Any] = dataclasses.field(default_factory=dict)
    encoding: str = "utf-8"
    epochs: int | None = None
    restarts: int = 1
    seed: int = 0
    max_minutes: float | None = None
    budget_minutes: float | None = None
    start_from: Any = None
    """By the time that a task reads it, a trained task of its kind, or None."""
    run_folder: Any = None
    callbacks: Sequence[Any] = ()
    verbose: bool = True
    split_version: int = SPLIT_VERSION
    """That of the run which is resumed, if any; see `data.held_out`."""
    recipe_version: int = RECIPE_VERSION
    """Likewise; see `storage.run_folder`."""
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.restarts = checks.integer("restarts", self.restarts)
        self.seed = checks.integer("seed", self.seed, 0, 2**31)
        if self.epochs is not None:
            self.epochs = checks.integer("epochs", self.epochs)
        if self.max_minutes is not None:
            self.max_minutes = checks.positive("max_minutes", self.max_minutes)
        if self.budget_minutes is not None:
            self.budget_minutes = checks.positive("budget_minutes", self.budget_minutes)
