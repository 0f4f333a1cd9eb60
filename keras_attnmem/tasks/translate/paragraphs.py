"""Joining the translations of a paragraph's sentences."""

import tensorflow as tf

from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.signature import Arrays


def joined(found: Arrays, sentences: tf.RaggedTensor) -> Arrays:
    """What the search `found` for each of `sentences`, as one row for each paragraph.

    Scores add up, a flag holds if it does for any sentence, and the k-th candidate is made of the
    k-th of each sentence. Line breaks between sentences are kept.
    """
    rows, count = sentences.value_rowids(), sentences.nrows()
    breaks = tf.strings.regex_replace(sentences.values, r"(?s)^.*\S|[^\n]", "")
    gaps = tf.where(breaks == "", " ", breaks)

    def text(parts: tf.Tensor, gaps: tf.Tensor) -> tf.Tensor:
        whole = tf.strings.unsorted_segment_join(parts + gaps, rows, count)
        return tf.strings.strip(tf.strings.regex_replace(whole, "([。｡！？]) ", r"\1"))

    def total(scores: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.math.unsorted_segment_sum(scores, rows, count), IMPOSSIBLE)

    outputs = {
        name: tf.math.unsorted_segment_max(tf.cast(flags, tf.int32), rows, count) > 0
        for name, flags in found.items()
        if flags.dtype == tf.bool
    }
    outputs |= {"translation": text(found["translation"], gaps), "score": total(found["score"])}
    if "attention" in found:
        outputs |= {
            "candidates": text(found["candidates"], gaps[:, None]),
            "candidate_scores": total(found["candidate_scores"]),
            **_attention(found, sentences),
        }
    return outputs


def _attention(found: Arrays, sentences: tf.RaggedTensor) -> Arrays:
    """The tokens of both sides, and the sentences' attention along a diagonal. All their ends
    share the last column, and the last sentence's end has the last row."""
    rows = sentences.value_rowids()
    target, steps, is_step = _in_a_row(found["target_tokens"], sentences)
    source, slots, _ = _in_a_row(found["source_tokens"], sentences)
    places = tf.where((found["attention"] > 0) & is_step[:, :, None])
    sentence, step, slot = tf.unstack(places, axis=1)
    index = [
        tf.gather(rows, sentence),
        tf.gather_nd(steps, tf.stack([sentence, step], axis=1)),
        tf.gather_nd(slots, tf.stack([sentence, slot], axis=1)),
    ]
    shape = [sentences.nrows(), *(tf.shape(x, tf.int64)[1] for x in (target, source))]
    weights = tf.scatter_nd(tf.stack(index, 1), tf.gather_nd(found["attention"], places), shape)
    return {"source_tokens": source, "target_tokens": target, "attention": weights}


def _in_a_row(tokens: tf.Tensor, sentences: tf.RaggedTensor) -> tuple[tf.Tensor, ...]:
    """Each paragraph's tokens and one end; the place there of each of `tokens`; and whether that
    place is the token's own."""
    rows, is_token = sentences.value_rowids(), tokens != ""
    kept = tf.ragged.boolean_mask(tokens, is_token)
    whole = sentences.with_values(kept).merge_dims(1, 2)
    before = kept.row_starts() - tf.gather(whole.row_starts(), rows)
    places = before[:, None] + tf.range(tf.shape(tokens, tf.int64)[1])
    places = tf.where(is_token, places, tf.gather(whole.row_lengths(), rows)[:, None])
    is_last = tf.range(tf.size(rows, tf.int64)) == tf.gather(sentences.row_limits(), rows) - 1
    return tf.pad(whole.to_tensor(), [[0, 0], [0, 1]]), places, is_token | is_last[:, None]
