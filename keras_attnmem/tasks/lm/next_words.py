"""The likeliest next words of raw text, in TensorFlow ops."""

import tensorflow as tf

from keras_attnmem.constants import SENTENCE_END, SENTENCE_START
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.lm.inference import MAX_BYTES, MAX_TOKENS, REFUSAL, UNKNOWN, mostly_unknown
from keras_attnmem.tasks.lm.mixture import LanguageMixture
from keras_attnmem.text.corpus_tokens import CorpusTokens
from keras_attnmem.text.status import status_of
from keras_attnmem.text.words import repair

NUM_WORDS = 10


def next_words(mixture: LanguageMixture, tokens: CorpusTokens, text: tf.Tensor) -> Arrays:
    """The signature `next_words`. Each row is read alone, so none is padded."""
    is_huge = tf.strings.length(text) > MAX_BYTES
    text = tf.where(is_huge, "", text)
    ids, size = tokens(text), len(tokens.names)
    ends_sentence = tf.strings.regex_full_match(repair(text), r"(?s).*\S.*\n[ \t]*")
    counts = ids.row_lengths() - tf.cast(~ends_sentence, tf.int64)
    is_long = is_huge | (counts > MAX_TOKENS)
    counts, count = tf.where(is_long, tf.zeros_like(counts), counts), min(NUM_WORDS, size - 1)

    def best(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        previous = tf.concat([[SENTENCE_END], ids[row][: counts[row]]], axis=0)
        state, every_id = mixture.initial_state(1), tf.range(size)
        parts = mixture.read(previous[None], every_id[None, None], state, mixture.sharpness[None])[
            0
        ]
        chances = tf.where(every_id == SENTENCE_START, -1.0, tf.exp(mixture.mix(parts)[0, 0, 0]))
        return tuple(tf.math.top_k(chances, count))

    specs = tf.TensorSpec([count]), tf.TensorSpec([count], tf.int32)
    rows = tf.range(ids.nrows())
    chances, words = tf.map_fn(best, rows, fn_output_signature=specs, parallel_iterations=1)
    notes = {
        REFUSAL: is_long,
        "invalid UTF-8 replaced": repair(text) != text,
        UNKNOWN: mostly_unknown(ids) & ~is_long,
    }
    return {
        "words": tf.where(is_long[:, None], "", tf.gather(tokens.names, words)),
        "probabilities": tf.where(is_long[:, None], 0.0, chances),
        "status": status_of(notes),
    }
