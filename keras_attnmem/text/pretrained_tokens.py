"""The tokenizers of pretrained sentence encoders, in ops that need none of ICU's data."""

import base64
from collections.abc import Sequence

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
        replace = tf.strings.regex_replace
        text = replace(replace(text, _DROPPED, ""), _SPACES, " ")
        if self._splits_chinese:
            text = replace(text, _CHINESE, r" \1 ")
        if self._strips_accents:
            text = replace(tensorflow_text().normalize_utf8(text, "NFD"), r"\p{Mn}", "")
        if self._lowers:  # BERT lowers letter by letter, so it writes no final sigma.
            text = lower(replace(text, "Σ", "σ"))
        words = tf.strings.split(replace(text, _PUNCTUATION, r" \1 "))
        is_long = tf.strings.length(words.values, unit="UTF8_CHAR") > _MAX_WORD_CHARACTERS
        pieces = self._tokenizer.tokenize(tf.where(is_long, self._unknown, words.values))
        return words.with_values(pieces).merge_dims(1, 2)


class UnigramPieces:
    """A SentencePiece `model`, given in base 64."""

    def __init__(self, model: str) -> None:
        self.resource = tensorflow_text().SentencepieceTokenizer(base64.b64decode(model))

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self.resource.tokenize(tf.strings.regex_replace(text, r"\x{85}", " "))
