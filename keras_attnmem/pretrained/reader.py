"""A pretrained reader, from a raw story and question to the span that answers it."""

import logging
from typing import Any, NamedTuple

import tensorflow as tf

from keras_attnmem.pretrained.network import BertReader
from keras_attnmem.pretrained.tokenizers import Tokens, make_tokenizer

WINDOW_TOKENS = 384
"""Windows overlap by a third, and a question takes at most a sixth of one."""
MAX_SPAN_TOKENS = 30
MAX_STORY_TOKENS = 40_000
TEMPERATURE = 2.0
"""A span and the lack of one each score the sum of two logits, which say much the same."""
_NO_SPAN = -1e4
_UNANSWERED = [
    ("The ferry leaves Oban at nine. Anna sells tickets on board.", "Who painted the chapel?"),
    ("Bake the loaf for forty minutes, then let it cool.", "When did the empire fall?"),
    ("The firm moved to Leeds in 1987 and now has 300 staff.", "How many moons does Mars have?"),
    ("Wolves hunt in packs, and range over much of Canada.", "Where is the key kept?"),
    ("Press the red button to reset the pump.", "What is the capital of Peru?"),
    ("Dr. Ito gave her lecture in March, to a full hall.", "Why do tides turn?"),
    ("The old bridge is 200 metres long. It was built of stone.", "Which team won the cup?"),
    ("A violin has four strings and costs about $900.", "How do I renew a passport?"),
]


class Windows(NamedTuple):
    """The inputs of the network, for the overlapping parts of each story."""

    rows: tf.Tensor
    """`[windows]`: the row of the batch."""
    story_starts: tf.Tensor
    """`[windows]`: the number of tokens before the story's."""
    tokens: Tokens
    """`[windows, (tokens)]`. Those outside the story have offsets of 0, and belong to no word."""


class Spans(NamedTuple):
    """The best span of each story. Each is `[batch]`."""

    text: tf.Tensor
    start: tf.Tensor
    end: tf.Tensor
    """In characters."""
    margin: tf.Tensor
    """The log-odds that the span's window holds an answer."""
    chance: tf.Tensor
    """The probability that the span overlaps the story's answer."""
    window: tf.Tensor


class Reading(NamedTuple):
    """What `SpanReader.read` finds."""

    spans: Spans
    windows: Windows
    start_chances: tf.RaggedTensor
    """`[windows, (tokens)]`: where the answer starts, if it is in that window."""
    is_question_cut: tf.Tensor
    is_too_long: tf.Tensor
    """Whether the story is past `MAX_STORY_TOKENS`, and was not read."""


