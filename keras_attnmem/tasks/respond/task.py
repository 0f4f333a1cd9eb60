"""Answering messages from a table of messages and responses."""

import base64
import logging
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_attnmem import checks
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.tables import Exchange
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.pretrained.encoder import TextEncoder
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.tasks.base import Metadata
from keras_attnmem.tasks.declining import MIN_HELD_OUT
from keras_attnmem.tasks.editable import EditableTask, EncodedTexts, StoredResponder, edit_counts
from keras_attnmem.tasks.respond import confidence, preparation
from keras_attnmem.tasks.respond.encodings import Reader
from keras_attnmem.tasks.respond.inference import ResponseGraph, Writer
from keras_attnmem.tasks.respond.look_up import Regression
from keras_attnmem.tasks.respond.memory import RESPONSE_CHARACTERS, ResponseMemory
from keras_attnmem.tasks.respond.metrics import measure
from keras_attnmem.tasks.respond.pairs import (
    checked,
    read_messages,
    read_pairs,
    reworded,
    with_added,
    without,
)
from keras_attnmem.tasks.respond.settings import MAX_CANDIDATES, Settings, TableOptions
from keras_attnmem.tasks.respond.training import ResponseModule
from keras_attnmem.tasks.signatures import text_signature
from keras_attnmem.text.ngram_features import MAX_CHARACTERS, NgramFeatures
from keras_attnmem.text.subwords import Subwords
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import fingerprint_of
from keras_attnmem.training.replicas import Replicas
from keras_attnmem.training.signals import StopSignals

_log = logging.getLogger(__name__)


