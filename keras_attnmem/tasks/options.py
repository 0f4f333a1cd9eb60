"""Settings that are both keyword arguments and command-line options."""

import dataclasses
import os
from collections.abc import Collection
from typing import Any, ClassVar, Self

from keras_attnmem import checks
from keras_attnmem.errors import InputError
from keras_attnmem.pretrained.names import shown_name


def option(
    kind: type,
    help: str,
    default: Any = None,
    choices: Collection[str] = (),
    high: int = 65_536,
    below: float | None = None,
    fixed: bool = False,
) -> Any:
    """A field of `Options`. None leaves the choice to the recipe. Integers go from 1 to `high`.
    Floats are positive, or from 0 to just `below`. Strings without `choices` are free.
    A `fixed` setting shapes the weights or the vocabulary, so a trained task cannot change it."""
    limits = {"choices": tuple(choices), "high": high, "below": below, "fixed": fixed}
    metadata = {"kind": kind, "help": help, **limits}
    return dataclasses.field(default=default, metadata=metadata)


def threshold_option() -> Any:
    """The field `threshold` of a task that declines."""
    help = "decline below this confidence; 0 disables it (default: tuned on the validation data)"
    return option(float, help, below=1)


def model_option(kind: str, default: str | None = None, example: str = "") -> Any:
    """A field that names a pretrained model."""
    help = f"{kind} on the Hugging Face hub or in a folder"
    field = option(str, f"{help}, such as {example}" if example else help, default, fixed=True)
    return dataclasses.field(default=default, metadata={**field.metadata, "is_model": True})


@dataclasses.dataclass(frozen=True)
class Options:
    """Base class of a set of options, which checks each against its declaration."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, declared = getattr(self, field.name), field.metadata
            if value is None and field.default is None:
                continue
            if declared["kind"] is int:
                value = checks.integer(field.name, value, high=declared["high"])
            elif declared["below"]:
                value = checks.fraction(field.name, value, declared["below"])
            elif declared["kind"] is float:
                value = checks.positive(field.name, value)
            elif declared["choices"]:
                checks.choice(field.name, value, declared["choices"])
            elif declared.get("is_model") and isinstance(value, os.PathLike):
                value = os.fspath(value)
            elif not isinstance(value, str):
                raise checks.refuse(field.name, "a string", value)
            object.__setattr__(self, field.name, value)

    @classmethod
    def of(cls, given: dict[str, Any]) -> Any:
        """The options with these values; an unknown name is an `InputError`."""
        names = [field.name for field in dataclasses.fields(cls)]
        if unknown := [name for name in given if name not in names]:
            known = ", ".join(names) or "none"
            raise InputError(f"This task has no option `{unknown[0]}` here. Its options: {known}.")
        return cls(**given)

    def applied_to(self, recipe: Any, epochs: int | None) -> Any:
        """The dataclass `recipe`, with `epochs` and the options of its names that were given."""
        given = self.given() | ({"epochs": epochs} if epochs else {})
        names = {field.name for field in dataclasses.fields(recipe)} & given.keys()
        return dataclasses.replace(recipe, **{name: given[name] for name in names})

    def given(self) -> dict[str, Any]:
        """The options that have a value."""
        return {k: v for k, v in dataclasses.asdict(self).items() if v is not None}


@dataclasses.dataclass(frozen=True)
class TaskSettings(Options):
    """Base class of a task's `Settings`, which also tell the command what else the task takes."""

    reads_data: ClassVar[bool] = True
    holds_out: ClassVar[bool] = True
    """Whether validation data are by default a part of the training data."""
    file_options: ClassVar[dict[str, str]] = {}
    """Further data that `fit` and `train` take, with a line of help for each."""
    EvaluationOptions: ClassVar[type[Options]] = Options

    def needs_data(self, has_start: bool) -> bool:
        """Whether `train` must be given something to learn from. With `--from`, it `has_start`."""
        return self.reads_data and "source" not in self.file_options

    def shown(self) -> dict[str, Any]:
        """Those that `info` and an export tell others."""
        models = [f.name for f in dataclasses.fields(self) if f.metadata.get("is_model")]
        return {k: shown_name(v) if k in models else v for k, v in self.given().items()}

    def for_more_training(self, changes: dict[str, Any]) -> Self:
        """These settings of a trained task, with `changes` that its weights allow."""
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.metadata["fixed"] and changes.get(field.name, value) != value:
                given = "without it" if value is None else f"with {value!r}"
                raise InputError(
                    f"`{field.name}` cannot change to {changes[field.name]!r}, since the task to "
                    f"fine-tune was trained {given}. Omit it, or train from scratch."
                )
        return dataclasses.replace(self, **changes)
