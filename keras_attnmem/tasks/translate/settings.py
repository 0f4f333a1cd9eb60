"""The settings of translation."""

import dataclasses
from typing import Any

from keras_attnmem.constants import ATTENTIONS, RECURRENT_CELLS, TRANSLATION_DESIGNS
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.options import Options, TaskSettings, option

WIDEST_BEAM = 64
_RECIPES = ("sentences", "few-sentences", "characters")
_BY_RECIPE = " (default: the recipe's)"


def _bleu_tokenizer() -> Any:
    names = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")
    return option(str, "sacreBLEU tokenizer (default: chosen for the target script)", None, names)


@dataclasses.dataclass(frozen=True)
class ColumnOptions(Options):
    """Which columns of a table hold the pairs."""

    source_column: str | None = option(str, "header of the source column, or its number from 1")
    target_column: str | None = option(str, "header of the target column, or its number from 1")

    @property
    def columns(self) -> tuple[str | None, str | None]:
        """Both."""
        return self.source_column, self.target_column


@dataclasses.dataclass(frozen=True)
class EvaluationOptions(ColumnOptions):
    """The keyword arguments of `Translator.evaluate`."""

    beam_width: int | None = option(
        int, "number of beams in beam search (default: as set in training)", high=WIDEST_BEAM
    )
    bleu_tokenizer: str | None = _bleu_tokenizer()


@dataclasses.dataclass(frozen=True)
class Settings(ColumnOptions, TaskSettings):
    """The keyword arguments of `Translator`."""

    file_options = {
        "source": "source sentences, one per line, to use instead of --train",
        "target": "target sentences, aligned line by line with --source",
    }
    EvaluationOptions = EvaluationOptions

    model: str = option(str, "model architecture", "default", TRANSLATION_DESIGNS, fixed=True)
    cell: str | None = option(
        str, "type of RNN cell (default: the model's)", None, RECURRENT_CELLS, fixed=True
    )
    attention: str | None = option(
        str, "type of attention (default: the model's)", None, ATTENTIONS, fixed=True
    )
    recipe: str | None = option(
        str,
        "preset of tokenization and model sizes (default: chosen from the data)",
        None,
        _RECIPES,
        fixed=True,
    )
    copying: str | None = option(
        str,
        "whether the model can copy from the source (default: on in the default model)",
        None,
        ("on", "off"),
        fixed=True,
    )
    units: int | None = option(
        int, f"number of units in each RNN cell{_BY_RECIPE}", high=4096, fixed=True
    )
    embedding_size: int | None = option(
        int, f"size of the embeddings{_BY_RECIPE}", high=4096, fixed=True
    )
    vocabulary_size: int | None = option(
        int, f"number of subwords per language, or in total with copying{_BY_RECIPE}", fixed=True
    )
    dropout: float | None = option(float, f"dropout rate{_BY_RECIPE}", below=1)
    label_smoothing: float = option(float, "label smoothing of the loss", 0.1, below=1)
    learning_rate: float = option(float, "peak learning rate of Adam", 0.003)
    batch_size: int | None = option(
        int, f"number of average-length samples in a batch{_BY_RECIPE}", high=4096
    )
    beam_width: int = option(int, "number of beams in beam search", 5, high=WIDEST_BEAM)
    length_penalty: float = option(
        float, "length penalty of beam search; higher values favour longer output", 1.5, below=10
    )
    bleu_tokenizer: str | None = _bleu_tokenizer()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recipe == "characters" and self.vocabulary_size:
            raise InputError("The recipe 'characters' has no subwords. Omit `vocabulary_size`.")

    @property
    def is_copying(self) -> bool:
        """Whether the network has a pointer."""
        return self.copying == "on"

    def network(self) -> dict[str, Any]:
        """The arguments of `EncoderDecoder`, but for the vocabularies' sizes."""
        names = ("cell", "attention", "units", "embedding_size", "dropout")
        given = {name: getattr(self, name) for name in names}
        return {"design": self.model, "use_copying": self.is_copying, **given}