class Responder(EditableTask):
    """Answers a message from stored pairs, which can be edited without retraining.

    The data is a table in a CSV, TSV, `.xlsx` or JSON Lines file, or `(message, response)` pairs.
    The pairs become the memory.

    Args:
        encoder: a pretrained sentence encoder, given by its name on the Hugging Face Hub or its
            folder. With an encoder, messages are matched by meaning, and nothing is trained.
        mode: `"choose"` (the default) returns a stored response, and `"generate"` generates one
            word by word.
        threshold: the confidence below which it declines; 0 disables it. By default it is tuned on
            the validation data, or depends on the kind of table. It can be changed after training.
        message_column: the header of a table's message column, if it is not a standard one.
        response_column: the header of a table's response column, if it is not a standard one.
        headings: `"none"` if a table has no header row.
        empty_responses: `"decline"` treats a row without a response as an out-of-scope message.
            By default such rows are skipped.
        units: the size of a message's embedding. Defaults to 256.
        dropout: the dropout rate of the input n-grams. Defaults to 0.75.
        learning_rate: the peak learning rate of Adam. Defaults to 0.005.
        batch_size: the number of samples in a batch. Defaults to 512.

    Example:

    ```python
    task = keras_attnmem.Responder(encoder="sentence-transformers/all-MiniLM-L6-v2")
    task.fit("faq.csv")
    task.add([("When do you open?", "At nine, from Monday to Friday.")])
    reply = task.predict("What are your opening hours?")
    print(reply["response"], reply["status"])
    ```
    """

    name = "respond"
    input_names = ("message",)
    output_name = "response"
    contents = "pairs"
    settings: Settings
    Settings = Settings
    _sample = {"message": [b"When do you open?"]}
    _memory: tuple[ResponseMemory, Writer | None] | None

    def predict(self, message: Texts, *, top: int | None = None) -> Any:
        """Answers a message.

        Args:
            message: a string, or a list of strings.
            top: if given, also return this many distinct `candidates`, best first, and their
                `candidate_confidences`. The maximum is 10.

        Returns:
            A dict, or a list of dicts for a list, with the `response`, its `confidence`, and a
            `status`. A declined response is empty.
        """
        if top is None:
            return one_or_all(self._call("serving_default", as_columns(message=message)), message)
        checks.integer("top", top, high=MAX_CANDIDATES)
        rows = self._call("candidates", as_columns(message=message))
        listed = ("candidates", "candidate_confidences")
        return one_or_all([r | {k: r[k][:top].tolist() for k in listed} for r in rows], message)

    def explain(self, message: Texts) -> Any:
        """Answers a message like `predict`, and also returns the pairs that it attended to.

        Args:
            message: a string, or a list of strings.

        Returns:
            The outputs of `predict`, the ten stored `messages` with the highest `attention`, and
            their `responses`.
        """
        rows = self._call("explain", as_columns(message=message))
        listed = ("messages", "responses", "attention")
        return one_or_all([row | {k: row[k].tolist() for k in listed} for row in rows], message)

    @property
    def model(self) -> keras.Model:
        """The Keras model that embeds messages: the sentence encoder, or the trained network."""
        self._stored()
        return self._network

    @property
    def pairs(self) -> list[Exchange]:
        """The stored pairs."""
        self._stored()
        return [Exchange(*pair) for pair in self._metadata["pairs"]]

    @property
    def is_calibrated(self) -> bool:
        """Whether there was enough validation data to calibrate `confidence`."""
        return "confidence" in self._metadata

    def add(self, data: Any, *, encoding: str = "utf-8", **columns: str) -> dict[str, int]:
        """Adds pairs to the memory, without retraining.

        A new pair replaces any stored pair whose message differs only in case, spacing or closing
        punctuation, and a warning names both.

        Args:
            data: a table or a list of pairs, as for `fit`, or a file that `evaluate --mistakes`
                wrote, whose `expected` responses are added.
            encoding: the text encoding of the file.
            **columns: `message_column`, `response_column`, `headings` or `empty_responses`, as in
                the constructor.

        Returns:
            A dict with the numbers of pairs `added`, `removed` and now `stored`.
        """
        pairs, new = self.pairs, self._examples(data, encoding, TableOptions.of(columns))
        wordings = self._messages.of([pair.message for pair in pairs + new]).wordings[:, 0]
        return self._edit(with_added(pairs, new, wordings.numpy()))

    def remove(self, data: Any, *, encoding: str = "utf-8", **columns: str) -> dict[str, int]:
        """Removes pairs from the memory. If any of them is not stored, nothing is changed.

        Args:
            data: a table or a list of pairs, as for `fit`.
            encoding: the text encoding of the file.
            **columns: the same options as for `add`.

        Returns:
            A dict with the numbers of pairs `added`, `removed` and now `stored`.
        """
        gone = self._examples(data, encoding, TableOptions.of(columns))
        return self._edit(without(self.pairs, gone))

    def reword(self, response: str, new_response: str) -> dict[str, int]:
        """Changes a response for all the messages that share it.

        Args:
            response: the response as it is stored.
            new_response: the response that replaces it.

        Returns:
            A dict with the numbers of pairs `reworded` and now `stored`.
        """
        pairs, count = reworded(self.pairs, response, new_response)
        return {"reworded": count, "stored": self._edit(pairs)["stored"]}

    def _edit(self, pairs: list[Exchange]) -> dict[str, int]:
        pairs = checked(pairs)
        counts = edit_counts(self.pairs, pairs)
        self._metadata = {**self._metadata, "pairs": pairs, "is_edited": True}
        if written := self._metadata.get("written"):
            responses = {pair.response for pair in pairs}
            self._metadata["written"] = [text for text in written if text in responses]
        self._forget()
        return counts

    def _examples(self, data: Any, encoding: str, options: TableOptions) -> list[Any]:
        return read_pairs(data, encoding, self.settings, options)

    def _examples_to_explain(self, data: Any, encoding: str, options: TableOptions) -> list[Any]:
        return read_messages(data, encoding, self.settings, options)

    def _evaluate(self, data: Any, encoding: str, options: TableOptions) -> Arrays:
        outcomes = self._outcomes(self._examples(data, encoding, options))
        own = {"is_calibrated": self.is_calibrated, **measure(outcomes, self.threshold)}
        return own | self._threshold_metrics(outcomes)

    def _train(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        """With a sentence encoder, the pairs are encoded, and there is nothing for a trainer."""
        if self.settings.encoder is None:
            return super()._train(arguments, replicas, signals)
        if arguments.callbacks:
            _log.warning("The callbacks are not called: with an encoder there are no epochs.")
        data = preparation.split(arguments, self.settings)
        if source := arguments.start_from:
            preparation.report_dropped(source.pairs, data.pairs)
            encoder = source._encoder
        else:
            from keras_attnmem.pretrained.loading import read_encoder  # Only this needs the hub.

            encoder = read_encoder(self.settings.encoder)
        run = {"epochs": 0, "data": fingerprint_of(data.pairs, data.valid)}
        with self._open_run(run, arguments, replicas) as folder:
            self._build(preparation.with_encoder(data, encoder), encoder)
            self._messages.of([p.message for p in data.pairs], shows_progress=arguments.verbose)
            return self._finish_without_steps(folder, arguments, self._calibrate(data))

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> ResponseModule:
        data = preparation.split(arguments, self.settings)
        self._build(preparation.with_network(data, self.settings.mode, inherited))
        if inherited and arguments.start_from:
            preparation.report_new_words(data.pairs, self._features)
            preparation.report_dropped(inherited["pairs"], data.pairs)
        module = ResponseModule(
            self.model, data, self._messages, self._subwords, self.settings, arguments, self._forget
        )
        if self._subwords:
            self._metadata["written"] = module.written
        return module

    def _calibrate(self, held_out: Any) -> Any:
        """Asks the held-out messages of the `Split` of a memory that lacks them, and returns their
        metrics."""
        _, train, valid = held_out
        self._metadata.pop("confidence", None)
        if len(valid) < MIN_HELD_OUT:
            _log.warning(
                "Confidence is uncalibrated for this table, and has its default. Calibrating needs "
                f"{MIN_HELD_OUT} pairs of validation data, or else {10 * MIN_HELD_OUT} pairs to "
                "train on, with several messages for each response."
            )
        if not valid:
            return {}
        self._functions, self._memory = {}, self._memory_of(train)
        rows = self._without_threshold(valid)
        outcomes = self._outcomes(valid, rows)
        if len(valid) >= MIN_HELD_OUT:
            evidence = np.array([row["evidence"] for row in rows])
            fitted = self._defaults().refined(evidence, outcomes.has_answer, outcomes.is_right)
            self._metadata["confidence"], self._functions = fitted, {}
            outcomes = self._outcomes(valid)
        self._choose_threshold(outcomes)
        self._forget()
        accuracy = measure(outcomes, 0)["accuracy"]
        return {} if accuracy is None else {"val_accuracy": accuracy}

    def _build(self, metadata: Metadata, encoder: TextEncoder | None = None) -> None:
        super()._build(metadata)
        features = self._features = NgramFeatures(**metadata["features"])
        subwords = metadata.get("subwords")
        self._subwords = Subwords(base64.b64decode(subwords)) if subwords else None
        if "encoder" in metadata:
            encoder = encoder or TextEncoder(metadata["encoder"])
            self._network = encoder.network
        else:
            sizes = features.size, self.settings.units, len(self._subwords or ())
            self._network = ResponseNetwork(*sizes, self.settings.dropout)
        self._encoder = encoder
        self._messages = EncodedTexts(Reader(features, encoder, MAX_CHARACTERS))
        self._responses = EncodedTexts(Reader(features, encoder, RESPONSE_CHARACTERS))
        self._model = StoredResponder(self._network, self._stored_texts)
        self._forget()

    def _stored_texts(self) -> dict[str, tuple[EncodedTexts, list[str]]]:
        messages, responses = zip(*self._metadata["pairs"], strict=True)
        return {
            "messages": (self._messages, list(messages)),
            "responses": (self._responses, list(dict.fromkeys(responses))),
        }

    def _forget(self) -> None:
        """Drops the keys, which are made again when they are next needed."""
        self._functions, self._memory = {}, None

    def _memory_of(self, pairs: list[Exchange]) -> tuple[ResponseMemory, Writer | None]:
        network = None if self._encoder else self._network
        memory = ResponseMemory(pairs, self._messages, self._responses, network)
        if not self._subwords:
            return memory, None
        written = self._metadata.get("written", [])
        return memory, Writer(memory, self._network.writer, self._subwords, written)

    def _defaults(self) -> confidence.Calibration:
        return confidence.DEFAULTS[bool(self._encoder), self._metadata["has_several_wordings"]]

    def _default_threshold(self) -> float:
        self._stored()
        return self._defaults().threshold

    def _graph(self, threshold: float) -> ResponseGraph:
        pairs = self.pairs
        self._memory = self._memory or self._memory_of(pairs)
        calibration = self._defaults()._replace(**self._metadata.get("confidence", {}))
        look_up = Regression(**self._metadata["look_up"])
        return ResponseGraph(*self._memory, look_up, calibration, threshold)

    def _answerer(self, threshold: float) -> Callable[..., Arrays]:
        return self._graph(threshold).with_evidence

    def _signatures(self) -> dict[str, Signature]:
        graph = self._graph(self.threshold)
        functions = graph.serving_default, graph.explain, graph.candidates
        return {function.__name__: text_signature(function, self._sample) for function in functions}

    def _tables(self) -> list[Any]:
        tokenizer = self._encoder and self._encoder.tokenizer.resource
        return [x for x in (self._features.table, tokenizer, *self._graph(0)[:2]) if x is not None]
