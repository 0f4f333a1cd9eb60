"""Adding subwords for a new kind of text, without changing the id of any."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from keras_attnmem.text.subwords import MAX_VOCABULARY_SIZE, Subwords

MIN_COUNT = 100
"""A subword that is rarer in the new text would not be learned better than its parts are known."""
_SAMPLE_LINES = 50_000


def extended(subwords: Subwords, texts: Sequence[str], size: int) -> Subwords:
    """`subwords`, and after them those that are common among the `size` that `texts` would get.
    They merge last, so a text is split as before and then joined further."""
    sample = texts[:: 1 + len(texts) // _SAMPLE_LINES]
    own = Subwords.train(sample, size)
    in_sample = np.bincount(own(tf.constant(sample)).values, minlength=len(own))
    counts = in_sample * len(texts) / len(sample)
    known, model = set(subwords.pieces), ModelProto.FromString(subwords.model)
    common = [
        p for p, n in zip(own.pieces, counts, strict=True) if n >= MIN_COUNT and p not in known
    ]
    # A subword is only ever reached by merging its parts, so those are needed too.
    joined = " ".join(common)
    new = [piece for piece in own.pieces if piece not in known and piece in joined]
    if model.trainer_spec.model_type == model.trainer_spec.CHAR:
        new = [piece for piece in own.pieces if piece not in known and len(piece) == 1]
    lowest = min(piece.score for piece in model.pieces)
    for rank, piece in enumerate(new[: max(MAX_VOCABULARY_SIZE - len(subwords), 0)], 1):
        model.pieces.add(piece=piece, score=lowest - rank)
    return Subwords(model.SerializeToString()) if new else subwords


def parts_of_new(old: Subwords, new: Subwords) -> list[list[int]]:
    """For each subword that `new` has added, the ids with which `old` spells it."""
    model = ModelProto.FromString(old.model)
    model.normalizer_spec.add_dummy_prefix = False
    model.normalizer_spec.remove_extra_whitespaces = False
    added = tf.constant(new.pieces[len(old) :], tf.string)
    return Subwords(model.SerializeToString()).tokenizer.tokenize(added).to_list()
