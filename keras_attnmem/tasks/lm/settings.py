"""The settings of language models, and the recipes that fill them in."""

import dataclasses
from typing import Any

from keras_attnmem.constants import (
    BLOCK_KINDS,
    CORPUS_TOKENS,
    LANGUAGE_DESIGNS,
    MAX_NGRAM_ORDER,
    MAX_VOCABULARY_WORDS,
    MAX_WINDOW,
    SMOOTHINGS,
)
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.options import TaskSettings, option

NEURAL_VOCABULARY = 20_000
LARGEST_VOCABULARY = MAX_VOCABULARY_WORDS - 2


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The network's arguments, then how it is trained."""

    units: int = 512
    embedding_size: int = 256
    num_layers: int = 1
    window: int = 5
    dropout: float = 0.35
    use_tying: bool = True
    uniform_init: float | None = None
    starts_from_counts: bool = False
    """Whether the output's bias starts at the log of each word's count, and not at 0."""
    learning_rate: float = 0.004
    batch_size: int = 64
    unroll: int = 32
    epochs: int = 10
    sgd_halves_after: int | None = None
    """If given, plain SGD on the loss summed over time, halved in each epoch after this one.
    Otherwise Adam, with the weights averaged."""

    def network(self) -> dict[str, Any]:
        """The arguments of `LanguageNetwork`, but for its size and design."""
        sizes = ("units", "embedding_size", "num_layers", "window")
        names = (*sizes, "dropout", "use_tying", "uniform_init")
        return {name: getattr(self, name) for name in names}


RECIPES = {
    "default": Recipe(),
    "quick": Recipe(units=256, dropout=0.2, starts_from_counts=True, epochs=5),
    "zaremba-small": Recipe(
        units=200,
        embedding_size=200,
        num_layers=2,
        dropout=0,
        use_tying=False,
        uniform_init=0.1,
        learning_rate=1.0,
        batch_size=20,
        unroll=20,
        epochs=13,
        sgd_halves_after=4,
    ),
}
_BY_MODEL: dict[str, dict[str, Any]] = {
    "ngram-rnn": {"window": 3},
    "memn2n": {
        "embedding_size": 150,
        "num_layers": 3,
        "window": 25,
        "dropout": 0.1,
        "use_tying": False,
    },
    **dict.fromkeys(BLOCK_KINDS, {"num_layers": 2, "window": 64, "batch_size": 16, "unroll": 128}),
}
_OF_COUNTS = ("order", "smoothing", "k")
_OF_ALL = ("model", "tokens", "vocabulary_size")
_UNUSED = {"lstm": "window", "gru": "window", "delta": "window", "memn2n": "units"}


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `LanguageModel`."""

    model: str = option(str, "type of model", "lstm", ("ngram", *LANGUAGE_DESIGNS), fixed=True)
    tokens: str = option(
        str,
        "spaces splits on spaces; words also folds case and drops punctuation",
        "spaces",
        CORPUS_TOKENS,
        fixed=True,
    )
    vocabulary_size: int | None = option(
        int,
        "number of most frequent words to keep (default: 20,000, or all for ngram)",
        high=LARGEST_VOCABULARY,
        fixed=True,
    )
    order: int | None = option(
        int,
        "order of ngram (default: 5), or of an n-gram model to interpolate a neural model with",
        high=MAX_NGRAM_ORDER,
    )
    smoothing: str | None = option(
        str, "n-gram smoothing method (default: kneser-ney)", None, SMOOTHINGS
    )
    k: float | None = option(float, "the value that add-k adds to each count (default: 1)")
    cache: int | None = option(
        int, "number of words in the neural cache (default: no cache)", high=10_000
    )
    recipe: str | None = option(str, "preset of hyperparameters for a neural model", None, RECIPES)
    units: int | None = option(
        int, "number of units in each RNN or feed-forward layer", high=8192, fixed=True
    )
    embedding_size: int | None = option(int, "size of the embeddings", high=4096, fixed=True)
    num_layers: int | None = option(int, "number of layers, blocks or hops", high=16, fixed=True)
    window: int | None = option(
        int,
        "number of previous timesteps to attend to, or of output parts in ngram-rnn",
        high=MAX_WINDOW,
        fixed=True,
    )
    dropout: float | None = option(float, "dropout rate", below=1)
    learning_rate: float | None = option(float, "peak learning rate")
    batch_size: int | None = option(int, "number of sequences in a batch", high=4096)
    unroll: int | None = option(int, "number of timesteps in a batch", high=1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model == "ngram":
            if names := sorted(self.given().keys() - {*_OF_COUNTS, *_OF_ALL}):
                raise InputError(
                    f"`{names[0]}` belongs to the neural models, not to 'ngram'. Omit it."
                )
        elif self.smoothing and not self.order:
            raise InputError("`smoothing` belongs to n-grams. Give model='ngram', or an `order`.")
        if (unused := _UNUSED.get(self.model)) in self.given():
            raise InputError(f"The model {self.model!r} has no `{unused}`. Omit it.")
        if self.k and self.smoothing != "add-k":
            raise InputError("`k` belongs to the smoothing 'add-k'. Name that, or omit `k`.")

    def to_recipe(self, epochs: int | None) -> Recipe:
        """The named recipe, changed by the settings that were given."""
        recipe = RECIPES[self.recipe or "default"]
        return self.applied_to(dataclasses.replace(recipe, **_BY_MODEL.get(self.model, {})), epochs)
