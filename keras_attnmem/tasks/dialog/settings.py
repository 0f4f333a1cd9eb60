"""The settings of a dialog agent."""

import dataclasses

from keras_attnmem.tasks.options import TaskSettings, option, threshold_option


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `DialogAgent`."""

    file_options = {
        "candidates": "candidate responses, one per line, in addition to those in --train",
        "kb": "a knowledge base, with a subject, a relation and a value on each line",
    }

    max_history: int = option(
        int, "number of most recent utterances and API results to read", 300, high=5000
    )
    units: int = option(int, "size of the embeddings", 64, high=1024, fixed=True)
    num_hops: int = option(int, "number of attention hops over the history", 3, high=32, fixed=True)
    dropout: float = option(float, "dropout rate of the query", 0.1, below=1)
    learning_rate: float = option(float, "peak learning rate of Adam", 0.002)
    batch_size: int = option(int, "number of average-length samples in a batch", 64, high=4096)
    threshold: float | None = threshold_option()
