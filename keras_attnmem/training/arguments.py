"""What one call of `fit` was given."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from keras_attnmem import checks
from keras_attnmem.data.held_out import Item, hold_out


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
    recipe: dict[str, Any] = dataclasses.field(default_factory=dict)
    """That of the run which is resumed, until `resolve` makes it this one's."""
    held_out: list[int] | None = None
    """Likewise the rows that `hold_out` keeps from training."""
    keeps_network: bool = False
    """Whether the run goes on with the vocabulary and the network of its own stored task."""
    can_calibrate: bool = True
    """False if an earlier part of the run may have trained on the rows that are held out."""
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

    def resolve(self, recipe: Any) -> Any:
        """The dataclass `recipe`, or what it was when the run began."""
        names = {field.name for field in dataclasses.fields(recipe)} & self.recipe.keys()
        began = {name: self.recipe[name] for name in names}
        epochs = {"epochs": self.epochs} if self.epochs else {}
        recipe = dataclasses.replace(recipe, **began | epochs)
        self.recipe = dataclasses.asdict(recipe)
        return recipe

    def hold_out(self, items: Sequence[Item], **options: Any) -> tuple[list[Item], list[Item]]:
        """`data.held_out.hold_out` with this seed. A run keeps the rows that it began with."""
        train, valid = hold_out(range(len(items)), self.seed, **options)
        if self.held_out is not None and (held := set(self.held_out)) != set(valid):
            drawn = train + valid
            train, valid = [r for r in drawn if r not in held], [r for r in drawn if r in held]
        self.held_out = sorted(valid)
        return [items[row] for row in train], [items[row] for row in valid]
