"""From a raw story and question to a pretrained reader's answer, in TensorFlow ops."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.pretrained.reader import MAX_STORY_TOKENS, Reading, SpanReader
from keras_attnmem.pretrained.tokenizers import tiles
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.declining import calibrated, reply, zero_where_declined
from keras_attnmem.tasks.questions import checked_question
from keras_attnmem.text.story_tokens import MAX_CHARACTERS
from keras_attnmem.text.words import CLOSERS, within_limit

SOFTENING = {True: (0.0, 0.45), False: (-1.0, 0.45)}
"""Readers are too sure of themselves. This is the Platt scaling for one that was trained to
decline, and for one that was not, chosen on the articles of SQuAD 1.1 that SQuAD 2.0 lacks."""
_SENTENCE = rf"(?s).+?(?:[.!?][{CLOSERS}]*\s+|[。！？]\s*|\n\s*|$)"


class PretrainedGraph(NamedTuple):
    """The one path of validation, `predict` and the export."""

    reader: SpanReader
    threshold: float
    calibration: Sequence[float]

    def answer(self, story: tf.Tensor, question: tf.Tensor, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        story, is_broken, is_long = within_limit(story, MAX_CHARACTERS, keep_end=False)
        question, reasons, notes = checked_question(question)
        reading = self.reader.read(tf.where(is_long, "", story), question)
        is_long |= reading.is_too_long
        limit = f"{MAX_CHARACTERS} characters or {MAX_STORY_TOKENS} tokens"
        reasons[f"the story is over {limit}"] = is_long
        reasons["the story is empty"] = (reading.spans.text == "") & ~is_long
        notes["invalid UTF-8 replaced"] |= is_broken
        notes[self.reader.cut_note] = reading.is_question_cut
        chance = calibrated(reading.spans.chance, SOFTENING[self.reader.can_decline])
        confidence = zero_where_declined(calibrated(chance, self.calibration), reasons)
        outputs = reply("answer", reading.spans.text, confidence, self.threshold, reasons, notes)
        if explain:
            outputs |= _by_sentence(story, reading)
            outputs["span"] = tf.where(outputs["answer"][:, None] == "", -1, outputs["span"])
        return outputs


def _by_sentence(story: tf.Tensor, reading: Reading) -> Arrays:
    """The sentences of the window that gave the span, and the chance that the answer starts in
    each. Those that the span joins are one."""
    spans, tokens = reading.spans, reading.windows.tokens
    starts, ends, chances = (
        tf.gather(x, spans.window).to_tensor()
        for x in (tokens.starts, tokens.ends, reading.start_chances)
    )
    last = tf.maximum(tf.reduce_max(ends, axis=1), spans.end)
    first = tf.reduce_min(tf.where(ends > 0, starts, last[:, None]), axis=1)
    window = tf.strings.substr(story, first, last - first, unit="UTF8_CHAR")
    lengths = tf.strings.length(tiles(window, _SENTENCE), unit="UTF8_CHAR")
    closes = tf.ragged.boolean_mask(lengths, lengths > 0).to_tensor()
    is_real, closes = closes > 0, first[:, None] + tf.cumsum(closes, axis=1)
    is_inside = (spans.start[:, None] < closes) & (closes < spans.end[:, None])
    kept = tf.ragged.boolean_mask(closes, is_real & ~is_inside)
    closes = tf.where(tf.sequence_mask(kept.row_lengths()), kept.to_tensor(), last[:, None])
    bounds = tf.concat([first[:, None], closes], axis=1)
    opens = bounds[:, :-1]

    stories = tf.broadcast_to(window[:, None], tf.shape(opens))
    places = opens - first[:, None], closes - opens
    sentences = tf.strings.substr(stories, *places, unit="UTF8_CHAR")
    holds = (opens[:, :, None] <= starts[:, None]) & (starts[:, None] < closes[:, :, None])
    attention = tf.reduce_sum(tf.where(holds, chances[:, None], 0.0), axis=2)
    sentence = tf.reduce_sum(tf.cast(closes <= spans.start[:, None], tf.int32), axis=1)
    offset = tf.gather(bounds, sentence, batch_dims=1)
    return {
        "sentences": sentences,
        "attention": attention[:, None],
        "span": tf.stack([sentence, spans.start - offset, spans.end - offset], axis=1),
    }
