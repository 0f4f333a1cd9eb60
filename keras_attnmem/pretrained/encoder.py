"""A pretrained sentence encoder, from raw text to a vector."""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.pretrained.network import BertEncoder
from keras_attnmem.pretrained.tokenizers import make_tokenizer
from keras_attnmem.text.casing import lower
from keras_attnmem.text.ngram_features import readable

_UNRELATED = [
    "Why do leaves turn red?",
    "the goalkeeper dropped it",
    "Add two eggs and stir.",
    "is jupiter bigger than saturn",
    "She has played the cello for years.",
    "Who built the pyramids?",
    "my neighbour's goat escaped",
    "Prime numbers never run out.",
    "when did the war end",
    "Copper conducts heat well.",
    "Can penguins taste salt?",
    "a poem about the sea",
    "The senate voted twice.",
    "how do I knit a sleeve",
    "It snowed on the pass.",
    "What does this verb mean?",
    "chess openings",
    "I dreamt of a lighthouse.",
    "Where do eels breed?",
    "paint the fence blue",
    "The plot made no sense.",
    "Do magnets wear out?",
    "grandmother's wedding",
    "Which glacier is the longest?",
]


class TextEncoder:
    """A tokenizer and its network, from a `description` that JSON holds; see `read_encoder`."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description, self.max_tokens = description, description["max_tokens"]
        self.tokenizer = make_tokenizer(description)
        self.network = BertEncoder(**description["network"])
        self.width = description["width"]

    def tokenize(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """The ids of `[batch]` strings, between the start and the end, and which rows were cut."""
        text = self.description["prompt"] + readable(text)
        if self.description["lowers"]:
            text = lower(text)
        ids, most = self.tokenizer(text), self.max_tokens - 2
        start, end = (tf.fill([ids.nrows(), 1], i) for i in self.description["ends"])
        return tf.concat([start, ids[:, :most], end], axis=1), ids.row_lengths() > most

    def __call__(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """`[batch, width]`: the vectors that sentence-transformers gives."""
        shape = tf.maximum(ids.bounding_shape(), [0, 1])
        padded = ids.to_tensor(shape=shape)
        vectors = self.network(padded, tf.sequence_mask(ids.row_lengths(), shape[1]))
        return tf.ensure_shape(vectors[:, : self.width], [None, self.width])

    def meanings(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Unit vectors, without what those of all texts share, and which rows were cut. A vector
        shrinks with the share of its tokens that are unknown, since those all look alike."""
        ids, is_cut = self.tokenize(tf.strings.regex_replace(text, "_", " "))
        centred = tf.math.l2_normalize(self(ids), axis=1) - self.description["centre"]
        num_unknown = tf.reduce_sum(tf.cast(ids == self.description["unknown"], tf.float32), axis=1)
        known = 1 - num_unknown / tf.cast(tf.maximum(ids.row_lengths() - 2, 1), tf.float32)
        return tf.math.l2_normalize(centred, axis=1) * known[:, None], is_cut

    def spells_out(self, texts: list[str]) -> bool:
        """Whether it splits the words of `texts` into letters, as in a script new to it."""
        words = [w for text in texts for w in text.split() if w.isalpha() and 3 < len(w) < 20]
        words = [word for word in words if not "\u2e80" <= word[0] <= "\u9fff"]
        if len(words) < len(texts) / 2:
            return False
        ids = self.tokenizer(tf.constant(words))
        unknown = tf.reduce_any(ids == self.description["unknown"], axis=1).numpy()
        is_spelled = ids.row_lengths().numpy() >= 0.8 * np.array(list(map(len, words)))
        return bool(np.mean(unknown | is_spelled) > 0.5)

    def find_centre(self) -> None:
        """Encoders differ in the cosine of unrelated texts, from 0 to 0.8. Measured from the mean
        of such texts it is about 0 for all, so one default calibration serves them."""
        vectors = tf.math.l2_normalize(self(self.tokenize(tf.constant(_UNRELATED))[0]), axis=1)
        self.description["centre"] = tf.reduce_mean(vectors, axis=0).numpy().tolist()
