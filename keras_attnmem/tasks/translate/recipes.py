"""Choosing a translator's size and units from its training pairs."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_attnmem.tasks.translate.kept import kinds_kept, number_marks
from keras_attnmem.tasks.translate.settings import Settings
from keras_attnmem.text.prose import split_prose
from keras_attnmem.text.subwords import WORD_START, Subwords, character_units
from keras_attnmem.text.truecasing import usual_forms
from keras_attnmem.text.words import split_words

RECIPES: dict[str, dict[str, Any]] = {
    "sentences": {"units": 256, "embedding_size": 256, "dropout": 0.3, "batch_size": 96},
    "few-sentences": {"units": 128, "embedding_size": 128, "dropout": 0.3, "batch_size": 32},
    "characters": {"units": 128, "embedding_size": 96, "dropout": 0.3, "batch_size": 32},
}
FEW_PAIRS = 15_000
MAX_VOCABULARY = 4000
CHARACTERS_PER_SUBWORD = 400
"""With few sentences, the vocabulary has a subword for every so many characters of text."""
_SAMPLE_PAIRS = 20_000

Sides = Sequence[list[str]]
"""The sources and the targets."""


def completed(settings: Settings, texts: Sides) -> Settings:
    """`settings`, with the recipe's values for those that are not given."""
    name = settings.recipe or _recipe_for(texts, bool(settings.vocabulary_size))
    copying = "on" if settings.model == "default" else "off"
    defaults: dict[str, Any] = RECIPES[name] | {"recipe": name, "copying": copying}
    if name == "sentences":
        defaults["vocabulary_size"] = MAX_VOCABULARY
    elif name == "few-sentences":
        size = sum(len(text) for side in texts for text in side) // CHARACTERS_PER_SUBWORD
        defaults["vocabulary_size"] = min(max(size, 200), MAX_VOCABULARY)
    return dataclasses.replace(settings, **defaults | settings.given())


def _recipe_for(texts: Sides, needs_subwords: bool) -> str:
    if not needs_subwords and any(map(_is_short_and_varied, texts)):
        return "characters"
    return "few-sentences" if len(texts[0]) < FEW_PAIRS else "sentences"


def _is_short_and_varied(side: list[str]) -> bool:
    """Whether these are codes, or words of which many are new, and not short sentences."""
    sample = _sample(side)
    counts = Counter(word for text in sample for word in text.split())
    num_new = sum(count == 1 for count in counts.values())
    num_words = int(tf.size(split_words(tf.constant(sample)).values))
    has_numbers = sum(bool(re.search(r"\d\d", text)) for text in sample) > len(sample) / 2
    return num_words <= 4 * len(sample) and (has_numbers or num_new >= counts.total() / 4)


def new_subwords(settings: Settings, texts: Sides) -> list[Subwords]:
    """Those of the source and of the target, which for copying are the same."""

    def train(side: list[str]) -> Subwords:
        if settings.vocabulary_size:
            return Subwords.train(side, settings.vocabulary_size)
        return character_units(side, _tags(texts))

    return [train(texts[0] + texts[1])] * 2 if settings.is_copying else list(map(train, texts))


def _tags(texts: Sides) -> list[str]:
    """Words that recur in the sources and are not copied, such as `;PL` or ` March`, each with the
    character before it. Nothing is gained by spelling them out."""
    counts, copied = Counter[str](), Counter[str]()
    pairs = list(zip(*map(_sample, texts), strict=True))
    for source, target in pairs:
        tags = set(re.findall(r"[ ;,:|/+=<\[]\w*[^\W\d_]\w*", f" {source}"))
        counts.update(tags)
        copied.update(tag for tag in tags if tag[1:3] in target and len(tag) > 2)
    least = max(len(pairs) / 200, 3)
    common = (tag for tag, n in counts.items() if n >= least and copied[tag] < n / 4)
    return sorted(tag.replace(" ", WORD_START) for tag in common)


def with_more_words(reading: dict[str, Any], sources: list[str]) -> dict[str, Any]:
    """A trained translator's `reading`, which if it restores case learns that of the new words."""
    if not (forms := reading["usual_forms"]):
        return reading
    known = {word.upper() for word in forms}
    more = [word for word in usual_forms(sources) if word.upper() not in known]
    return reading | {"usual_forms": forms + more}


def new_reading(settings: Settings, texts: Sides) -> dict[str, Any]:
    """How to read what these pairs lack: a paragraph, a sentence in capitals, a new name or a
    literal."""
    reading: dict[str, Any] = {
        "usual_forms": [],
        "kinds_kept": [],
        "kinds_masked": [],
        "number_marks": {},
    }
    if settings.recipe == "characters":
        return reading | {"parts": "texts"}
    sources = texts[0]
    sample = _sample(sources)
    num_paragraphs = sum(split_prose(tf.constant(sample)).row_lengths().numpy() > 1)
    is_ordinary_case = sum(map(str.isupper, sample)) < len(sample) / 50
    kinds = kinds_kept(*texts)
    literals = [kind for kind in kinds if kind != "names"]
    return {
        "parts": "sentences" if num_paragraphs < len(sample) / 4 else "blocks",
        "usual_forms": usual_forms(sources) if is_ordinary_case else [],
        "kinds_kept": kinds if settings.is_copying and is_ordinary_case else literals,
        "kinds_masked": literals if settings.is_copying else [],
        "number_marks": number_marks(*texts) if "numbers" in kinds else {},
    }


def _sample(side: list[str]) -> list[str]:
    return side[:: 1 + len(side) // _SAMPLE_PAIRS]
