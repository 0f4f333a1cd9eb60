"""The tokenizers of pretrained models, in ops that need none of ICU's data."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.text.casing import lower
from keras_attnmem.text.words import tensorflow_text

_DROPPED = r"[^\P{C}\t\n\r]|\x{FFFD}"
_SPACES = r"[\p{Z}\t\n\r]"
_PUNCTUATION = r"([\p{P}!-/:-@\[-`{-~])"
_CHINESE = (
    r"([\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}"
    r"\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])"
)
_MAX_WORD_CHARACTERS = 100
_BLANK = r"\t-\r\x{85}\p{Z}"
# GPT-2's pattern looks ahead, which RE2 cannot. These two in turn split a text as it does.
_CHUNK = f"[{_BLANK}]?[^{_BLANK}]+"
_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^{_BLANK}\pL\pN]+|[{_BLANK}]+"
_MAX_WORD_BYTES = 256
"""A longer word is merged in parts, since each merge in it takes a pass over the whole batch."""
_ID_LIMIT = 2**24


class Tokens(NamedTuple):
    """Each is `[batch, (tokens)]`."""

    ids: tf.RaggedTensor
    starts: tf.RaggedTensor
    ends: tf.RaggedTensor
    """In characters of the text as it was given."""
    opens_word: tf.RaggedTensor
    closes_word: tf.RaggedTensor


class WordPieces:
    """BERT's tokenizer: words are split at punctuation, and then into the longest known pieces."""

    def __init__(
        self,
        pieces: Sequence[str],
        unknown: str,
        lowers: bool,
        strips_accents: bool,
        splits_chinese: bool,
    ) -> None:
        self._lowers, self._strips_accents = lowers, strips_accents
        self._splits_chinese, self._unknown = splits_chinese, unknown
        ids = {piece: index for index, piece in enumerate(pieces)}
        entries = tf.lookup.KeyValueTensorInitializer(
            list(ids), list(ids.values()), tf.string, tf.int64
        )
        self.resource = tf.lookup.StaticHashTable(entries, default_value=-1)
        self._tokenizer = tensorflow_text().WordpieceTokenizer(
            self.resource,
            max_bytes_per_word=4 * _MAX_WORD_CHARACTERS,
            token_out_type=tf.int32,
            unknown_token=unknown,
        )

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        words = self._words(text)
        return words.with_values(self._pieces(words.values)[0]).merge_dims(1, 2)

    def with_offsets(self, text: tf.Tensor) -> Tokens:
        """The tokens of `[batch]` valid strings."""
        words, characters = self._words(text), tf.strings.unicode_split(text, "UTF-8")
        ids, starts, ends = self._pieces(words.values)
        # End to end, the words have the bytes that the characters become when each is normalised.
        distinct, places = tf.unique(characters.values)
        normalized = tf.strings.regex_replace(self._normalize(distinct), " ", "")
        character_of_byte = tf.repeat(
            _places_in_rows(characters), tf.gather(tf.strings.length(normalized), places)
        )
        sizes = tf.strings.length(words.values)
        before = tf.gather(tf.cumsum(sizes, exclusive=True), ids.value_rowids())
        size = tf.gather(sizes, ids.value_rowids())
        starts = tf.cast(starts.values, tf.int32)
        is_last = _places_in_rows(ids) + 1 == tf.gather(_row_lengths(ids), ids.value_rowids())
        ends = tf.where(is_last, size, tf.cast(ends.values, tf.int32))
        first, last = (tf.gather(character_of_byte, before + x) for x in (starts, ends - 1))
        rows = words.with_values(ids).merge_dims(1, 2)
        return Tokens(*map(rows.with_values, (ids.values, first, last + 1, starts == 0, is_last)))

    def _normalize(self, text: tf.Tensor) -> tf.Tensor:
        replace = tf.strings.regex_replace
        text = replace(replace(text, _DROPPED, ""), _SPACES, " ")
        if self._splits_chinese:
            text = replace(text, _CHINESE, r" \1 ")
        if self._strips_accents:
            text = replace(tensorflow_text().normalize_utf8(text, "NFD"), r"\p{Mn}", "")
        if self._lowers:  # BERT lowers letter by letter, so it writes no final sigma.
            text = lower(replace(text, "Σ", "σ"))
        return text

    def _words(self, text: tf.Tensor) -> tf.RaggedTensor:
        spaced = tf.strings.regex_replace(self._normalize(text), _PUNCTUATION, r" \1 ")
        return tf.strings.split(spaced)

    def _pieces(self, words: tf.Tensor) -> tuple[tf.RaggedTensor, ...]:
        """The ids of each word's pieces, and the bytes at which they start and end."""
        is_long = tf.strings.length(words, unit="UTF8_CHAR") > _MAX_WORD_CHARACTERS
        return self._tokenizer.tokenize_with_offsets(tf.where(is_long, self._unknown, words))


