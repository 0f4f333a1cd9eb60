"""The settings of question answering, and the recipes that fill them in."""

import dataclasses
from typing import Any

from keras_attnmem.constants import HOP_ACTIVATIONS, TYINGS
from keras_attnmem.errors import InputError
from keras_attnmem.pretrained.names import RECOMMENDED_READER
from keras_attnmem.tasks.options import TaskSettings, model_option, option, threshold_option


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to train. But for Muon's, the learning rate halves at each quarter of the epochs after
    linear start."""

    optimizer: str
    learning_rate: float
    epochs: int
    linear_share: float
    """The share of the epochs that are linear."""
    units: int
    keeps_best_epoch: bool
    batch_size: int = 32
    clipnorm: float = 40.0
    """For each matrix; the loss is summed over the batch."""
    curriculum_epochs: int = 0
    """If not 0, batches hold stories of like length. Epoch n has only the shortest n / this."""
    weight_decay: float | None = None
    hop: str = "plain"
    network: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Changes to the DNC."""

    def linear_epochs(self) -> int:
        """How many epochs have no softmax."""
        return int(self.epochs * self.linear_share + 1e-6)

    def learning_rate_at(self, epoch: int) -> float:
        """The learning rate of an epoch, from 0."""
        linear = self.linear_epochs()
        return self.learning_rate / 2 ** (4 * max(epoch - linear, 0) // (self.epochs - linear))


RECIPES = {
    ("reader", "default"): Recipe("muon", 0.01, 30, 0, 32, True, clipnorm=1.0, weight_decay=0.1),
    ("memn2n", "default"): Recipe(
        "adam", 0.01, 72, 1 / 6, 32, True, weight_decay=0.05, hop="gated-ordered"
    ),
    ("memn2n", "paper"): Recipe("sgd", 0.005, 120, 1 / 6, 20, False),
    ("memn2n", "paper-joint"): Recipe("sgd", 0.005, 90, 1 / 3, 50, False),
    ("dnc", "default"): Recipe("adam", 0.005, 40, 0, 32, True, clipnorm=10.0, curriculum_epochs=5),
    ("dnc", "joint"): Recipe(
        optimizer="muon",
        learning_rate=0.005,
        epochs=20,
        linear_share=0,
        units=32,
        keeps_best_epoch=True,
        batch_size=96,
        clipnorm=1.0,
        weight_decay=0.05,
        network={
            "memory_size": 64,
            "word_size": 32,
            "controller_units": 128,
            "bypass_dropout": 0.3,
        },
    ),
    ("seq2seq", "default"): Recipe(
        "adam", 0.005, 24, 0, 64, True, clipnorm=10.0, curriculum_epochs=1
    ),
}
FINE_TUNING = Recipe("adam", 3e-5, 3, 0, 0, True, batch_size=12, clipnorm=1.0, weight_decay=0.01)
_WITH_PRETRAINED = ("pretrained", "learning_rate", "batch_size", "threshold")
HOPS = ("plain", "gated", "ordered", "gated-ordered")
_OWNERS = {
    "num_hops": ["memn2n", "reader"],
    "renaming": ["reader"],
    **{name: ["memn2n"] for name in ("tying", "hop", "activation")},
}
"""The models that have a setting, if not all do."""


@dataclasses.dataclass(frozen=True)
class Settings(TaskSettings):
    """The keyword arguments of `QuestionAnswerer`."""

    model: str | None = option(
        str,
        "type of model (default: reader, or the model that a given recipe or option implies)",
        None,
        dict.fromkeys(m for m, _ in RECIPES),
        fixed=True,
    )
    pretrained: str | None = model_option("a reader of prose", example=RECOMMENDED_READER)
    recipe: str = option(
        str, "preset of hyperparameters", "default", dict.fromkeys(r for _, r in RECIPES)
    )
    select: str = option(
        str, "the data split on which restarts are compared", "valid", ("valid", "train")
    )
    max_sentences: int = option(int, "truncate a story to its last N sentences", 50, high=1000)
    units: int | None = option(int, "size of the embeddings", high=2048, fixed=True)
    num_hops: int | None = option(
        int, "number of hops in reader or memn2n (default: 3)", high=32, fixed=True
    )
    tying: str | None = option(
        str, "weight tying of memn2n (default: adjacent)", None, TYINGS, fixed=True
    )
    hop: str | None = option(
        str, "type of hop in memn2n (default: the recipe's)", None, HOPS, fixed=True
    )
    activation: str | None = option(
        str, "activation after each hop (default: none)", None, HOP_ACTIVATIONS, fixed=True
    )
    learning_rate: float | None = option(float, "initial learning rate")
    batch_size: int | None = option(int, "number of samples in a batch", high=4096)
    renaming: str | None = option(
        str,
        "randomly treat words as out of vocabulary when training the reader (default: on)",
        None,
        ("on", "off"),
    )
    threshold: float | None = threshold_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in dataclasses.fields(self) if self.pretrained is not None else ():
            if field.name not in _WITH_PRETRAINED and getattr(self, field.name) != field.default:
                raise InputError(f"A pretrained reader has no `{field.name}`. Omit one of them.")
        model = self.network_name()
        if (model, self.recipe) not in RECIPES:
            raise InputError(f"The model {model!r} has no recipe {self.recipe!r}. Omit it.")
        for name, owners in _OWNERS.items():
            if model not in owners and getattr(self, name):
                raise InputError(f"`{name}` belongs to the model {owners[0]!r}. Omit it.")

    def needs_data(self, has_start: bool) -> bool:
        return self.pretrained is None

    def shown(self) -> dict[str, Any]:
        shown = super().shown()
        return {k: x for k, x in shown.items() if k in _WITH_PRETRAINED or not self.pretrained}

    def network_name(self) -> str:
        """`model`, or its default."""
        if self.recipe == "joint":
            return self.model or "dnc"
        is_classic = self.recipe != "default" or self.tying or self.hop or self.activation
        return self.model or ("memn2n" if is_classic else "reader")

    def to_recipe(self, epochs: int | None) -> Recipe:
        """The named recipe, changed by the settings that were given."""
        recipe = FINE_TUNING if self.pretrained else RECIPES[self.network_name(), self.recipe]
        return self.applied_to(recipe, epochs)
