"""The settings of a dialog agent."""

import dataclasses

from keras_attnmem.tasks.options import TaskSettings, option, threshold_option


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `DialogAgent`."""

    file_options = {
        "candidates": "responses to choose from, one a line, beside those in --train",
        "kb": "a knowledge base: lines of subject, relation and value",
    }

    max_history: int = option(
        int, "how many of the last utterances and results count", 300, high=5000
    )
    units: int = option(int, "width of the embeddings", 64, high=1024, fixed=True)
    num_hops: int = option(int, "how often the history is read", 3, high=32, fixed=True)
    dropout: float = option(float, "the share of the query dropped", 0.1, below=1)
    learning_rate: float = option(float, "Adam's highest learning rate", 0.002)
    batch_size: int = option(int, "turns of average length in a batch", 64, high=4096)
    threshold: float | None = threshold_option()
