"""From a raw question to an answer and its source, in TensorFlow ops."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.pretrained.reader import SpanReader, Spans
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.declining import calibrated, reply, zero_where_declined
from keras_attnmem.tasks.documents.memory import Found, PassageMemory, PassageReader
from keras_attnmem.tasks.questions import checked_question
from keras_attnmem.text.casing import lower

EVIDENCE = {"margin": 0.33, "closeness": 2.53, "missing": -0.81, "bias": 1.0}
"""What each counts in the log-odds that a passage's span is right, rather than none. They were
fitted by `benchmarks/documents.py calibrate`."""
NUMBER_PENALTY = 2.0
"""A reader easily takes one model's weight for another's. So a passage that lacks a number of the
question scores this much less, and if it is still the best, the confidence is halved."""


def evidence_of(found: Found, spans: Spans) -> Arrays:
    """That of `EVIDENCE`, each `[batch, passages]`."""
    return {
        "margin": tf.clip_by_value(spans.margin, -10, 10),
        "closeness": found.closeness,
        "missing": found.missing,
        "bias": tf.ones_like(found.missing),
    }


class DocumentGraph(NamedTuple):
    """The one path of `predict` and the export."""

    encode: PassageReader
    memory: PassageMemory
    reader: SpanReader
    num_passages: int
    threshold: float
    calibration: Sequence[float]

    def read(self, question: tf.Tensor) -> tuple[Found, Spans, tf.Tensor]:
        """The best passages, the best span of each, and which questions were cut."""
        found = self.memory.find(self.encode(question), self.num_passages)
        rows, count = tf.reshape(found.rows, [-1]), found.rows.shape[1]
        titles, texts = (tf.gather(x, rows) for x in (self.memory.titles, self.memory.texts))
        skipped = tf.strings.length(titles, unit="UTF8_CHAR")
        reading = self.reader.read(titles + texts, tf.repeat(question, count), skipped)
        start, end = (tf.maximum(x - skipped, 0) for x in (reading.spans.start, reading.spans.end))
        spans = reading.spans._replace(start=start, end=end)
        spans = Spans(*(tf.reshape(x, [-1, count]) for x in spans))
        return found, spans, reading.is_question_cut[::count]

    def answer(self, question: tf.Tensor, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`. The passages compete with each other and
        with no answer, and those with the same answer count together."""
        question, reasons, notes = checked_question(question)
        found, spans, notes[self.reader.cut_note] = self.read(question)
        scores = tf.add_n([EVIDENCE[name] * x for name, x in evidence_of(found, spans).items()])
        scores -= NUMBER_PENALTY * tf.cast(found.lacks_number, tf.float32)
        scores = tf.where(spans.text == "", -1e4, scores)
        best = tf.argmax(scores, axis=1, output_type=tf.int32)

        def chosen(x: tf.Tensor) -> tf.Tensor:
            return tf.gather(x, best, batch_dims=1)

        texts = tf.reshape(lower(tf.reshape(spans.text, [-1])), tf.shape(spans.text))
        chances = tf.nn.softmax(tf.pad(scores, [[0, 0], [1, 0]]))[:, 1:]
        chance = tf.reduce_sum(tf.where(texts == chosen(texts)[:, None], chances, 0.0), axis=1)
        reasons["the passages have no words"] = chosen(spans.text) == ""
        confidence = zero_where_declined(calibrated(chance, self.calibration), reasons)
        lacks_number = chosen(found.lacks_number)
        notes["the passage lacks a number of the question"] = lacks_number
        confidence = tf.where(lacks_number, confidence / 2, confidence)
        outputs = reply("answer", chosen(spans.text), confidence, self.threshold, reasons, notes)

        memory, is_declined = self.memory, outputs["answer"] == ""
        stored = {"source": memory.sources, "heading": memory.headings, "passage": memory.texts}
        for name, variable in stored.items():
            listed = tf.gather(variable, found.rows)
            outputs[name] = tf.where(is_declined, "", chosen(listed))
            outputs |= {f"{name}s": listed} if explain else {}
        if explain:
            span = tf.stack([best, chosen(spans.start), chosen(spans.end)], axis=1)
            outputs["span"] = tf.where(is_declined[:, None], -1, span)
            outputs["attention"] = tf.nn.softmax(scores)
        return outputs
