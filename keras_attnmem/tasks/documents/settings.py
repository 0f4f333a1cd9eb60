"""The settings of answering from documents."""

import dataclasses

from keras_attnmem.pretrained.names import RECOMMENDED_ENCODER, RECOMMENDED_READER
from keras_attnmem.tasks.options import TaskSettings, model_option, option, threshold_option


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `DocumentAnswerer`."""

    holds_out = False

    reader: str = model_option("a reader of prose", RECOMMENDED_READER)
    encoder: str = model_option("a sentence encoder", RECOMMENDED_ENCODER)
    num_passages: int = option(int, "number of passages to read for a question", 4, high=32)
    threshold: float | None = threshold_option()

    def needs_data(self, has_start: bool) -> bool:
        return not has_start
