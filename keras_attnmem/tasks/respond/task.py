"""Answering messages from a table of messages and responses."""

import base64
import collections
import contextlib
import difflib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.data.given import Texts, as_columns, as_text, one_or_all
from keras_attnmem.data.held_out import hold_out
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.tables import Exchange, Layout, as_exchanges
from keras_attnmem.errors import InputError
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.storage.run_folder import RunFolder
from keras_attnmem.storage.task_file import read_description
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.respond import confidence, look_up
from keras_attnmem.tasks.respond.encoder import TextEncoder
from keras_attnmem.tasks.respond.encodings import EncodedTexts, Reader
from keras_attnmem.tasks.respond.inference import ResponseGraph, Writer
from keras_attnmem.tasks.respond.memory import (
    RESPONSE_CHARACTERS,
    ResponseMemory,
    messages_per_response,
)
from keras_attnmem.tasks.respond.metrics import measure
from keras_attnmem.tasks.respond.settings import (
    MAX_CANDIDATES,
    MULTILINGUAL_ENCODER,
    RECOMMENDED_ENCODER,
    Settings,
    TableOptions,
)
from keras_attnmem.tasks.respond.stored import StoredResponder
from keras_attnmem.tasks.respond.training import Encoded, ResponseModule
from keras_attnmem.text.ngram_features import MAX_CHARACTERS, NgramFeatures
from keras_attnmem.text.subwords import MAX_SUBWORDS, UNKNOWN_ID, Subwords
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import fingerprint_of
from keras_attnmem.training.replicas import Replicas
from keras_attnmem.training.signals import StopSignals

MAX_PAIRS = 1_000_000
MIN_HELD_OUT, MAX_HELD_OUT = 30, 500
"""The fewest pairs that calibrate, and the most that are held out to do so."""
SMALL_TABLE = 1000
"""With fewer pairs, n-grams have too few wordings to learn from."""
_log = logging.getLogger(__name__)


