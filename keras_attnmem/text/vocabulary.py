"""Words to ids."""

import logging
from collections import Counter
from collections.abc import Iterable

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.constants import MAX_VOCABULARY_WORDS


class Vocabulary:
    """Maps words to integer ids, in a `tf.data` pipeline or in an export.

    The words are numbered from 1, in the order given. Id 0 stands for padding and for unknown
    words alike, so that models skip both. `len(vocabulary)` is the number of ids, including 0,
    which is the `input_dim` of an `Embedding`.

    Args:
        words: Iterable of strings, with at least one. A repeated word keeps its first id. To
            collect the words from text, use `from_tokens`.

    Call arguments:
        words: String tensor of any shape, dense or ragged, such as the result of `split_words`.

    Returns:
        An `int32` tensor of the same shape.

    Example:

        >>> vocabulary = keras_attnmem.text.Vocabulary(["where", "is", "mary"])
        >>> words = keras_attnmem.text.split_words(["Where is John?", "Mary!"])
        >>> vocabulary(words).to_list(), len(vocabulary)
        ([[1, 2, 0], [3]], 4)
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
        """Creates the vocabulary of some text, with the most frequent words first.

        Args:
            tokens: Iterable of string tensors of words, each of any shape, dense or ragged.
            first: Words that take the first ids, whether or not they occur. Defaults to `()`.

        Returns:
            A `Vocabulary`.

        Example:

            >>> words = keras_attnmem.text.split_words(["a dog sees a cat"])
            >>> keras_attnmem.text.Vocabulary.from_tokens([words], first=["yes"]).words
            ['yes', 'a', 'cat', 'dog', 'sees']
        """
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