class SpanReader:
    """A tokenizer and its network, from a `description` that JSON holds; see `read_reader`."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description, self.tokenizer = description, make_tokenizer(description)
        self.network = BertReader(**description["network"])
        self.window_tokens = min(WINDOW_TOKENS, description["network"]["num_positions"])
        self.question_tokens = self.window_tokens // 6
        self.cut_note = f"question cut to its first {self.question_tokens} tokens"

    @property
    def can_decline(self) -> bool:
        """Whether it was trained on questions that have no answer."""
        return "least_null" not in self.description

    def cut(self, story: tf.Tensor, question: tf.Tensor) -> tuple[Windows, tf.Tensor, tf.Tensor]:
        """The windows of `[batch]` valid strings, and the two flags of a `Reading`. Every row has
        a window."""
        told, asked = self.tokenizer.with_offsets(story), self.tokenizer(question)
        start, end = self.description["ends"]
        parts = [start], asked[:, : self.question_tokens], self.description["separators"]
        heads = tf.concat([_for_each(x, asked) if isinstance(x, list) else x for x in parts], 1)

        is_too_long = told.ids.row_lengths() > MAX_STORY_TOKENS
        lengths = tf.where(is_too_long, tf.constant(0, tf.int64), told.ids.row_lengths())
        room, overlap = self.window_tokens - 1 - heads.row_lengths(), self.window_tokens // 3
        firsts = tf.ragged.range(0, tf.maximum(lengths - overlap, 1), room - overlap)
        rows, firsts = firsts.value_rowids(), firsts.values
        lasts = tf.minimum(firsts + tf.gather(room, rows), tf.gather(lengths, rows))
        before = tf.gather(told.ids.row_starts(), rows)
        places, heads = tf.ragged.range(before + firsts, before + lasts), tf.gather(heads, rows)

        def framed(column: tf.RaggedTensor) -> tf.RaggedTensor:
            is_ids = column is told.ids
            head = heads if is_ids else tf.zeros_like(heads, column.dtype)
            tail = tf.cast(_for_each([end if is_ids else 0], heads), column.dtype)
            return tf.concat([head, tf.gather(column.values, places), tail], axis=1)

        windows = Windows(rows, tf.cast(heads.row_lengths(), tf.int32), Tokens(*map(framed, told)))
        return windows, asked.row_lengths() > self.question_tokens, is_too_long

    def read(self, story: tf.Tensor, question: tf.Tensor, first: Any = 0) -> Reading:
        """Reads `[batch]` valid strings. No span starts before the character `first` of a story."""
        windows, *flags = self.cut(story, question)
        tokens, rows = windows.tokens, windows.rows
        first = tf.gather(tf.broadcast_to(first, tf.shape(story)), rows)
        can_start = tokens.opens_word & (tokens.starts >= first[:, None])
        dense = [x.to_tensor() for x in (tokens.ids, can_start, tokens.closes_word)]
        lengths = tf.cast(tokens.ids.row_lengths(), tf.int32)

        def of_window(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
            """Alone, a window needs no padding, and the memory used does not grow with a story."""
            length = lengths[index]
            ids, can_start, can_end = (x[index, :length] for x in dense)
            is_story = tf.range(length) >= windows.story_starts[index]
            logits = self.network(ids[None], is_story[None], tf.ones_like(is_story)[None])[0]
            *best, chances = self._best_span(logits, can_start, can_end)
            return *best, tf.pad(chances, [[0, self.window_tokens - tf.size(chances)]])

        specs = [tf.TensorSpec([], dtype) for dtype in (tf.int32, tf.int32, "float32", "float32")]
        start, end, margin, share, chances = tf.map_fn(
            of_window,
            tf.range(tf.size(rows)),
            parallel_iterations=2,
            fn_output_signature=(*specs, tf.TensorSpec([self.window_tokens])),
        )
        start = tf.gather(tokens.starts.to_tensor(), start, batch_dims=1)
        end = tf.gather(tokens.ends.to_tensor(), end, batch_dims=1)
        chances = tf.RaggedTensor.from_tensor(chances, lengths)
        return Reading(
            _best_window(story, rows, start, end, margin, share), windows, chances, *flags
        )

    def _best_span(
        self, logits: tf.Tensor, can_start: tf.Tensor, can_end: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        """Of one window: the first and the last token, the margin, the share of the spans that
        overlap it, and each token's share as the first. The first token stands for no answer."""
        places = tf.range(tf.shape(logits)[0])
        lengths = places - places[:, None]
        is_span = can_start[:, None] & can_end & (lengths >= 0) & (lengths < MAX_SPAN_TOKENS)
        scores = tf.where(is_span, logits[:, :1] + logits[:, 1], _NO_SPAN)
        flat = tf.reshape(scores, [-1])
        best = tf.argmax(flat, output_type=tf.int32)
        first, last = best // tf.size(places), best % tf.size(places)
        shares = tf.reshape(tf.nn.softmax(flat), tf.shape(scores))
        share = tf.reduce_sum(shares[: last + 1, first:])
        null = tf.maximum(
            tf.reduce_sum(logits[0]), self.description.get("least_null", _NO_SPAN / 2)
        )
        return first, last, (flat[best] - null) / TEMPERATURE, share, tf.reduce_sum(shares, axis=1)

    def find_least_null_score(self) -> None:
        """A reader that never saw an unanswerable question gives "no answer" a very low score. It
        then gets at least the score that it gives to spans which answer nothing."""
        windows = self.cut(*map(tf.constant, zip(*_UNANSWERED, strict=True)))[0]
        logits = self.network(*network_inputs(windows.tokens.ids, windows.story_starts))
        in_story = (windows.tokens.ends > 0).to_tensor()[..., None]
        scores = tf.reduce_sum(tf.reduce_max(tf.where(in_story, logits, _NO_SPAN), axis=1), axis=1)
        if tf.reduce_mean(scores) > tf.reduce_mean(tf.reduce_sum(logits[:, 0], axis=1)):
            self.description["least_null"] = float(tf.reduce_mean(scores))
            logging.getLogger(__name__).warning(
                "This reader was not trained to tell when a story has no answer, so it will often "
                "give a wrong one. Prefer one that was trained on SQuAD 2.0."
            )


def network_inputs(ids: tf.RaggedTensor, story_starts: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Those of a padded batch of windows."""
    is_real = tf.sequence_mask(ids.row_lengths())
    return ids.to_tensor(), ~tf.sequence_mask(story_starts, tf.shape(is_real)[1]), is_real


def _for_each(ids: list[int], rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.tile([ids], [rows.nrows(), 1])


def _best_window(
    story: tf.Tensor,
    rows: tf.Tensor,
    start: tf.Tensor,
    end: tf.Tensor,
    margin: tf.Tensor,
    share: tf.Tensor,
) -> Spans:
    """The windows of a story compete with each other and with no answer. Those that point to the
    same words count together."""

    def text_of(story: tf.Tensor, start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
        return tf.strings.substr(story, start, end - start, unit="UTF8_CHAR")

    highest = tf.math.segment_max(margin, rows)
    is_best = margin >= tf.gather(highest, rows)
    best = tf.math.segment_max(tf.where(is_best, tf.range(tf.size(rows)), 0), rows)
    first, last = tf.gather(start, best), tf.gather(end, best)
    texts = text_of(tf.gather(story, rows), start, end)
    overlaps = (start < tf.gather(last, rows)) & (tf.gather(first, rows) < end)
    agrees = overlaps | (texts == tf.gather(tf.gather(texts, best), rows))
    odds = tf.exp(tf.minimum(margin, 50))
    support = tf.math.segment_sum(tf.where(agrees, odds * share, 0.0), rows)
    chance = support / (1 + tf.math.segment_sum(odds, rows))
    # An accent that is stored apart from the last letter belongs to it.
    marks = tf.strings.regex_replace(text_of(story, last, last + 8), r"(?s)\PM.*", "")
    last += tf.where(last > first, tf.strings.length(marks, unit="UTF8_CHAR"), 0)
    return Spans(text_of(story, first, last), first, last, highest, chance, best)
