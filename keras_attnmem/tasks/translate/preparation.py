"""From the data that `fit` was given to the ids that it trains on."""

import logging
import os
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.columns import Columns
from keras_attnmem.data.held_out import validation_set
from keras_attnmem.data.pairs import PlacedPair, as_pairs
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.translate.augmentation import MadeUpWords, with_unknown_character
from keras_attnmem.tasks.translate.recipes import MAX_VOCABULARY, Sides
from keras_attnmem.tasks.translate.settings import Settings
from keras_attnmem.tasks.translate.tokenizer import MAX_BYTES, Tokenizer
from keras_attnmem.tasks.translate.training import Ids
from keras_attnmem.text.more_subwords import extended
from keras_attnmem.text.subwords import MAX_SUBWORDS, Subwords, tidy
from keras_attnmem.text.vocabulary import report_coverage
from keras_attnmem.training.arguments import FitArguments

MAX_HELD_OUT = 1000
MAX_MADE_UP = 60_000
_log = logging.getLogger(__name__)


def split(arguments: FitArguments, columns: Columns) -> tuple[list[PlacedPair], list[PlacedPair]]:
    """The pairs to train on, and those to validate on."""
    pairs = as_pairs(_training_data(arguments), arguments.encoding, columns=columns)
    if arguments.validation_data is not None:
        given = arguments.validation_data, arguments.encoding, "validation_data"
        return pairs, as_pairs(*given, columns=columns)
    train, held = arguments.hold_out(range(len(pairs)), limit=MAX_HELD_OUT)
    valid = validation_set(train, held)
    return [pairs[i] for i in sorted(train)], [pairs[i] for i in sorted(valid)]


def _training_data(arguments: FitArguments) -> Any:
    if arguments.data is not None and not arguments.files:
        return arguments.data
    if arguments.data is None and len(arguments.files) == 2:
        sides = [arguments.files["source"], arguments.files["target"]]
        if not all(isinstance(side, str | os.PathLike) for side in sides):
            raise InputError(
                "`source` and `target` are files. Give lists as zip(sources, targets)."
            )
        return sides
    raise InputError("Give either pairs (--train), or aligned files as both `source` and `target`.")


def subwords_for_new_text(
    trained: list[Subwords], texts: Sides, settings: Settings
) -> list[Subwords]:
    """Says what the `trained` subwords of each side lack, and adds what is common."""

    def extend(side: str, subwords: Subwords, lines: list[str]) -> Subwords:
        tidied = b"".join(tidy(tf.constant(lines)).numpy()).decode()
        counts = Counter(tidied.replace(" ", ""))
        report_coverage(counts, "".join(subwords.pieces), f"{side} characters")
        more = extended(subwords, lines, settings.vocabulary_size or MAX_VOCABULARY)
        if added := len(more) - len(subwords):
            _log.warning(f"Added {added:,} {side} subwords and characters that are common in it.")
        return more

    if settings.is_copying:
        return [extend("source and target", trained[0], texts[0] + texts[1])] * 2
    return list(map(extend, ("source", "target"), trained, texts))


def short_enough(tokenizer: Tokenizer, pairs: list[PlacedPair]) -> tuple[Ids, list[PlacedPair]]:
    """The ids of the pairs within the length limit, and those pairs."""
    ids, is_long = _tokenize(tokenizer, pairs)
    if is_long.any():
        limits = f"{MAX_SUBWORDS} subwords or {MAX_BYTES:,} bytes"
        problem = f"over {limits}, the first at {pairs[is_long.argmax()].place}"
        if is_long.all():
            raise InputError(f"Every pair is {problem}. Split the text into sentences.")
        _log.warning("Skipped %d of the pairs, for being %s.", is_long.sum(), problem)
    return ids, [pairs[i] for i in np.flatnonzero(~is_long)]


def with_made_up_pairs(
    ids: Ids, pairs: Sequence[Any], tokenizer: Tokenizer, settings: Settings, seed: int
) -> Ids:
    """The `ids` of `pairs`, and after them those of pairs that teach copying."""
    rng = random.Random(seed)
    change = with_unknown_character if settings.recipe == "characters" else MadeUpWords(pairs)
    drawn = rng.choices(pairs, k=min(10 * len(pairs), MAX_MADE_UP))
    more, _ = _tokenize(tokenizer, [change(pair, rng) for pair in drawn])
    return tf.concat([ids[0], more[0]], axis=0), tf.concat([ids[1], more[1]], axis=0)


def _tokenize(tokenizer: Tokenizer, pairs: Sequence[Any]) -> tuple[Ids, np.ndarray]:
    """The ids of the pairs within the length limit, and whether each pair is past it."""
    parts = [
        tokenizer.read_pairs(*(tf.constant([pair[side] for pair in batch]) for side in (0, 1)))
        for batch in in_batches(pairs, 4096)
    ]
    is_long = np.concatenate([source.is_long | target.is_long for source, target in parts])
    source, target = (tf.concat([part[side].ids for part in parts], axis=0) for side in (0, 1))
    rows = np.flatnonzero(~is_long)
    return (tf.gather(source, rows), tf.gather(target, rows)), is_long
