"""Words to ids."""

from collections import Counter
from collections.abc import Iterable

import tensorflow as tf

from keras_attnmem import checks

MAX_WORDS = 1_000_000


class Vocabulary:
    """Numbers distinct `words` from 1. Id 0 stands for padding and for unknown words alike, so
    that models skip both.

    Call it on a string tensor, dense or ragged, in a `tf.data` pipeline or an export.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(dict.fromkeys(words))
        if not 0 < len(self.words) <= MAX_WORDS:
            expected = f"between 1 and {MAX_WORDS:,} distinct words"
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


def by_frequency(tokens: Iterable[tf.Tensor]) -> list[str]:
    """The distinct words in the tensors `tokens`, most frequent first."""
    counts: Counter[bytes] = Counter()
    for part in tokens:
        flat = part.flat_values if isinstance(part, tf.RaggedTensor) else tf.reshape(part, [-1])
        found = tf.unique_with_counts(flat)
        counts.update(dict(zip(found.y.numpy(), found.count.numpy().tolist(), strict=True)))
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return [word.decode() for word in ranked if word]
