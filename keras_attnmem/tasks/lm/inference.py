"""From raw text to log-probabilities and to more text, in TensorFlow ops."""

from typing import Any

import tensorflow as tf

from keras_attnmem import search
from keras_attnmem.constants import SENTENCE_END, SENTENCE_START, UNKNOWN_WORD
from keras_attnmem.models.ngram_model import LOG_FLOOR
from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.lm.mixture import LanguageMixture, State
from keras_attnmem.text.corpus_tokens import CorpusTokens
from keras_attnmem.text.status import status_of
from keras_attnmem.text.words import repair

MAX_TOKENS = 1000
"""In one text given to `predict`, `score` or an export. `evaluate` has no limit."""
REFUSAL = f"refused: over {MAX_TOKENS} tokens"
ZERO = "zero probability"
UNKNOWN = "most words are unknown"
MAX_BYTES = 200_000


def is_zero(log_probs: Any) -> Any:
    """Where `log_probs` are the floor that stands for a probability of 0. Below it is the unknown
    word of an ARPA file that lists none."""
    return (log_probs < LOG_FLOOR + 1) & (log_probs > LOG_FLOOR - 0.01)


def mostly_unknown(ids: tf.RaggedTensor) -> tf.Tensor:
    """For each row. Its score is then that of `<unk>`, and says little of the text."""
    unknown, words = (
        tf.reduce_sum(tf.cast(flags, tf.int32), axis=1)
        for flags in (ids == UNKNOWN_WORD, ids != SENTENCE_END)
    )
    return 2 * unknown > words


def score_rows(
    mixture: LanguageMixture, tokens: CorpusTokens, text: tf.Tensor, explain: bool
) -> Arrays:
    """The signatures `serving_default` and `explain`."""
    is_huge = tf.strings.length(text) > MAX_BYTES
    text = tf.where(is_huge, "", text)
    ragged = tokens(text)
    is_long = is_huge | (ragged.row_lengths() > MAX_TOKENS)
    counts = tf.where(is_long, tf.constant(0, tf.int64), ragged.row_lengths())
    steps = tf.reduce_max(tf.pad(counts, [[0, 1]], constant_values=1))
    is_real = tf.sequence_mask(counts, steps)
    ids = ragged.to_tensor(shape=tf.stack([ragged.nrows(), steps]))
    found = mixture(tf.where(is_real, ids, -1))
    log_probs = tf.where(is_real, found["log_probs"], 0.0)
    notes = {
        REFUSAL: is_long,
        "invalid UTF-8 replaced": repair(text) != text,
        UNKNOWN: mostly_unknown(ragged) & ~is_long,
        ZERO: tf.reduce_any(is_zero(log_probs), axis=1),
    }
    outputs = {
        "log_prob": tf.where(is_long, -1e30, tf.reduce_sum(log_probs, axis=1)),
        "num_tokens": counts,
        "status": status_of(notes),
    }
    if explain:
        outputs["tokens"] = tf.where(is_real, tf.gather(tokens.names, ids), "")
        outputs["token_log_probs"] = log_probs
        outputs["attention"] = tf.where(is_real[:, :, None], found["attention"], 0.0)
    return outputs


def continuation(
    mixture: LanguageMixture, previous: list[int], size: int, **sampling: Any
) -> list[int]:
    """Ids drawn to follow `previous`, up to the sentence's end, from a vocabulary of `size`.
    `sampling` goes to `search.sample`."""
    # The end is the least impossible, for where the counts allow nothing but the unknown word.
    lowest = tf.one_hot(SENTENCE_END, size, IMPOSSIBLE / 2, IMPOSSIBLE)

    def step(ids: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        log_probs, state = mixture.step(ids[:, None], state, size)
        return tf.where(is_zero(log_probs), lowest, log_probs), state

    state = mixture.initial_state(1)
    if previous[:-1]:
        _, state = mixture.step([previous[:-1]], state, size)
    found = search.sample(
        step,
        state,
        start_id=previous[-1],
        end_id=SENTENCE_END,
        banned_ids=(UNKNOWN_WORD, SENTENCE_START),
        **sampling,
    )
    return found.ids[0, : found.lengths[0]].numpy().tolist()
