"""Subwords: learned with SentencePiece, and run in the graph by tensorflow-text."""

import io
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.constants import UNKNOWN_ID
from keras_attnmem.errors import InputError
from keras_attnmem.text.words import repair, tensorflow_text

PAD_ID, END_ID = 0, 2
MAX_VOCABULARY_SIZE = 65_536
MAX_SUBWORDS = 256
"""In a sentence that a task reads or writes."""
WORD_START = "▁"
_MAX_TRAINING_SENTENCES = 1_000_000
_MAX_CHARACTERS = 20_000
_TRAINING: dict[str, Any] = {
    "model_type": "bpe",
    "hard_vocab_limit": False,
    "character_coverage": 1.0,
    "max_sentence_length": 2**20,
    "pad_id": PAD_ID,
    "unk_id": UNKNOWN_ID,
    "eos_id": END_ID,
    "bos_id": -1,
    # No tidy text holds these, so that a typed "<unk>" or "</s>" is plain text.
    "pad_piece": "\x01",
    "unk_piece": "\x02",
    "eos_piece": "\x03",
    "num_threads": 1,
    "minloglevel": 2,
}


def tidy(text: tf.Tensor) -> tf.Tensor:
    """`text` in Unicode's NFC, with single spaces for line breaks, tabs and control characters.
    Case, accents, no-break spaces and forms such as `m²` stay."""
    composed = tensorflow_text().normalize_utf8(repair(text), "NFC")
    spaces = rf"[ \p{{Cc}}\p{{Zl}}\p{{Zp}}\x{{FEFF}}{WORD_START}]+"
    return tf.strings.strip(tf.strings.regex_replace(composed, spaces, " "))


def with_end(ids: tf.RaggedTensor) -> tf.Tensor:
    """`ids`, each row followed by the end and then by padding."""
    rows = tf.concat([ids, tf.fill([ids.nrows(), 1], END_ID)], axis=1)
    return rows.to_tensor(shape=tf.maximum(rows.bounding_shape(), [0, 1]))


def previous_ids(target: tf.Tensor) -> tf.Tensor:
    """What a decoder has seen at each step of `target`. The end token also starts."""
    return tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=END_ID)


class Subwords:
    """A SentencePiece tokenizer, which maps text to subword ids and back in TensorFlow ops.

    Create one with `Subwords.train`. Id 0 is padding, 1 is a character that training never saw,
    and 2 ends a sentence. `len(subwords)` is the number of ids, which is the `input_dim` of an
    `Embedding`. Case and accents are kept.

    Args:
        model: A serialized SentencePiece model, as `train` makes it. To restore a tokenizer, pass
            the bytes of its attribute `model`.

    Call arguments:
        text: String tensor of shape `[batch]`, or a list of strings.

    Returns:
        A ragged `int32` tensor of shape `[batch, (tokens)]`, without the end id.

    Example:

        >>> subwords = keras_attnmem.text.Subwords.train(["A dog runs.", "The cat sits."], size=40)
        >>> ids = subwords(["The dog sits."])
        >>> subwords.join(ids).numpy().tolist()
        [b'The dog sits.']
    """

    def __init__(self, model: bytes) -> None:
        self.model = model
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.pieces = ["", "\ufffd", "", *map(processor.id_to_piece, range(3, len(processor)))]
        self.tokenizer = tensorflow_text().SentencepieceTokenizer(model)

    @classmethod
    def train(cls, texts: Iterable[str], size: int = 4000) -> "Subwords":
        """Learns byte-pair subwords from text.

        Args:
            texts: Iterable of strings. Of more than a million, an even sample is used.
            size: Number of ids, at most 65,536. A small corpus gives fewer. Every character gets
                an id, so a large alphabet gives more. Defaults to `4000`.

        Returns:
            A `Subwords` tokenizer.
        """
        return cls._train(texts, checks.integer("size", size, high=MAX_VOCABULARY_SIZE))

    @classmethod
    def _train(cls, texts: Iterable[str], size: int, **options: Any) -> "Subwords":
        given = list(texts)
        given = given[:: 1 + len(given) // _MAX_TRAINING_SENTENCES]
        # SentencePiece keeps U+2585 for itself, so that character stays unknown.
        starts = [text[:_MAX_CHARACTERS].replace("\u2585", " ") for text in given]
        tidied = tidy(tf.constant(starts, tf.string))
        lines = [line.decode() for line in tidied.numpy() if line]
        if not lines:
            raise InputError("Subwords are learned from text, and every text given is empty.")
        alphabet = set().union(*lines) - {" "}
        size = max(size, len(alphabet) + min(size, 1000) // 2 + 4)
        writer = io.BytesIO()
        with tempfile.TemporaryDirectory() as folder:
            # The one rule, a tab to a space, changes no tidy text. Without any rule at all,
            # tensorflow-text would log a line at every load.
            rules = Path(folder, "rules.tsv")
            rules.write_text("9\t20\n")
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_writer=writer,
                vocab_size=size,
                required_chars="".join(sorted(alphabet)),
                normalization_rule_tsv=str(rules),
                **_TRAINING | options,
            )
        model = writer.getvalue()
        # The model records where its rules were, and should not differ for that.
        return cls(model.replace(bytes(rules), b"-" * len(bytes(rules))))

    def __len__(self) -> int:
        """The number of ids: an `Embedding`'s `input_dim`."""
        return len(self.pieces)

    def __call__(self, text: tf.Tensor) -> tf.RaggedTensor:
        """The ids `[batch, (tokens)]` of `[batch]` strings, without an end."""
        return self.tokenizer.tokenize(tidy(tf.convert_to_tensor(text, tf.string)))

    def spell(self, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
        """Looks up the subword of each id.

        Args:
            ids: Integer tensor of any shape, dense or ragged.

        Returns:
            A string tensor of the same shape, in which `▁` stands for a space. Padding and the
                end are empty strings.
        """
        return tf.gather(np.array(self.pieces, object), ids)

    def join(self, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        """Turns ids back into text, leaving out padding and the end.

        Args:
            ids: Integer tensor of shape `[..., tokens]`, dense or ragged.

        Returns:
            A string tensor of shape `[...]`.
        """
        return join_subwords(self.spell(ids))


def character_units(texts: Iterable[str], symbols: list[str]) -> Subwords:
    """Single characters, and the `symbols`, in which `▁` stands for a space."""
    options = {"model_type": "char", "user_defined_symbols": symbols}
    return Subwords._train(texts, 2 * len(symbols) + 1000, **options)


def join_subwords(subwords: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    """The text of the subwords on the last axis."""
    joined = tf.strings.reduce_join(subwords, axis=-1)
    return tf.strings.strip(tf.strings.regex_replace(joined, f"{WORD_START}+", " "))
