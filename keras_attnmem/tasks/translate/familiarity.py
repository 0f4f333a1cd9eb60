"""Telling a source from text of another kind, such as another language or gibberish."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.text.casing import lower
from keras_attnmem.text.literals import PATTERNS, Literals
from keras_attnmem.text.subwords import tidy

FLAGGED_SHARE = 0.01
"""Of sources like those of training."""
_BUCKETS, _ORDER = 2**15, 4
_SAMPLE, _LEAST_HELD_OUT = 100_000, 200
_PRIOR_CHARACTERS = 10
"""A short text is judged as if so many ordinary characters were added to it."""
_LEAST_LIMIT = 0.5
"""Where the sources are all alike, a small difference is still no other kind of text."""
_PRIOR_COUNT = 5.0
_ANY_CHARACTER = 1e-4


class Familiarity(NamedTuple):
    """An interpolated model of the sources' character n-grams, which it knows by their hashes.
    Names and literals are left out, since any text has new ones."""

    buckets: Sequence[int]
    counts: Sequence[int]
    usual_surprise: float = 0.0
    """-log p of a character, on average."""
    limit: float = 0.0

    @classmethod
    def fit(cls, train: Sequence[str], held_out: Sequence[str]) -> "Familiarity":
        """Counts `train`, and sets the limit on `held_out` and every tenth of `train`."""
        sample = list(dict.fromkeys(train[:: 1 + len(train) // _SAMPLE]))
        if len(sample) >= _LEAST_HELD_OUT:
            held_out = [*held_out, *sample[::10]]
            del sample[::10]
        counts = np.zeros(_BUCKETS, "int64")
        for batch in in_batches(sample, 4096):
            ngrams = _ngrams(_words(tf.constant(batch))).flat_values
            counts += np.bincount(np.ravel(ngrams[:, : _ORDER + 1]), minlength=_BUCKETS)
        model = cls(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist())
        surprises = model._surprises(_words(tf.constant(held_out)))
        usual = np.sum(surprises.values) / max(len(surprises.values), 1)
        model = model._replace(usual_surprise=float(usual))
        limit = np.quantile(model._excess(surprises), 1 - FLAGGED_SHARE, method="higher")
        return model._replace(limit=max(float(limit), _LEAST_LIMIT))

    def is_unlike(self, text: tf.Tensor) -> tf.Tensor:
        """For `[batch]` strings. So is one that has the same word four times in a row."""
        words = _words(text)
        runs = tf.strings.ngrams(words, 3)
        is_repeated = tf.reduce_any(runs[:, 1:] == runs[:, :-1], axis=1)
        return is_repeated | (self._excess(self._surprises(words)) > self.limit)

    def _excess(self, surprises: tf.RaggedTensor) -> tf.Tensor:
        length = tf.cast(surprises.row_lengths(), tf.float32)
        return tf.reduce_sum(surprises - self.usual_surprise, axis=1) / (length + _PRIOR_CHARACTERS)

    def _surprises(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        """`[batch, (characters)]`."""
        buckets, totals = np.array(self.buckets, "int32"), np.array(self.counts, "float32")
        table = tf.scatter_nd(buckets[:, None], totals, [_BUCKETS])
        ngrams = _ngrams(words)
        counts = tf.gather(table, ngrams.values)
        chance: Any = _ANY_CHARACTER
        for order in range(1, _ORDER + 1):
            context = counts[:, 0 if order == 1 else _ORDER + order - 1]
            seen = tf.minimum(counts[:, order], context)
            chance = (seen + _PRIOR_COUNT * chance) / (context + _PRIOR_COUNT)
        return ngrams.with_values(-tf.math.log(chance))


def _words(text: tf.Tensor) -> tf.RaggedTensor:
    """In lower case. Those with a capital are left out where there are others."""
    text = Literals.of(tidy(text), list(PATTERNS)).others()
    text = tf.strings.regex_replace(tf.strings.regex_replace(text, "’", "'"), r"[^\pL\pM']+", " ")
    common = tf.strings.regex_replace(text, r"\p{Lu}\S+", "")
    has_common = tf.strings.regex_full_match(common, r".*\pL.*")
    return tf.strings.split(lower(tf.where(has_common, common, text)))


def _ngrams(words: tf.RaggedTensor) -> tf.RaggedTensor:
    """`[batch, (characters), 2 × order]`: the buckets of the n-grams that end at each character,
    from n = 0, and then of those that end before it, from n = 1."""
    text = tf.strings.unsorted_segment_join(words.values + " ", words.value_rowids(), words.nrows())
    characters = tf.strings.unicode_split(text, "UTF-8")
    ngrams = [tf.zeros_like(characters.values), characters.values]
    for _ in range(_ORDER - 1):
        ngrams.append(_before(ngrams[-1], characters) + characters.values)
    contexts = [_before(ngram, characters) for ngram in ngrams[1:-1]]
    buckets = tf.strings.to_hash_bucket_fast(tf.stack(ngrams + contexts, axis=1), _BUCKETS)
    return characters.with_values(buckets)


def _before(ngrams: tf.Tensor, layout: tf.RaggedTensor) -> tf.Tensor:
    """For each of the flat values, the one before it in its row. A space starts a row."""
    places = tf.ragged.range(layout.row_lengths()).values
    return tf.where(places == 0, " ", tf.concat([[" "], ngrams], axis=0)[:-1])
