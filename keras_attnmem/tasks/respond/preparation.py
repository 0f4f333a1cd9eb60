"""From a responder's data to the metadata that it is built from."""

import base64
import collections
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.tables import Exchange
from keras_attnmem.pretrained.encoder import TextEncoder
from keras_attnmem.pretrained.names import MULTILINGUAL_ENCODER, RECOMMENDED_ENCODER
from keras_attnmem.tasks.base import Metadata
from keras_attnmem.tasks.declining import MIN_HELD_OUT
from keras_attnmem.tasks.respond import look_up
from keras_attnmem.tasks.respond.memory import messages_per_response
from keras_attnmem.tasks.respond.pairs import checked, read_pairs
from keras_attnmem.tasks.respond.settings import (
    Settings,
    TableOptions,
)
from keras_attnmem.text.ngram_features import NgramFeatures, words_of
from keras_attnmem.text.subwords import Subwords
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments

MAX_HELD_OUT = 500
SMALL_TABLE = 1000
"""With fewer pairs, n-grams have too few wordings to learn from."""
_NUM_SUBWORDS = 2000
_log = logging.getLogger(__name__)


class Split(NamedTuple):
    """All the pairs, those to train on, and those to calibrate on."""

    pairs: list[Exchange]
    train: list[Exchange]
    valid: list[Exchange]


def split(arguments: FitArguments, settings: Settings) -> Split:
    """Reads the data of `fit`."""
    pairs = checked(read_pairs(arguments.data, arguments.encoding, settings))
    if arguments.validation_data is not None:
        data, options = arguments.validation_data, TableOptions(headings=settings.headings)
        valid = read_pairs(data, arguments.encoding, settings, options, "validation_data")
        return Split(pairs, pairs, valid)
    valid = arguments.hold_out(pairs, labels=[p.response for p in pairs], limit=MAX_HELD_OUT)[1]
    if len(valid) < MIN_HELD_OUT:
        arguments.held_out, valid = [], []
    held = set(valid)
    return Split(pairs, [pair for pair in pairs if pair not in held], valid)


def with_encoder(data: Split, encoder: TextEncoder) -> Metadata:
    """That of a responder whose keys are the vectors of `encoder`."""
    if encoder.spells_out([pair.message for pair in data.pairs[:SMALL_TABLE]]):
        _log.warning(
            "The encoder spells these messages letter by letter, so it does not know their "
            f"language. Try --encoder {MULTILINGUAL_ENCODER}."
        )
    return _of_pairs(data.pairs) | {
        "features": NgramFeatures.count(in_batches([pair.message for pair in data.train])),
        "encoder": encoder.description,
        "look_up": look_up.WITH_ENCODER._asdict(),
    }


def with_network(data: Split, mode: str, inherited: Metadata | None) -> Metadata:
    """That of a responder whose keys are learned. It keeps an `inherited` vocabulary."""
    counts = collections.Counter(pair.response for pair in data.train)
    # The keys are trusted as far as they could be learned: from messages that share a response.
    trust = sum(count for count in counts.values() if count > 1) / len(data.train)
    if inherited:
        trust = max(trust, inherited["key_trust"])
        metadata = {key: inherited[key] for key in ("features", "subwords") if key in inherited}
    else:
        metadata = {"features": NgramFeatures.count(in_batches([p.message for p in data.train]))}
        if mode == "generate":
            model = Subwords.train(counts, _NUM_SUBWORDS).model
            metadata["subwords"] = base64.b64encode(model).decode()
        elif len(data.pairs) < SMALL_TABLE:
            _log.warning(
                "This matches spelling alone. To match meaning, which a small table needs, add "
                f"--encoder {RECOMMENDED_ENCODER} (a download of 90 MB)."
            )
    method = look_up.WITHOUT_ENCODER._replace(key_vote=trust * look_up.WITHOUT_ENCODER.key_vote)
    return metadata | _of_pairs(data.pairs) | {"key_trust": trust, "look_up": method._asdict()}


def _of_pairs(pairs: list[Exchange]) -> Metadata:
    """The kind of table is settled once, so that no edit moves the threshold."""
    return {"pairs": pairs, "has_several_wordings": messages_per_response(pairs) > 1}


def report_new_words(pairs: Sequence[Exchange], features: NgramFeatures) -> None:
    """Says how much of `pairs` an inherited vocabulary lacks."""
    words = count_words(map(words_of, in_batches([pair.message for pair in pairs])))
    report_coverage(words, features.known_words(list(words)))


def report_dropped(before: Sequence[Any], pairs: Sequence[Exchange]) -> None:
    """Says how many of the pairs of the task to start from are not among `pairs`."""
    if dropped := {Exchange(*pair) for pair in before} - set(pairs):
        _log.warning(
            f"The new data becomes the memory, and lacks {len(dropped):,} of the "
            f"{len(before):,} stored pairs. To keep them, train on both, or `add` them."
        )
