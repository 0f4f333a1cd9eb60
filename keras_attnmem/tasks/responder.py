"""Answering messages from a table of messages and responses."""

import base64
import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.tables import Exchange, as_exchanges
from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.tasks.confidence import Confidence
from keras_attnmem.tasks.course import Course, fingerprint_of
from keras_attnmem.tasks.response_course import Encoded, ResponseCourse
from keras_attnmem.tasks.response_graph import ResponseGraph
from keras_attnmem.tasks.response_memory import ResponseMemory
from keras_attnmem.tasks.response_network import ResponseNetwork
from keras_attnmem.tasks.response_settings import ResponseSettings, TableOptions
from keras_attnmem.tasks.task import Request, Task
from keras_attnmem.tasks.translation_graph import MAX_SUBWORDS
from keras_attnmem.text import Subwords
from keras_attnmem.text.ngram_features import NgramFeatures, words_of

MAX_PAIRS = 1_000_000
HELD_OUT = (30, 500)
"""The fewest pairs that calibrate, and the most that are held out to do so."""
_log = logging.getLogger(__name__)


class Responder(Task):
    """Answers a message from stored pairs, which can be edited without training.

    Data is a CSV or TSV file, or `(message, response)` pairs. The pairs become the memory.

    Args:
        mode: `"choose"` returns a stored response, and `"generate"` writes one word by word.
        threshold: decline to respond below this confidence. It can be changed after training.
        message_column, response_column: the headings of a table's columns, if it needs them.
        units, dropout, learning_rate, batch_size: changes to the training.
    """

    name = "respond"
    input_names = ("message",)
    Settings = ResponseSettings
    EvaluationOptions = TableOptions
    settings: ResponseSettings
    _graph: ResponseGraph | None

    def predict(self, message: Texts) -> Any:
        """The `response`, its `confidence`, and a `status`. A declined response is empty."""
        return one_or_all(self._call("serving_default", as_columns(message=message)), message)

    def explain(self, message: Texts) -> Any:
        """As `predict`, with the ten stored `messages` that had the most `attention`, and their
        `responses`."""
        rows = self._call("explain", as_columns(message=message))
        listed = ("messages", "responses", "attention")
        return one_or_all([row | {k: row[k].tolist() for k in listed} for row in rows], message)

    @property
    def pairs(self) -> list[Exchange]:
        """The stored pairs."""
        self._stored()
        return [Exchange(*pair) for pair in self._facts["pairs"]]

    @property
    def is_calibrated(self) -> bool:
        """Whether enough pairs could be held out to calibrate `confidence`."""
        return "confidence" in self._facts

    @property
    def threshold(self) -> float:
        """The confidence below which the responder declines. `save` and `export` keep it."""
        return self.settings.threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        self.settings, self._functions = dataclasses.replace(self.settings, threshold=value), {}

    def add(self, data: Any, *, encoding: str = "utf-8", **columns: str) -> dict[str, int]:
        """Stores more pairs. One replaces any whose message has the same words.

        Returns the numbers of pairs `added`, `removed` and now `stored`.
        """
        new = dict.fromkeys(self._read(data, encoding, TableOptions.of(columns)))
        pairs = self.pairs
        read = tf.strings.reduce_join(
            words_of([p.message for p in [*pairs, *new]]), 1, separator=" "
        )
        old, asked = read.numpy()[: len(pairs)], set(read.numpy()[len(pairs) :])
        kept = [p for p, words in zip(pairs, old, strict=True) if p in new or words not in asked]
        return self._edit(list(dict.fromkeys([*kept, *new])))

    def remove(self, data: Any, *, encoding: str = "utf-8", **columns: str) -> dict[str, int]:
        """Forgets these pairs. If one of them is not stored, nothing is changed."""
        gone, stored = self._read(data, encoding, TableOptions.of(columns)), set(self.pairs)
        for pair in gone:
            if pair not in stored:
                raise InputError(f"Nothing was removed, since {tuple(pair)!r:.200} is not stored.")
        if not (stored := stored - set(gone)):
            raise InputError("Nothing was removed, since that would leave no pair. Add some first.")
        return self._edit([pair for pair in self.pairs if pair in stored])

    def _edit(self, pairs: list[Exchange]) -> dict[str, int]:
        before, after = set(self.pairs), set(_within_limit(pairs))
        self._facts = {**self._facts, "pairs": pairs, "is_edited": True}
        self._functions, self._graph = {}, self._graph and self._graph_of(pairs)
        return {"added": len(after - before), "removed": len(before - after), "stored": len(after)}

    def _read(
        self, data: Any, encoding: str, given: TableOptions | None = None, argument: str = "data"
    ) -> list[Exchange]:
        names = self.settings.given() | (given.given() if given else {})
        columns = names.get("message_column"), names.get("response_column")
        return as_exchanges(data, columns, encoding, argument)

    def _examples(self, data: Any, encoding: str, options: TableOptions) -> list[Any]:
        return self._read(data, encoding, options)

    def _evaluate(self, data: Any, encoding: str, options: TableOptions) -> Arrays:
        messages, responses = zip(*self._read(data, encoding, options), strict=True)
        rows = self.predict(messages)
        right = [row["response"] == text for row, text in zip(rows, responses, strict=True)]
        return {
            "accuracy": float(np.mean(right)),
            "mean_confidence": float(np.mean([row["confidence"] for row in rows])),
            "is_calibrated": self.is_calibrated,
            "num_examples": len(rows),
            "num_cut": sum(" cut " in row["status"] for row in rows),
            "num_declined": sum("declined" in row["status"] for row in rows),
        }

    def _prepare(self, request: Request) -> Course:
        train = pairs = _within_limit(
            list(dict.fromkeys(self._read(request.data, request.encoding)))
        )
        if request.validation_data is None:
            train, valid = _hold_out(pairs, request.seed)
        else:
            valid = self._read(request.validation_data, request.encoding, None, "validation_data")
        counts = collections.Counter(pair.response for pair in train)
        # The keys are trusted as far as they could be learned: from messages that share a response.
        learned = sum(count for count in counts.values() if count > 1) / len(train)
        facts = {
            "pairs": pairs,
            "features": NgramFeatures.survey(in_batches([pair.message for pair in train])),
            "scales": [25 * learned, 25 - 15 * learned],
        }
        if self.settings.mode == "generate":
            facts["subwords"] = base64.b64encode(Subwords.train(counts, 2000).model).decode()
            facts["written"] = list(counts)
        self._set_up(facts)

        numbers = {response: number for number, response in enumerate(counts)}
        course = ResponseCourse(
            self.model,
            self._encode(train, numbers),
            self._encode(valid[: HELD_OUT[1]], numbers) if valid else None,
            self._subwords(list(numbers))[:, :MAX_SUBWORDS] if self._subwords else None,
            self.settings.learning_rate,
            self.settings.batch_size,
            request.epochs,
            request.seed,
        )
        course.fingerprint = fingerprint_of(pairs, valid)
        # Keys that a callback had encoded are out of date once the weights have moved.
        forget = dict.fromkeys(["on_epoch_begin", "on_train_end"], lambda *_: self._forget())
        course.callbacks = lambda: [keras.callbacks.LambdaCallback(**forget)]  # type: ignore[method-assign]
        course.finish = lambda: self._calibrate(train, valid)
        return course

    def _encode(self, pairs: Sequence[Exchange], numbers: dict[str, int]) -> Encoded:
        spec = tf.TensorSpec([None], tf.string)
        read = tf.function(lambda text: self._features(text)[1:], [spec], autograph=False)
        bags = [read(tf.constant(part)) for part in in_batches([pair.message for pair in pairs])]
        labels = tf.constant([numbers.get(pair.response, -1) for pair in pairs])
        ids, weights = (tf.concat(column, 0) for column in zip(*bags, strict=True))
        return Encoded(ids, weights, labels)

    def _calibrate(self, train: list[Exchange], valid: list[Exchange]) -> None:
        """Asks the held-out messages of a memory that lacks them."""
        if len(valid) >= HELD_OUT[0]:
            graph = self._graph_of(train)
            signature = Signature(lambda x: graph.evidence(x["message"]), text_specs("message"), {})
            rows = self._call("evidence", as_columns(message=[p.message for p in valid]), signature)
            right = [
                row["response"] == pair.response for row, pair in zip(rows, valid, strict=True)
            ]
            evidence, overlap = (
                np.array([row[k] for row in rows]) for k in ("evidence", "overlap")
            )
            self._facts["confidence"] = list(Confidence.fit(evidence, overlap, np.array(right)))
        else:
            _log.warning(
                "Confidence is uncalibrated. That needs %d pairs of validation data, or else %d "
                "pairs to train on, with several messages for each response.",
                HELD_OUT[0],
                10 * HELD_OUT[0],
            )
        self._forget()

    def _set_up(self, facts: dict[str, Any]) -> None:
        super()._set_up(facts)
        self._features = NgramFeatures(**facts["features"])
        self._subwords = (
            Subwords(base64.b64decode(facts["subwords"])) if "subwords" in facts else None
        )
        self._model = ResponseNetwork(
            self._features.size,
            self.settings.units,
            len(self._subwords or ()),
            self.settings.dropout,
        )
        self._forget()

    def _forget(self) -> None:
        """Drops the encoded memory, which is made again when it is next needed."""
        self._functions = {}
        self._graph = None

    def _graph_of(self, pairs: list[Exchange]) -> ResponseGraph:
        memory = ResponseMemory(
            pairs, self._features, self.model, self._graph and self._graph.memory
        )
        written = self._facts.get("written", [])
        return ResponseGraph(memory, self.model, self._subwords, written, self._facts["scales"])

    def _signatures(self) -> dict[str, Signature]:
        graph = self._graph = self._graph or self._graph_of(self.pairs)
        confidence, threshold = Confidence(*self._facts.get("confidence", ())), self.threshold

        def signature(explain: bool) -> Signature:
            return Signature(
                lambda inputs: graph.respond(inputs["message"], confidence, threshold, explain),
                text_specs("message"),
                {"message": [self._facts["pairs"][0][0].encode()]},
            )

        return {"serving_default": signature(False), "explain": signature(True)}

    def _tables(self) -> list[Any]:
        return [self._features.table, self._graph]


def _within_limit(pairs: list[Exchange]) -> list[Exchange]:
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"A responder stores at most {MAX_PAIRS:,} pairs, not {len(pairs):,}.")
    return pairs


def _hold_out(pairs: list[Exchange], seed: int) -> tuple[list[Exchange], list[Exchange]]:
    """Up to a tenth of the pairs, leaving each response two, or none if that is too few."""
    left = collections.Counter(pair.response for pair in pairs)
    held: dict[Exchange, None] = {}
    for index in np.random.default_rng(seed).permutation(len(pairs)):
        if left[pairs[index].response] > 2 and len(held) < min(len(pairs) // 10, HELD_OUT[1]):
            left[pairs[index].response] -= 1
            held[pairs[index]] = None
    if len(held) < HELD_OUT[0]:
        return pairs, []
    return [pair for pair in pairs if pair not in held], list(held)
