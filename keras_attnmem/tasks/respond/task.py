"""Answering messages from a table of messages and responses."""

import base64
import collections
import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import hold_out
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.tables import Exchange, as_exchanges
from keras_attnmem.errors import InputError
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.storage.run_folder import RunFolder
from keras_attnmem.storage.task_file import read_description
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.respond.confidence import Confidence
from keras_attnmem.tasks.respond.inference import ResponseGraph
from keras_attnmem.tasks.respond.memory import ResponseMemory
from keras_attnmem.tasks.respond.settings import Settings, TableOptions
from keras_attnmem.tasks.respond.training import Encoded, ResponseModule
from keras_attnmem.text.ngram_features import NgramFeatures, words_of
from keras_attnmem.text.subwords import MAX_SUBWORDS, UNKNOWN_ID, Subwords
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import fingerprint_of
from keras_attnmem.training.replicas import Replicas

MAX_PAIRS = 1_000_000
MIN_HELD_OUT, MAX_HELD_OUT = 30, 500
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
    settings: Settings
    Settings = Settings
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
        return [Exchange(*pair) for pair in self._metadata["pairs"]]

    @property
    def is_calibrated(self) -> bool:
        """Whether enough pairs could be held out to calibrate `confidence`."""
        return "confidence" in self._metadata

    @property
    def threshold(self) -> float:
        """The confidence below which the responder declines. `save` and `export` keep it."""
        return self.settings.threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        self.settings, self._functions = dataclasses.replace(self.settings, threshold=value), {}
        self._given = {**self._given, "threshold": value}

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
        self._metadata = {**self._metadata, "pairs": pairs, "is_edited": True}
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

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> ResponseModule:
        encoding = arguments.encoding
        train = pairs = _within_limit(list(dict.fromkeys(self._read(arguments.data, encoding))))
        if arguments.validation_data is None:
            train, valid = _split(pairs, arguments.seed)
        else:
            valid = self._read(arguments.validation_data, encoding, None, "validation_data")
        counts = collections.Counter(pair.response for pair in train)
        # The keys are trusted as far as they could be learned: from messages that share a response.
        learned = sum(count for count in counts.values() if count > 1) / len(train)
        if inherited:
            learned = max(learned, inherited["scales"][0] / 25)
        metadata = {"pairs": pairs, "scales": [25 * learned, 25 - 15 * learned]}
        if inherited:
            metadata |= {
                key: inherited[key] for key in ("features", "subwords") if key in inherited
            }
        else:
            metadata["features"] = NgramFeatures.count(in_batches([p.message for p in train]))
            if self.settings.mode == "generate":
                metadata["subwords"] = base64.b64encode(Subwords.train(counts, 2000).model).decode()
        self._build(metadata)
        if inherited:
            self._report_changes(inherited["pairs"], pairs)

        responses = None
        if self._subwords:
            responses = self._subwords(list(counts))[:, :MAX_SUBWORDS]
            spelled = zip(counts, responses.to_list(), strict=True)
            metadata["written"] = [text for text, ids in spelled if UNKNOWN_ID not in ids]
        numbers = {response: number for number, response in enumerate(counts)}
        module = ResponseModule(
            self.model,
            self._encode(train, numbers),
            self._encode(valid[:MAX_HELD_OUT], numbers) if valid else None,
            responses,
            self.settings,
            arguments.epochs,
            arguments.seed,
            on_new_weights=self._forget,
            calibrate=lambda: self._calibrate(train, valid),
        )
        module.fingerprint = fingerprint_of(pairs, valid)
        return module

    def _report_changes(self, before: list[Any], pairs: list[Exchange]) -> None:
        """Says how the new `pairs` differ from those of the task that training starts from."""
        counts = count_words(map(words_of, in_batches([pair.message for pair in pairs])))
        report_coverage(counts, self._features.known_words(list(counts)))
        if dropped := {Exchange(*pair) for pair in before} - set(pairs):
            _log.warning(
                f"The new data becomes the memory, and lacks {len(dropped):,} of the "
                f"{len(before):,} stored pairs. To keep them, train on both, or `add` them."
            )

    @contextlib.contextmanager
    def _open_run(
        self, run: dict[str, Any], arguments: FitArguments, replicas: Replicas
    ) -> Iterator[RunFolder | None]:
        with super()._open_run(run, arguments, replicas) as folder:
            file = folder.task_file if folder else None
            if file and file.exists() and read_description(file).metadata.get("is_edited"):
                raise InputError(
                    f"Pairs were added to or removed from {file}, and training would undo that. "
                    "Choose another folder."
                )
            yield folder

    def _encode(self, pairs: Sequence[Exchange], numbers: dict[str, int]) -> Encoded:
        spec = tf.TensorSpec([None], tf.string)
        read = tf.function(lambda text: self._features(text)[1:], [spec], autograph=False)
        bags = [read(tf.constant(part)) for part in in_batches([pair.message for pair in pairs])]
        labels = tf.constant([numbers.get(pair.response, -1) for pair in pairs])
        ids, weights = (tf.concat(column, 0) for column in zip(*bags, strict=True))
        return Encoded(ids, weights, labels)

    def _calibrate(self, train: list[Exchange], valid: list[Exchange]) -> None:
        """Asks the held-out messages of a memory that lacks them."""
        if len(valid) >= MIN_HELD_OUT:
            graph = self._graph_of(train)
            signature = Signature(lambda x: graph.evidence(x["message"]), text_specs("message"), {})
            rows = self._call("evidence", as_columns(message=[p.message for p in valid]), signature)
            right = [
                row["response"] == pair.response for row, pair in zip(rows, valid, strict=True)
            ]
            evidence, overlap = (
                np.array([row[k] for row in rows]) for k in ("evidence", "overlap")
            )
            self._metadata["confidence"] = list(Confidence.fit(evidence, overlap, np.array(right)))
        else:
            _log.warning(
                "Confidence is uncalibrated. That needs %d pairs of validation data, or else %d "
                "pairs to train on, with several messages for each response.",
                MIN_HELD_OUT,
                10 * MIN_HELD_OUT,
            )
        self._forget()

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        self._features = NgramFeatures(**metadata["features"])
        self._subwords = (
            Subwords(base64.b64decode(metadata["subwords"])) if "subwords" in metadata else None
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
        written = self._metadata.get("written", [])
        return ResponseGraph(memory, self.model, self._subwords, written, self._metadata["scales"])

    def _signatures(self) -> dict[str, Signature]:
        graph = self._graph = self._graph or self._graph_of(self.pairs)
        confidence, threshold = Confidence(*self._metadata.get("confidence", ())), self.threshold

        def signature(explain: bool) -> Signature:
            return Signature(
                lambda inputs: graph.respond(inputs["message"], confidence, threshold, explain),
                text_specs("message"),
                {"message": [self._metadata["pairs"][0][0].encode()]},
            )

        return {"serving_default": signature(False), "explain": signature(True)}

    def _tables(self) -> list[Any]:
        return [self._features.table, self._graph]


def _within_limit(pairs: list[Exchange]) -> list[Exchange]:
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"A responder stores at most {MAX_PAIRS:,} pairs, not {len(pairs):,}.")
    return pairs


def _split(pairs: list[Exchange], seed: int) -> tuple[list[Exchange], list[Exchange]]:
    """The pairs to train on, and those to calibrate on, if enough can be held out."""
    responses = [pair.response for pair in pairs]
    train, valid = hold_out(range(len(pairs)), seed, labels=responses, limit=MAX_HELD_OUT)
    if len(valid) < MIN_HELD_OUT:
        return pairs, []
    return [pairs[i] for i in sorted(train)], [pairs[i] for i in valid]
