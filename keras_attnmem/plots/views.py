"""What a picture or a page shows of one example."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attnmem import checks


@dataclasses.dataclass
class Panel:
    """`weights` `[steps, items]`: what each step (a hop, a word, a moment) gave to each item.

    Args:
        name: what the weights are.
        weights: numbers from 0 to `top`.
        steps, items: their labels. Without labels, the steps are time, and the items numbered.
        top: the value at the top of the colour scale.
    """

    name: str
    weights: Any
    steps: Sequence[str] | None = None
    items: Sequence[str] | None = None
    top: float = 1.0

    def __post_init__(self) -> None:
        self.weights = np.asarray(self.weights, "float64")
        self.steps, self.items = (
            None if labels is None else list(map(str, labels))
            for labels in (self.steps, self.items)
        )
        checks.shapes(
            weights=(self.weights.shape, "steps, items"),
            steps=(None if self.steps is None else [len(self.steps)], "steps"),
            items=(None if self.items is None else [len(self.items)], "items"),
        )
        if not np.isfinite(self.weights).all():
            raise checks.refuse("weights", "finite numbers", self.weights)

    @property
    def is_table(self) -> bool:
        """Whether the items are sentences, which need a line each."""
        return self.items is not None and (not self.items or any(" " in x for x in self.items))


@dataclasses.dataclass
class View:
    """One example: a title, its panels, lines of text below them, and whether it went wrong.
    Where there is no one right answer, it has a `score` instead, by which a page is sorted."""

    title: str
    panels: Sequence[Panel]
    notes: Sequence[str] = ()
    is_wrong: bool = False
    score: float | None = None
