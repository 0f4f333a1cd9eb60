"""The settings of translation."""

import dataclasses
from typing import Any

from keras_attnmem.constants import ATTENTIONS, RECURRENT_CELLS, TRANSLATION_DESIGNS
from keras_attnmem.tasks.options import Options, TaskSettings, option

WIDEST_BEAM = 64


@dataclasses.dataclass(frozen=True)
class EvaluationOptions(Options):
    """The keyword arguments of `Translator.evaluate`."""

    beam_width: int | None = option(
        int, "hypotheses in the search (default: as in training)", high=WIDEST_BEAM
    )


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `Translator`."""

    file_options = {
        "source": "source sentences, one a line, in place of --train",
        "target": "their translations, line for line",
    }
    EvaluationOptions = EvaluationOptions

    model: str = option(str, "the network", "default", TRANSLATION_DESIGNS, fixed=True)
    cell: str | None = option(
        str, "the recurrent cell (default: the model's)", None, RECURRENT_CELLS, fixed=True
    )
    attention: str | None = option(
        str, "the score (default: the model's)", None, ATTENTIONS, fixed=True
    )
    units: int = option(int, "width of the recurrent layers", 256, high=4096, fixed=True)
    embedding_size: int = option(int, "width of the embeddings", 256, high=4096, fixed=True)
    vocabulary_size: int = option(int, "subwords in each language", 4000, fixed=True)
    dropout: float = option(float, "the share of units dropped", 0.3, below=1)
    label_smoothing: float = option(float, "the share of a label spread out", 0.1, below=1)
    learning_rate: float = option(float, "Adam's highest learning rate", 0.003)
    batch_size: int = option(int, "sentences of average length in a batch", 96, high=4096)
    beam_width: int = option(int, "hypotheses in the search", 5, high=WIDEST_BEAM)
    length_penalty: float = option(float, "how much search favours long output", 1.5, below=10)

    def network(self) -> dict[str, Any]:
        """The arguments of `EncoderDecoder`, but for the vocabularies' sizes."""
        names = ("cell", "attention", "units", "embedding_size", "dropout")
        return {"design": self.model, **{name: getattr(self, name) for name in names}}
