"""Running text as the ids of a language model."""

from collections.abc import Iterable, Sequence

import tensorflow as tf

from keras_attnmem.constants import CORPUS_SYMBOLS, SENTENCE_END
from keras_attnmem.text.vocabulary import Vocabulary, by_frequency
from keras_attnmem.text.words import repair, split_words, tensorflow_text


def split_lines(text: tf.Tensor) -> tf.RaggedTensor:
    """`[batch, (lines)]`. The marks `<s>` and `</s>` end a line, as a line break does."""
    marks = r"(?:^|\s)(?:</?s>(?:\s+|$))+"
    return tf.strings.split(tf.strings.regex_replace(repair(text), marks, "\n"), "\n")


def split_tokens(lines: tf.Tensor, tokens: str) -> tf.RaggedTensor:
    """`[lines, (tokens)]`: what stands between spaces, or the words of `split_words`."""
    if tokens == "words":
        return split_words(lines)
    return tf.strings.split(tensorflow_text().normalize_utf8(repair(lines), "NFC"))


class CorpusTokens:
    """Numbers `words` after the `CORPUS_SYMBOLS`."""

    def __init__(self, words: Sequence[str], tokens: str) -> None:
        self.names, self._tokens = [*CORPUS_SYMBOLS, *words], tokens
        # The vocabulary counts from 1, and no token is white space.
        self._vocabulary = Vocabulary(["\n", " ", *words])
        self.table = self._vocabulary.table

    @staticmethod
    def commonest(tokens: Iterable[tf.RaggedTensor], size: int) -> list[str]:
        """The `size` commonest words."""
        ranked = by_frequency(tokens)
        return [word for word in ranked if word not in CORPUS_SYMBOLS][:size]

    def with_end(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        """The ids of each line's tokens, and then the end."""
        ends = tf.fill([tokens.nrows(), 1], SENTENCE_END)
        return tf.concat([self._vocabulary(tokens), ends], axis=1)

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        """`[batch, (ids)]`. Each line that has a token is followed by the end, as is empty text."""
        lines = split_lines(text)
        tokens = split_tokens(lines.values, self._tokens)
        rows = lines.value_rowids()
        is_first = rows != tf.pad(rows, [[1, 0]], constant_values=-1)[:-1]
        totals = tf.reduce_sum(lines.with_values(tokens.row_lengths()), axis=1)
        counts = (tokens.row_lengths() > 0) | (is_first & tf.gather(totals == 0, rows))
        ids = lines.with_values(self.with_end(tokens))
        return tf.ragged.boolean_mask(ids, lines.with_values(counts)).merge_dims(1, 2)
