"""From raw text to log-probabilities, next words and more text, in TensorFlow ops."""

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
from keras_attnmem.text.words import repair, without_huge

MAX_TOKENS = 1000
"""In one text given to `predict`, `score` or an export. `evaluate` has no limit."""
REFUSAL = f"refused: over {MAX_TOKENS} tokens"
ZERO = "zero probability"
MAX_BYTES = 200_000
NUM_NEXT_WORDS = 10


def is_zero(log_probs: Any) -> Any:
    """Where `log_probs` are the floor that stands for a probability of 0. Below it is the unknown
    word of an ARPA file that lists none."""
    return (log_probs < LOG_FLOOR + 1) & (log_probs > LOG_FLOOR - 0.01)


def _notes(text: tf.Tensor, ids: tf.RaggedTensor, is_long: tf.Tensor) -> Arrays:
    """Those of a status. The score of a row whose words are mostly unknown is that of `<unk>`,
    and says little of the text."""
    unknown, words = (
        tf.reduce_sum(tf.cast(flags, tf.int32), axis=1)
        for flags in (ids == UNKNOWN_WORD, ids != SENTENCE_END)
    )
    return {
        REFUSAL: is_long,
        "invalid UTF-8 replaced": repair(text) != text,
        "most words are unknown": (2 * unknown > words) & ~is_long,
    }


def score_rows(
    mixture: LanguageMixture, tokens: CorpusTokens, text: tf.Tensor, explain: bool
) -> Arrays:
    """The signatures `serving_default` and `explain`."""
    text, is_huge = without_huge(text, MAX_BYTES)
    ragged = tokens(text)
    is_long = is_huge | (ragged.row_lengths() > MAX_TOKENS)
    counts = tf.where(is_long, tf.constant(0, tf.int64), ragged.row_lengths())
    steps = tf.reduce_max(tf.pad(counts, [[0, 1]], constant_values=1))
    is_real = tf.sequence_mask(counts, steps)
    ids = ragged.to_tensor(shape=tf.stack([ragged.nrows(), steps]))
    found = mixture(tf.where(is_real, ids, -1))
    log_probs = tf.where(is_real, found["log_probs"], 0.0)
    notes = _notes(text, ragged, is_long) | {ZERO: tf.reduce_any(is_zero(log_probs), axis=1)}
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


def next_words(mixture: LanguageMixture, tokens: CorpusTokens, text: tf.Tensor) -> Arrays:
    """The signature `next_words`. Each row is read alone, so none is padded."""
    text, is_huge = without_huge(text, MAX_BYTES)
    ids, size = tokens(text), len(tokens.names)
    ends_sentence = tf.strings.regex_full_match(repair(text), r"(?s).*\S.*\n[ \t]*")
    counts = ids.row_lengths() - tf.cast(~ends_sentence, tf.int64)
    is_long = is_huge | (counts > MAX_TOKENS)
    counts, count = tf.where(is_long, tf.zeros_like(counts), counts), min(NUM_NEXT_WORDS, size - 1)

    def best(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        previous = tf.concat([[SENTENCE_END], ids[row][: counts[row]]], axis=0)
        state, every_id = mixture.initial_state(1), tf.range(size)
        found = mixture.read(previous[None], every_id[None, None], state, mixture.sharpness[None])
        chances = tf.exp(mixture.mix(found.parts)[0, 0, 0])
        return tuple(tf.math.top_k(tf.where(every_id == SENTENCE_START, -1.0, chances), count))

    specs = tf.TensorSpec([count]), tf.TensorSpec([count], tf.int32)
    rows = tf.range(ids.nrows())
    chances, words = tf.map_fn(best, rows, fn_output_signature=specs, parallel_iterations=1)
    return {
        "words": tf.where(is_long[:, None], "", tf.gather(tokens.names, words)),
        "probabilities": tf.where(is_long[:, None], 0.0, chances),
        "status": status_of(_notes(text, ids, is_long)),
    }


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
