"""The settings of a responder."""

import dataclasses

from keras_attnmem.errors import InputError
from keras_attnmem.pretrained.names import RECOMMENDED_ENCODER
from keras_attnmem.tasks.options import (
    Options,
    TaskSettings,
    model_option,
    option,
    threshold_option,
)

MAX_CANDIDATES = 10


@dataclasses.dataclass(frozen=True)
class TableOptions(Options):
    """The keyword arguments of `Responder.evaluate`, `add` and `remove`."""

    message_column: str | None = option(str, "header of the message column")
    response_column: str | None = option(str, "header of the response column")
    headings: str | None = option(
        str, "use none if the table has no header row", choices=("first-row", "none")
    )
    empty_responses: str | None = option(
        str,
        "skip rows without a response, or decline them as out-of-scope messages",
        None,
        ("skip", "decline"),
    )


@dataclasses.dataclass(frozen=True)
class Settings(TableOptions, TaskSettings):
    """The keyword arguments of `Responder`."""

    EvaluationOptions = TableOptions

    mode: str = option(
        str,
        "choose a stored response, or generate one",
        "choose",
        ("choose", "generate"),
        fixed=True,
    )
    encoder: str | None = model_option("a sentence encoder", example=RECOMMENDED_ENCODER)
    threshold: float | None = threshold_option()
    units: int = option(int, "size of a message's embedding", 256, high=2048, fixed=True)
    dropout: float = option(float, "dropout rate of the input n-grams", 0.75, below=1)
    learning_rate: float = option(float, "peak learning rate of Adam", 0.005)
    batch_size: int = option(int, "number of samples in a batch", 512, high=4096)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder is not None and self.mode == "generate":
            raise InputError("With an `encoder`, responses are chosen. Omit it, or `mode`.")
