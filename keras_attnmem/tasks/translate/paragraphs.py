"""Cutting a text into what is translated at a time, and joining the translations."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.text.literals import TAG, Literals
from keras_attnmem.text.prose import DASH, LIST_MARK, split_blocks, split_prose
from keras_attnmem.text.subwords import tidy


class Parts(NamedTuple):
    """`texts` `[batch, (parts)]` to translate, and for each of the flat values what stands `before`
    and `after` it unchanged: the marks of a list, outer tags, and spaces."""

    texts: tf.RaggedTensor
    before: tf.Tensor
    after: tf.Tensor


def split(text: tf.Tensor, unit: str, kinds_kept: Sequence[str]) -> Parts:
    """The "sentences" or "blocks" of `[batch]` strings. One without words stays as it is."""
    parts = (split_prose if unit == "sentences" else split_blocks)(text, keeps_short_lines=True)
    tag = TAG if "markup" in kinds_kept else r"\s"
    pattern = rf"(?s)^((?:{LIST_MARK}|{tag}|\s)*)(.*?)((?:{tag}|\s)*)$"
    before, texts, after = (
        tf.strings.regex_replace(parts.values, pattern, rf"\{group}") for group in (1, 2, 3)
    )
    before += tf.strings.regex_replace(texts, rf"(?s)^({DASH})\pL.*|.*", r"\1")
    texts = tf.strings.regex_replace(texts, rf"^{DASH}(\pL)", r"\1")
    others = Literals.of(tidy(texts), kinds_kept).others()
    has_words = tf.strings.regex_full_match(others, r".*[\pL\pN].*")
    return Parts(
        parts.with_values(tf.where(has_words, texts, "")),
        tf.where(has_words, before, before + texts),
        tf.where(tf.strings.regex_full_match(parts.values, r"(?s).*[\s>]"), after, " "),
    )


def joined(found: Arrays, parts: Parts) -> Arrays:
    """What the search `found` for each of the `parts`, as one row for each text.

    Scores add up, a flag holds if it does for any part, and the k-th candidate is made of the k-th
    of each part.
    """
    sentences = parts.texts
    rows, count = sentences.value_rowids(), sentences.nrows()

    def text(translations: tf.Tensor) -> tf.Tensor:
        framed = parts.before[:, None] + translations + parts.after[:, None]
        whole = tf.strings.unsorted_segment_join(framed, rows, count)
        return tf.strings.strip(tf.strings.regex_replace(whole, "([。｡！？]) ", r"\1"))

    def total(scores: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.math.unsorted_segment_sum(scores, rows, count), IMPOSSIBLE)

    outputs = {
        name: tf.math.unsorted_segment_max(tf.cast(flags, tf.int32), rows, count) > 0
        for name, flags in found.items()
        if flags.dtype == tf.bool
    }
    outputs["translation"] = text(found["translation"][:, None])[:, 0]
    outputs["score"] = total(found["score"])
    if "attention" in found:
        outputs |= {
            "candidates": text(found["candidates"]),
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
