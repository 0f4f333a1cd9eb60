"""The passages as a key-value memory, which a question addresses by meaning and by words."""

import math
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.data.passages import Passage
from keras_attnmem.pretrained.encoder import TextEncoder
from keras_attnmem.tasks.editable import TextReader
from keras_attnmem.text.ngram_features import NUM_HASHES, counted, hashed, plain, words_of

SATURATION, LENGTH_WEIGHT = 1.2, 0.75
"""k₁ and b of BM25 (Robertson & Zaragoza 2009)."""
WORDS_WEIGHT = 0.75
"""Of BM25, as a share of the question's own weight, beside the cosine of the meanings."""
STEM_LETTERS = 6
MAX_TITLE_CHARACTERS = 300
LARGE_SIZE = 2000
"""From so many passages on, a missing word counts no more."""
_FUNCTION_WORDS = (
    "what|which|who|whom|whose|when|where|why|how|much|many|do|does|did|is|are|was|were|be|been|"
    "has|have|had|can|could|should|would|will|i|my|me|we|our|you|your|it|its|a|an|the|of|to|s"
)
"""Questions have them more than documents do, so their rarity would mislead."""


class Encodings(NamedTuple):
    """A row for each text."""

    terms: tf.RaggedTensor
    """The distinct stems as hashes, which are odd for numbers."""
    counts: tf.RaggedTensor
    meanings: tf.Tensor


class PassageReader(TextReader):
    """Encodes passages and questions alike."""

    columns = Encodings

    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder = encoder

    def __call__(self, text: tf.Tensor) -> Encodings:
        words = plain(words_of(tf.strings.regex_replace(text, r"\pN+", r" \0 ")))
        words = tf.ragged.boolean_mask(words, ~tf.strings.regex_full_match(words, _FUNCTION_WORDS))
        is_number = tf.strings.regex_full_match(words.values, r"\pN+")
        singular = tf.strings.regex_replace(words.values, r"^(\pL\pL[^s])s$", r"\1")
        stems = tf.strings.substr(singular, 0, STEM_LETTERS, unit="UTF8_CHAR")
        hashes = hashed(tf.where(is_number, words.values, stems), is_odd=is_number)
        terms, counts = counted(words.with_values(hashes))
        return Encodings(terms, terms.with_values(counts), self._encoder.meanings(text)[0])


def title_of(passage: Passage) -> str:
    """The folders, the file's name and the headings, which are read before the passage."""
    path, heading = PurePosixPath(passage.source), _spaced(passage.heading).casefold()
    names = map(_spaced, [*path.parent.parts, path.stem])
    parts = [*(name for name in names if name.casefold() not in heading), passage.heading]
    return ": ".join(filter(None, parts))[-MAX_TITLE_CHARACTERS:] + ". "


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip()


def with_titles(passages: Sequence[Passage]) -> list[str]:
    """What is encoded and read."""
    return [title_of(passage) + passage.text for passage in passages]


class Found(NamedTuple):
    """The best passages for each question, `[batch, passages]`."""

    rows: tf.Tensor
    closeness: tf.Tensor
    """The cosine of the meanings."""
    bm25: tf.Tensor
    """As a share of the weight of the question's words."""
    missing: tf.Tensor
    """The share of that weight which the passage lacks, times the logarithm of the memory's size.
    A few passages lack most words, so there that is little sign of another topic."""
    lacks_number: tf.Tensor
    """Whether the question has a number that the passage has not."""


class PassageMemory(tf.Module):
    """The passages, their meanings and an inverted index, as variables, so that an export holds
    them."""

    def __init__(self, passages: Sequence[Passage], encodings: Encodings) -> None:
        def stored(value: object) -> tf.Variable:
            return tf.Variable(value, trainable=False)

        self.size = len(passages)
        self.sources, self.headings, self.texts = map(
            stored, map(list, zip(*passages, strict=True))
        )
        self.titles = stored(list(map(title_of, passages)))
        self.keys = stored(encodings.meanings)

        order = np.argsort(encodings.terms.values.numpy(), kind="stable")
        rows, counts = encodings.terms.value_rowids().numpy(), encodings.counts.values.numpy()
        terms, starts = np.unique(encodings.terms.values.numpy()[order], return_index=True)
        lengths = np.bincount(rows, counts, self.size)
        damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths / (lengths.mean() or 1))
        weights = counts * (SATURATION + 1) / (counts + damping[rows])
        # A last term, which no passage has, stands for every unknown one.
        self.terms = stored(np.append(terms, NUM_HASHES))
        self.splits = stored(np.append(starts, [len(order)] * 2))
        self.rows, self.weights = stored(rows[order]), stored(weights[order].astype("float32"))

    def find(self, asked: Encodings, count: int) -> Found:
        """The `count` best passages, the best first."""
        terms, questions = asked.terms.values, asked.terms.value_rowids()
        batch = asked.terms.nrows()
        places = tf.searchsorted(self.terms, terms)
        places = tf.where(tf.gather(self.terms, places) == terms, places, self.terms.shape[0] - 1)
        postings = tf.ragged.range(*(tf.gather(self.splits, places + x) for x in (0, 1)))
        holders = tf.cast(postings.row_lengths(), tf.float32)
        idf = tf.math.log1p((self.size - holders + 0.5) / (holders + 0.5))
        shares = idf / tf.gather(tf.math.unsorted_segment_sum(idf, questions, batch), questions)
        is_number = tf.cast(terms % 2, tf.float32)

        term = postings.value_rowids()
        cells = tf.gather(questions, term) * self.size + tf.gather(self.rows, postings.values)

        def by_passage(values: tf.Tensor) -> tf.Tensor:
            sums = tf.math.unsorted_segment_sum(values, cells, batch * self.size)
            return tf.reshape(sums, [-1, self.size])

        bm25 = by_passage(tf.gather(shares, term) * tf.gather(self.weights, postings.values))
        coverage, numbers = (by_passage(tf.gather(x, term)) for x in (shares, is_number))
        lacks_number = numbers < tf.math.unsorted_segment_sum(is_number, questions, batch)[:, None]
        closeness = tf.matmul(asked.meanings, self.keys, transpose_b=True)
        rows = tf.math.top_k(closeness + WORDS_WEIGHT * bm25, min(count, self.size)).indices
        missing = (1 - coverage) * math.log1p(min(self.size, LARGE_SIZE))
        columns = closeness, bm25, missing, lacks_number
        return Found(rows, *(tf.gather(x, rows, batch_dims=1) for x in columns))
