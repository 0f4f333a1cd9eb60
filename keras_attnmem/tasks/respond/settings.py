"""The settings of a responder."""

import dataclasses

from keras_attnmem.tasks.options import Options, TaskSettings, option


@dataclasses.dataclass(frozen=True)
class TableOptions(Options):
    """The keyword arguments of `Responder.evaluate`, `add` and `remove`."""

    message_column: str | None = option(str, "the heading of the messages")
    response_column: str | None = option(str, "the heading of the responses")


@dataclasses.dataclass(frozen=True)
class Settings(TableOptions, TaskSettings):
    """The keyword arguments of `Responder`."""

    EvaluationOptions = TableOptions

    mode: str = option(str, "how to respond", "choose", ("choose", "generate"), fixed=True)
    threshold: float = option(float, "decline below this confidence", 0.0, below=1)
    units: int = option(int, "width of a key", 256, high=2048, fixed=True)
    dropout: float = option(float, "the share of n-grams dropped in training", 0.75, below=1)
    learning_rate: float = option(float, "Adam's highest learning rate", 0.005)
    batch_size: int = option(int, "messages that look each other up", 512, high=4096)
