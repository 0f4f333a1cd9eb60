"""What a picture or a page shows of one example."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attnmem import checks


@dataclasses.dataclass
class Panel:
    """One heat map of a `View`: the weight that each step gave to each item.

    A step may be a hop, a word or a moment in time.

    Args:
        name: What the weights are. It labels the colour scale, or a panel without `items`.
        weights: Array of shape `[steps, items]`, with numbers from 0 to `top`.
        steps: A label for each step. Defaults to `None`, which numbers them.
        items: A label for each item. Defaults to `None`, which numbers them, and draws the steps
            as time, from left to right.
        top: The value at the top of the colour scale. Defaults to `1.0`.
        highlight: The index of an item, and the start and the end of a part of its label that a
            page highlights. Defaults to `None`.

    Example:

        >>> panel = keras_attnmem.plots.Panel("attention", [[0.9, 0.1]], ["chat"], ["cat", "dog"])
        >>> panel.weights.shape
        (1, 2)
    """

    name: str
    weights: Any
    steps: Sequence[str] | None = None
    items: Sequence[str] | None = None
    top: float = 1.0
    highlight: tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        self.weights = np.asarray(self.weights, "float64")
        self.steps = None if self.steps is None else list(map(str, self.steps))
        self.items = None if self.items is None else list(map(str, self.items))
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
    """What a `Report` shows of one example.

    Args:
        title: The heading, such as the question or the source sentence.
        panels: The `Panel`s, which are drawn one above the other.
        notes: Lines of text below the panels. Defaults to `()`.
        is_wrong: Whether the model's answer was wrong. Defaults to `False`.
        score: How good the result is, where there is no one right answer. A page shows the lowest
            scores first. Defaults to `None`.
        step: The step that a page shows first. Defaults to `0`.

    Example:

        >>> panel = keras_attnmem.plots.Panel("attention", np.eye(2))
        >>> view = keras_attnmem.plots.View("Where is Ada?", [panel], notes=["Predicted: attic"])
        >>> view.is_wrong
        False
    """

    title: str
    panels: Sequence[Panel]
    notes: Sequence[str] = ()
    is_wrong: bool = False
    score: float | None = None
    step: int = 0