class BytePairs:
    """GPT-2's and RoBERTa's tokenizer: a word starts as bytes, and neighbours are merged in the
    order in which the merges were learned (Sennrich et al. 2016).

    Args:
        byte_ids: the id of each byte.
        merges: the ids of two pieces and of what they become, the earliest merge first.
    """

    def __init__(self, byte_ids: Sequence[int], merges: Sequence[Sequence[int]]) -> None:
        self._byte_ids = list(byte_ids)
        left, right, merged = np.array(merges, "int64").T
        ranked = np.arange(len(merged)) * _ID_LIMIT + merged
        self._no_merge = len(merged) * _ID_LIMIT
        entries = tf.lookup.KeyValueTensorInitializer(left * _ID_LIMIT + right, ranked)
        self.resource = tf.lookup.StaticHashTable(entries, default_value=self._no_merge)

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self.with_offsets(text).ids

    def with_offsets(self, text: tf.Tensor) -> Tokens:
        """The tokens of `[batch]` valid strings. A token starts after its leading space."""
        words = tiles(tiles(text, _CHUNK), _WORD).merge_dims(1, 2)
        codes = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(text), tf.uint8), tf.int32)
        spelled = tf.ragged.range(tf.strings.length(words.values))
        places = spelled.values
        parts = tf.cumsum(tf.cast(places % _MAX_WORD_BYTES == 0, tf.int32))
        ids, first = self._merge(tf.gather(tf.constant(self._byte_ids, tf.int64), codes), parts)
        last = tf.concat([first, [tf.size(codes)]], axis=0)[1:] - 1

        word = tf.gather(spelled.value_rowids(), first)
        row = tf.gather(words.value_rowids(), word)
        count = tf.cumsum(tf.cast(codes // 64 != 2, tf.int32))  # Bytes 10xxxxxx go on a character.
        earlier = tf.cumsum(tf.strings.length(text, unit="UTF8_CHAR"), exclusive=True)
        starts, ends = (tf.gather(count, x) - tf.gather(earlier, row) for x in (first, last))
        starts -= tf.cast(tf.gather(codes, first) != ord(" "), tf.int32)

        is_word = ~tf.strings.regex_full_match(words.values, f"[{_BLANK}]+")
        size = tf.gather(_row_lengths(spelled), word)
        has_space = tf.gather(tf.strings.regex_full_match(words.values, "(?s) .*"), word)
        opens = (tf.gather(places, first) <= tf.cast(has_space, tf.int32)) & (starts < ends)
        closes = tf.gather(places, last) + 1 == size
        flags = [x & tf.gather(is_word, word) for x in (opens, closes)]
        rows = tf.RaggedTensor.from_value_rowids(ids, row, words.nrows(), validate=False)
        return Tokens(*map(rows.with_values, (tf.cast(ids, tf.int32), starts, ends, *flags)))

    def _merge(self, ids: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pieces' ids and first bytes. Each pass makes the earliest merge of every word."""

        def following(x: tf.Tensor) -> tf.Tensor:
            return tf.pad(x, [[0, 1]])[1:]

        def merge_once(_: Any, ids: tf.Tensor, first: tf.Tensor) -> tuple[tf.Tensor, ...]:
            word, places = tf.gather(words, first), tf.range(tf.size(ids))
            ranked = self.resource.lookup(ids * _ID_LIMIT + following(ids))
            ranked = tf.where(word == following(word), ranked, self._no_merge)
            is_earliest = ranked == tf.gather(tf.math.segment_min(ranked, word), word)
            leftmost = tf.math.segment_min(tf.where(is_earliest, places, tf.int32.max), word)
            merges = (places == tf.gather(leftmost, word)) & (ranked < self._no_merge)
            ids = tf.where(merges, ranked % _ID_LIMIT, ids)
            kept = tf.where(~tf.pad(merges, [[1, 0]])[:-1])[:, 0]
            return tf.reduce_any(merges), tf.gather(ids, kept), tf.gather(first, kept)

        shapes = tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape([None])
        start = tf.size(ids) > 0, ids, tf.range(tf.size(ids))
        return tf.while_loop(lambda has_merged, *_: has_merged, merge_once, start, shapes)[1:]


class UnigramPieces:
    """A SentencePiece `model`, given in base 64."""

    def __init__(self, model: str) -> None:
        self.resource = tensorflow_text().SentencepieceTokenizer(base64.b64decode(model))

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self.resource.tokenize(tf.strings.regex_replace(text, r"\x{85}", " "))


def make_tokenizer(description: dict[str, Any]) -> Any:
    """That of a model's description, with its `kind` and its arguments."""
    kinds = {"wordpiece": WordPieces, "bpe": BytePairs, "unigram": UnigramPieces}
    return kinds[description["kind"]](**description["tokenizer"])


def tiles(text: Any, pattern: str) -> tf.RaggedTensor:
    """The matches of `pattern` in each string, and what lies between them, on a new last axis.
    The op would drop all after a NUL, which therefore becomes the next control character."""
    text = tf.strings.regex_replace(text, r"\x00", "\x01")
    return tensorflow_text().regex_split(text, pattern, pattern)


def _row_lengths(rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.cast(rows.row_lengths(), tf.int32)


def _places_in_rows(rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.ragged.range(_row_lengths(rows)).values
