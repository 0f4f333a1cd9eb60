"""The settings of translation."""

import dataclasses
from typing import Any

from keras_attnmem.models.encoder_decoder import ATTENTIONS, CELLS, DESIGNS
from keras_attnmem.tasks.options import Options, option

MAX_BEAM_WIDTH = 64


@dataclasses.dataclass(frozen=True)
class TranslationSettings(Options):
    """The keyword arguments of `Translator`."""

    model: str = option(str, "the network", "default", DESIGNS)
    cell: str | None = option(str, "the recurrent cell (default: the model's)", None, CELLS)
    attention: str | None = option(str, "the score (default: the model's)", None, ATTENTIONS)
    units: int = option(int, "width of the recurrent layers", 256, high=4096)
    embedding_size: int = option(int, "width of the embeddings", 256, high=4096)
    vocabulary_size: int = option(int, "subwords in each language", 4000)
    dropout: float = option(float, "the share of units dropped", 0.3, below=1)
    label_smoothing: float = option(float, "the share of a label spread out", 0.1, below=1)
    learning_rate: float = option(float, "Adam's highest learning rate", 0.003)
    batch_size: int = option(int, "sentences of average length in a batch", 96, high=4096)
    beam_width: int = option(int, "hypotheses in the search", 5, high=MAX_BEAM_WIDTH)
    length_penalty: float = option(float, "how much search favours long output", 1.5, below=10)

    def network(self) -> dict[str, Any]:
        """The arguments of `EncoderDecoder`, but for the vocabularies' sizes."""
        names = ("cell", "attention", "units", "embedding_size", "dropout")
        return {"design": self.model, **{name: getattr(self, name) for name in names}}


@dataclasses.dataclass(frozen=True)
class TranslationEvaluation(Options):
    """The keyword arguments of `Translator.evaluate`."""

    beam_width: int | None = option(
        int, "hypotheses in the search (default: as in training)", high=MAX_BEAM_WIDTH
    )