class Responder(Task):
    """Answers a message from stored pairs, which can be edited without training.

    Data is a table in a CSV, TSV, `.xlsx` or JSON Lines file, or `(message, response)` pairs. The
    pairs become the memory.

    Args:
        encoder: a pretrained sentence encoder, by its name on the Hugging Face hub or its folder.
            With one, messages are matched by meaning, and there is no network to train.
        mode: `"choose"` returns a stored response, and `"generate"` writes one word by word.
        threshold: decline to respond below this confidence. It can be changed after training.
        message_column, response_column: the headings of a table's columns, if it needs them.
        headings: `"none"` if a table's first row is a pair too.
        empty_responses: `"decline"` if a row without a response is a message that nothing should
            answer. By default such rows are skipped.
        units, dropout, learning_rate, batch_size: changes to the training.
    """

    name = "respond"
    input_names = ("message",)
    output_name = "response"
    settings: Settings
    Settings = Settings
    _memory: tuple[ResponseMemory, Writer | None] | None

    def predict(self, message: Texts, *, top: int | None = None) -> Any:
        """The `response`, its `confidence`, and a `status`. A declined response is empty.

        With `top`, also so many distinct `candidates`, best first, and `candidate_confidences`.
        """
        if top is None:
            return one_or_all(self._call("serving_default", as_columns(message=message)), message)
        checks.integer("top", top, high=MAX_CANDIDATES)
        rows = self._call("candidates", as_columns(message=message))
        listed = ("candidates", "candidate_confidences")
        return one_or_all([r | {k: r[k][:top].tolist() for k in listed} for r in rows], message)

    def explain(self, message: Texts) -> Any:
        """As `predict`, with the ten stored `messages` that had the most `attention`, and their
        `responses`."""
        rows = self._call("explain", as_columns(message=message))
        listed = ("messages", "responses", "attention")
        return one_or_all([row | {k: row[k].tolist() for k in listed} for row in rows], message)

    @property
    def model(self) -> keras.Model:
        """The network that makes the keys: the sentence encoder's, or the one that was trained."""
        self._stored()
        return self._network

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
        self._change_setting("threshold", value)

    def add(self, data: Any, *, encoding: str = "utf-8", **columns: str) -> dict[str, int]:
        """Stores more pairs. One replaces any whose message has the same words.

        Returns the numbers of pairs `added`, `removed` and now `stored`.
        """
        new = dict.fromkeys(self._read(data, encoding, TableOptions.of(columns)))
        pairs = self.pairs
        wordings = self._messages.of([p.message for p in [*pairs, *new]]).wordings[:, 0].numpy()
        old, asked = wordings[: len(pairs)], set(wordings[len(pairs) :])
        kept = [p for p, words in zip(pairs, old, strict=True) if p in new or words not in asked]
        if self._is_format_1 and len(kept) < len(pairs):
            gone = min(set(pairs) - set(kept)).message
            _log.warning(
                f"This replaces {gone!r:.100}. The responder is of an older kind, which takes `C#` "
                "for `C` and `-20` for `20`. A newly trained one tells them apart."
            )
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

    def reword(self, response: str, new_response: str) -> dict[str, int]:
        """Gives `new_response` to every message that has `response`.

        Returns the numbers of pairs `reworded` and now `stored`.
        """
        try:
            old, new = as_text("response", response), as_text("new response", new_response)
        except ValueError as error:
            raise InputError(f"Nothing was reworded: {error}") from None
        if not new:
            raise checks.refuse("new_response", "some text", new_response)
        pairs = self.pairs
        if not (count := sum(pair.response == old for pair in pairs)):
            alike = difflib.get_close_matches(old, {pair.response for pair in pairs}, 1)
            advice = f"The most alike is {alike[0]!r:.300}." if alike else "Give its whole text."
            raise InputError(f"No pair has the response {old!r:.200}. {advice}")
        changed = (p._replace(response=new) if p.response == old else p for p in pairs)
        return {"reworded": count, "stored": self._edit(list(dict.fromkeys(changed)))["stored"]}

    def _edit(self, pairs: list[Exchange]) -> dict[str, int]:
        before, after = set(self.pairs), set(_checked(pairs))
        self._refuse_empty_responses_in_format_1(pairs)
        self._metadata = {**self._metadata, "pairs": pairs, "is_edited": True}
        self._forget()
        return {"added": len(after - before), "removed": len(before - after), "stored": len(after)}

    def _refuse_empty_responses_in_format_1(self, pairs: list[Exchange]) -> None:
        if self._is_format_1 and not all(map(all, pairs)):
            raise InputError("This responder is too old to learn empty responses. Train a new one.")

    def _read(
        self, data: Any, encoding: str, given: TableOptions | None = None, argument: str = "data"
    ) -> list[Exchange]:
        """Training reads by the settings. Later, their headings serve where a table has them."""
        options = self.settings.given() | (given.given() if given else {})
        own = given or self.settings
        layout = Layout(
            columns=(own.message_column, own.response_column),
            usual_columns=(self.settings.message_column, self.settings.response_column),
            has_headings=own.headings != "none",
            keeps_empty=options.get("empty_responses") == "decline",
        )
        return as_exchanges(data, layout, encoding, argument)

    def _examples(self, data: Any, encoding: str, options: TableOptions) -> list[Any]:
        return self._read(data, encoding, options)

    def _evaluate(self, data: Any, encoding: str, options: TableOptions) -> Arrays:
        pairs = self._read(data, encoding, options)
        rows = self._evidence(self._graph(), pairs)
        return {"is_calibrated": self.is_calibrated, **measure(rows, [p.response for p in pairs])}

    def _evidence(self, graph: ResponseGraph, pairs: list[Exchange]) -> list[Arrays]:
        signature = Signature(lambda x: graph.evidence(**x), text_specs("message"), {})
        return self._call("evidence", as_columns(message=[p.message for p in pairs]), signature)

    def _train(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        """With a sentence encoder, the pairs are encoded, and there is nothing for a trainer."""
        if self.settings.encoder is None:
            return super()._train(arguments, replicas, signals)
        if arguments.callbacks:
            _log.warning("The callbacks are not called: with an encoder there are no epochs.")
        pairs, train, valid = self._split(arguments)
        source = arguments.start_from
        if source:
            self._report_dropped(source.pairs, pairs)
            encoder = source._encoder
        else:
            from keras_attnmem.tasks.respond.hub import read_encoder  # Only this needs the hub.

            encoder = read_encoder(self.settings.encoder)
        if encoder.spells_out([pair.message for pair in pairs[:SMALL_TABLE]]):
            _log.warning(
                "The encoder spells these messages letter by letter, so it does not know their "
                f"language. Try --encoder {MULTILINGUAL_ENCODER}."
            )
        run = {"epochs": 0, "data": fingerprint_of(pairs, valid)}
        with self._open_run(run, arguments, replicas) as folder:
            features = NgramFeatures.count(in_batches([p.message for p in train]), version=2)
            metadata = {"pairs": pairs, "features": features, "encoder": encoder.description}
            self._build(metadata | _recipe(pairs, look_up.WITH_ENCODER, has_encoder=True), encoder)
            self._messages.of([pair.message for pair in pairs], shows_progress=arguments.verbose)
            logs = self._calibrate(train, valid)
            return self._finish_without_steps(folder, arguments, logs)

    def _split(self, arguments: FitArguments) -> tuple[list[Exchange], ...]:
        """All the pairs, those to train on, and those to calibrate on."""
        pairs = _checked(list(dict.fromkeys(self._read(arguments.data, arguments.encoding))))
        if arguments.validation_data is not None:
            options = TableOptions(headings=self.settings.headings)
            given = arguments.validation_data, arguments.encoding, options, "validation_data"
            return pairs, pairs, self._read(*given)
        labels = [pair.response for pair in pairs]
        train, valid = hold_out(
            range(len(pairs)), arguments.seed, labels=labels, limit=MAX_HELD_OUT
        )
        if len(valid) < MIN_HELD_OUT:
            return pairs, pairs, []
        return pairs, [pairs[i] for i in sorted(train)], [pairs[i] for i in valid]

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> ResponseModule:
        pairs, train, valid = self._split(arguments)
        if len(pairs) < SMALL_TABLE and not inherited and self.settings.mode == "choose":
            _log.warning(
                "This matches spelling alone. To match meaning, which a small table needs, add "
                f"--encoder {RECOMMENDED_ENCODER} (a download of 90 MB)."
            )
        counts = collections.Counter(pair.response for pair in train)
        # The keys are trusted as far as they could be learned: from messages that share a response.
        learned = sum(count for count in counts.values() if count > 1) / len(train)
        if inherited:
            learned = max(learned, inherited["scales"][0] / 25)
        metadata: Metadata = {"pairs": pairs, "scales": [25 * learned, 25 - 15 * learned]}
        if inherited:
            metadata |= {
                key: inherited[key] for key in ("features", "subwords") if key in inherited
            }
        else:
            # A run that format 1 began has the first split, and keeps its features too.
            version = min(arguments.split_version, 2)
            messages = in_batches([pair.message for pair in train])
            metadata["features"] = NgramFeatures.count(messages, version)
            if self.settings.mode == "generate":
                metadata["subwords"] = base64.b64encode(Subwords.train(counts, 2000).model).decode()
        if metadata["features"].get("version", 1) > 1:
            key_vote = learned * look_up.WITHOUT_ENCODER.key_vote
            method = look_up.WITHOUT_ENCODER._replace(key_vote=key_vote)
            metadata |= _recipe(pairs, method, has_encoder=False)
        self._build(metadata)
        self._refuse_empty_responses_in_format_1(pairs)
        if inherited:
            parts = in_batches([pair.message for pair in pairs])
            words = count_words(map(self._features.words, parts))
            report_coverage(words, self._features.known_words(list(words)))
            self._report_dropped(inherited["pairs"], pairs)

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

    def _report_dropped(self, before: list[Any], pairs: list[Exchange]) -> None:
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
        messages = self._messages.of([pair.message for pair in pairs])
        labels = tf.constant([numbers.get(pair.response, -1) for pair in pairs])
        return Encoded(messages.ids, messages.weights, labels)

    def _calibrate(self, train: list[Exchange], valid: list[Exchange]) -> dict[str, float]:
        """Asks the held-out messages of a memory that lacks them, and returns their metrics."""
        if not valid:
            rows = []
        else:
            self._metadata.pop("confidence", None)
            self._forget()
            self._memory = self._memory_of(train)
            rows = self._evidence(self._graph(), valid)
            self._forget()
        if len(valid) >= MIN_HELD_OUT:
            found = {name: np.array([row[name] for row in rows]) for name in rows[0]}
            expected = np.array([pair.response for pair in valid])
            is_right, judge = found["response"] == expected, self._judge()
            if isinstance(judge, confidence.Confidence):
                judge = judge.fit(found["evidence"], found["overlap"], is_right)
            else:
                judge = judge.refined(found["evidence"], expected != "", is_right)
            self._metadata["confidence"] = list(judge)
        else:
            _log.warning(
                "Confidence is uncalibrated for this table, and has its default. Calibrating needs "
                f"{MIN_HELD_OUT} pairs of validation data, or else {10 * MIN_HELD_OUT} pairs to "
                "train on, with several messages for each response."
            )
        self._forget()
        answered = [r["response"] == p.response for r, p in zip(rows, valid, strict=True) if p[1]]
        return {"val_accuracy": float(np.mean(answered))} if answered else {}

    def _build(self, metadata: Metadata, encoder: TextEncoder | None = None) -> None:
        super()._build(metadata)
        features = self._features = NgramFeatures(**metadata["features"])
        self._is_format_1 = features.version == 1
        self._subwords = (
            Subwords(base64.b64decode(metadata["subwords"])) if "subwords" in metadata else None
        )
        if "encoder" in metadata:
            encoder = encoder or TextEncoder(metadata["encoder"])
            self._network = encoder.network
        else:
            sizes = features.size, self.settings.units, len(self._subwords or ())
            self._network = ResponseNetwork(*sizes, self.settings.dropout)
        self._encoder = encoder
        self._messages = EncodedTexts(Reader(features, encoder, MAX_CHARACTERS))
        self._responses = EncodedTexts(Reader(features, encoder, RESPONSE_CHARACTERS))
        self._model = self._network
        if not self._is_format_1:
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

    def _judge(self) -> confidence.Calibration | confidence.Confidence:
        fitted = self._metadata.get("confidence", ())
        if self._is_format_1:
            return confidence.Confidence(*fitted)
        return confidence.Calibration(*(fitted or self._metadata["default_confidence"]))

    def _graph(self) -> ResponseGraph:
        pairs = self.pairs
        self._memory = self._memory or self._memory_of(pairs)
        method: look_up.Regression | look_up.Softmax
        if self._is_format_1:
            method = look_up.Softmax(self._metadata["scales"])
        else:
            method = look_up.Regression(**self._metadata["look_up"])
        return ResponseGraph(*self._memory, method, self._judge(), self.threshold)

    def _signatures(self) -> dict[str, Signature]:
        graph = self._graph()
        sample = {"message": [self._metadata["pairs"][0][0].encode()]}

        def signature(function: Callable[[tf.Tensor], Arrays]) -> Signature:
            return Signature(lambda x: function(x["message"]), text_specs("message"), sample)

        functions = graph.serving_default, graph.explain, graph.candidates
        return {function.__name__: signature(function) for function in functions}

    def _tables(self) -> list[Any]:
        tokenizer = self._encoder and self._encoder.tokenizer.resource
        return [x for x in (self._features.table, tokenizer, *self._graph()[:2]) if x is not None]


def _recipe(pairs: list[Exchange], method: look_up.Regression, has_encoder: bool) -> Metadata:
    """Today's defaults. A task stores them, so that a later release gives it the same answers."""
    default = confidence.DEFAULTS[has_encoder, messages_per_response(pairs) > 1]
    return {"look_up": method._asdict(), "default_confidence": list(default)}


def _checked(pairs: list[Exchange]) -> list[Exchange]:
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"A responder stores at most {MAX_PAIRS:,} pairs, not {len(pairs):,}.")
    if not any(pair.response for pair in pairs):
        raise InputError("That would leave no pair with a response. Add some first.")
    return pairs
