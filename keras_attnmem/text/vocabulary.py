"""Words to ids."""

import logging
from collections import Counter
from collections.abc import Iterable

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.constants import MAX_VOCABULARY_WORDS


class Vocabulary:
    """Numbers distinct `words` from 1. Id 0 stands for padding and for unknown words alike, so
    that models skip both.

    Call it on a string tensor, dense or ragged, in a `tf.data` pipeline or an export.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys(words))
        if not 0 < len(self.words) <= MAX_VOCABULARY_WORDS:
            expected = f"between 1 and {MAX_VOCABULARY_WORDS:,} distinct words"
            raise checks.refuse("words", expected, len(self.words))
        ids = tf.range(1, len(self.words) + 1)
        entries = tf.lookup.KeyValueTensorInitializer(tf.constant(self.words), ids)
        self.table = tf.lookup.StaticHashTable(entries, default_value=0)

    @classmethod
    def from_tokens(cls, tokens: Iterable[tf.Tensor], first: Iterable[str] = ()) -> "Vocabulary":
        """The words of `first`, then those in the tensors `tokens`, most frequent first."""
        return cls([*first, *by_frequency(tokens)])

    def __len__(self) -> int:
        """The number of ids, 0 included: an `Embedding`'s `input_dim`."""
        return len(self.words) + 1

    def __call__(self, words: tf.Tensor) -> tf.Tensor:
        return tf.ragged.map_flat_values(self.table.lookup, words)


def count_words(tokens: Iterable[tf.Tensor]) -> Counter[str]:
    """How often each word occurs in the tensors `tokens`."""
    counts: Counter[bytes] = Counter()
    for part in tokens:
        flat = part.flat_values if isinstance(part, tf.RaggedTensor) else tf.reshape(part, [-1])
        found = tf.unique_with_counts(flat)
        counts.update(dict(zip(found.y.numpy(), found.count.numpy().tolist(), strict=True)))
    return Counter({word.decode(): count for word, count in counts.items() if word})


def by_frequency(tokens: Iterable[tf.Tensor]) -> list[str]:
    """The distinct words in the tensors `tokens`, most frequent first."""
    counts = count_words(tokens)
    return sorted(counts, key=lambda word: (-counts[word], word))


def report_coverage(counts: Counter[str], known: Iterable[str], what: str = "words") -> None:
    """Says how much of a new text, whose `what` have these `counts`, is not `known`."""
    vocabulary = set(known)
    unknown = Counter({item: n for item, n in counts.items() if item not in vocabulary})
    examples = ", ".join(f"{item!r:.30}" for item, _ in unknown.most_common(5))
    logging.getLogger(__name__).warning(
        f"The trained vocabulary does not cover {unknown.total():,} of the {counts.total():,} "
        f"{what} in the new data ({unknown.total() / max(counts.total(), 1):.2%})"
        + (f", such as {examples}." if unknown else ".")
    )
