"""Answering questions from documents."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_attnmem.data.answers import are_near, places_in
from keras_attnmem.data.corpus import as_lines
from keras_attnmem.data.documents import (
    MAX_PASSAGES,
    DocumentData,
    Documents,
    Origins,
    read_documents,
    sources_named,
)
from keras_attnmem.data.given import Texts, as_columns, names_files, one_or_all, rows_of
from keras_attnmem.data.lines import format_of
from keras_attnmem.data.passages import Passage
from keras_attnmem.data.stories import as_examples
from keras_attnmem.errors import InputError
from keras_attnmem.pretrained.encoder import TextEncoder
from keras_attnmem.pretrained.reader import SpanReader
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.base import Metadata
from keras_attnmem.tasks.documents.inference import DocumentGraph
from keras_attnmem.tasks.documents.memory import PassageMemory, PassageReader, with_titles
from keras_attnmem.tasks.documents.settings import Settings
from keras_attnmem.tasks.editable import EditableTask, EncodedTexts, StoredDocuments, edit_counts
from keras_attnmem.tasks.questions import answer_metrics
from keras_attnmem.tasks.signatures import text_signature
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import fingerprint_of
from keras_attnmem.training.replicas import Replicas
from keras_attnmem.training.signals import StopSignals

_log = logging.getLogger(__name__)


class DocumentAnswerer(EditableTask):
    """Answers a question with a span of a stored document, and names its source.

    The data of `fit` is a folder or file, a list of them, or a dict from a name to a text. Nothing
    is trained: the documents are cut into passages, which become the memory. Its `validation_data`,
    and the data of `evaluate`, are questions with their answers. They calibrate the confidence.

    Args:
        reader: a pretrained reader, given by its name on the Hugging Face Hub or its folder.
            Defaults to `"deepset/tinyroberta-squad2"`.
        encoder: a pretrained sentence encoder, given likewise. Defaults to
            `"sentence-transformers/all-MiniLM-L6-v2"`.
        num_passages: the number of passages to read for a question. Defaults to 4.
        threshold: the confidence below which it declines; 0 disables it. By default it is tuned on
            the validation data, or else 0.7. It can be changed after `fit`.

    Example:

    ```python
    task = keras_attnmem.DocumentAnswerer()
    task.fit("manuals")
    reply = task.predict("How long is the warranty?")
    print(reply["answer"], reply["source"], reply["status"])
    ```
    """

    name = "documents"
    input_names = ("question",)
    output_name = "answer"
    contents = "documents"
    settings: Settings
    Settings = Settings
    _advice = "see its mistakes, and whether the documents hold the answers"
    _sample = {"question": ["When does it open?", ""]}
    _encoded: EncodedTexts
    _memory: PassageMemory | None

    def predict(self, question: Texts) -> Any:
        """Answers a question.

        Args:
            question: a string, or a list of strings.

        Returns:
            A dict, or a list of dicts for a list, with the `answer`, its `confidence`, a `status`,
            and the `source`, `heading` and `passage` that it is from. If it declines, the texts are
            empty and the status starts with `declined`.
        """
        return one_or_all(self._call("serving_default", as_columns(question=question)), question)

    def explain(self, question: Texts) -> Any:
        """Answers a question like `predict`, and also returns the passages that were read.

        Args:
            question: a string, or a list of strings.

        Returns:
            The outputs of `predict`, the `passages` with their `sources`, `headings` and
            `attention`, and `span`, which is the answer's passage and its start and end
            characters, or None.
        """
        rows = self._call("explain", as_columns(question=question))
        for row in rows:
            row |= {name: x.tolist() for name, x in row.items() if isinstance(x, np.ndarray)}
            row["span"] = row["span"] if row["answer"] else None
        return one_or_all(rows, question)

    @property
    def model(self) -> keras.Model:
        """The Keras model of the reader."""
        self._stored()
        return self._reader.network

    @property
    def passages(self) -> list[Passage]:
        """The stored passages, each with its `source`, `heading` and `text`."""
        self._stored()
        return [Passage(*passage) for passage in self._metadata["passages"]]

    @property
    def sources(self) -> list[str]:
        """The names of the stored documents."""
        return list(dict.fromkeys(passage.source for passage in self.passages))

    def add(self, data: DocumentData, *, encoding: str = "utf-8") -> dict[str, int]:
        """Adds documents to the memory, and encodes only the passages that are new.

        A document replaces the stored one with the same source, and a warning names it.

        Args:
            data: the documents, as for `fit`.
            encoding: the text encoding of the files.

        Returns:
            A dict with the numbers of passages `added`, `removed` and now `stored`.
        """
        stored, known = self.passages, self._metadata["origins"]
        new, skipped, given = read_documents(data, encoding=encoding, known=known)
        kept = set(new)
        changed = {x.source for x in stored if x.source in given and x not in kept}
        _warn_of("These replace stored documents of the same name", changed)
        _warn_of("These were skipped, so their earlier text stays", known.keys() & skipped.keys())
        return self._edit([x for x in stored if x.source not in given] + new, {**known, **given})

    def remove(self, data: DocumentData) -> dict[str, int]:
        """Removes documents from the memory. If any of them is not stored, nothing is changed.

        Args:
            data: sources, or the paths of files or folders, which need not exist any more.

        Returns:
            A dict with the numbers of passages `added`, `removed` and now `stored`.
        """
        stored, known = self.passages, self._metadata["origins"]
        gone = sources_named(data, known)
        origins = {source: origin for source, origin in known.items() if source not in gone}
        counts = self._edit([passage for passage in stored if passage.source in origins], origins)
        _log.info(_listed("Removed", gone))
        return counts

    def _edit(self, passages: list[Passage], origins: Origins) -> dict[str, int]:
        if not passages:
            raise InputError("That would remove every document. Add the new ones first.")
        if len(passages) > MAX_PASSAGES:
            raise InputError(
                f"That would make {len(passages):,} passages, and the limit is {MAX_PASSAGES:,}. "
                "Remove some documents first."
            )
        counts = edit_counts(self.passages, passages)
        self._encoded.of(with_titles(passages), shows_progress=True)
        self._metadata = self._metadata | {
            "passages": passages,
            "origins": origins,
            "is_edited": True,
        }
        self._training = {**self._training, "data": self._described(self._training["data"])}
        self._functions, self._memory = {}, None
        return counts

    def _described(self, data: dict[str, str]) -> dict[str, str]:
        """It names no document, so that nothing stays of one that is removed."""
        return data | {"train": f"{len(self.sources):,} documents"}

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return [x[1:3] for x in as_examples(data, encoding, needs=("question", "answer"))]

    def _examples_to_explain(self, data: Any, encoding: str, options: Any) -> list[Any]:
        """Questions without answers may be a list of strings, or the lines of a `.txt` file."""
        rows = list(rows_of(data, "data"))
        if all(isinstance(row, str) for row in rows) and not names_files(rows):
            return [(question, None) for question in as_lines(rows)]
        if all(isinstance(row, str | os.PathLike) and format_of(row) == ".txt" for row in rows):
            return [(question, None) for question in as_lines(rows, encoding)]
        examples = as_examples(rows, encoding, needs=("question",))
        has_answers = any(example.answer for example in examples)
        return [(x.question, x.answer if has_answers else None) for x in examples]

    def _are_same(self, predicted: Sequence[str], expected: Sequence[str]) -> np.ndarray:
        return np.array(are_near(predicted, expected))

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        examples = self._examples(data, encoding, options)
        questions, answers = zip(*examples, strict=True)
        signature = text_signature(self._answerer(0.0), self._sample, explain=True)
        rows = self._call("explain without threshold", as_columns(question=questions), signature)
        outcomes = self._outcomes(examples, rows)
        metrics = answer_metrics(outcomes, rows, answers, self.threshold)
        holds = [
            [bool(places_in(text, answer)) for text in (row["passage"], *row["passages"])]
            for row, answer in zip(rows, answers, strict=True)
            if answer
        ]
        if holds:
            metrics["passage_found"] = float(np.any(holds, axis=1).mean())
            metrics["passage_chosen"] = float(np.mean(holds, axis=0)[0])
        return metrics | self._threshold_metrics(outcomes)

    def _train(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        if arguments.callbacks:
            _log.warning("The callbacks are not called: with documents there are no epochs.")
        valid = []
        if arguments.validation_data is not None:
            valid = self._examples(arguments.validation_data, arguments.encoding, None)
        source = arguments.start_from
        if source and arguments.data is None:
            passages, skipped, origins = Documents(source.passages, {}, source._metadata["origins"])
        else:
            passages, skipped, origins = read_documents(arguments.data, encoding=arguments.encoding)
        if source:
            encoder, reader = source._encoder, source._reader
        else:
            from keras_attnmem.pretrained import loading  # Only this needs the hub.

            encoder = loading.read_encoder(self.settings.encoder)
            reader = loading.read_reader(self.settings.reader)
        if encoder.spells_out([passage.text for passage in passages[:: len(passages) // 50 + 1]]):
            _log.warning(
                "The encoder spells these documents letter by letter, so it does not know their "
                "language. Give an `encoder` and a `reader` that do."
            )
        run = {"epochs": 0, "data": fingerprint_of(passages, valid)}
        with self._open_run(run, arguments, replicas) as folder:
            models = {"encoder": encoder.description, "reader": reader.description}
            self._build({**models, "passages": passages, "origins": origins}, encoder, reader)
            self._encoded = source._encoded if source else self._encoded
            self._training["data"] = self._described(self._training["data"])
            self._encoded.of(with_titles(passages), shows_progress=arguments.verbose)
            self._calibrate(valid)
            counts = {"documents": len(self.sources), "passages": len(passages)}
            result = self._finish_without_steps(folder, arguments, {})
        return result | {"best": result["best"] | counts, "skipped": skipped}

    def _build(
        self,
        metadata: Metadata,
        encoder: TextEncoder | None = None,
        reader: SpanReader | None = None,
    ) -> None:
        super()._build(metadata)
        self._encoder = encoder or TextEncoder(metadata["encoder"])
        self._reader = reader or SpanReader(metadata["reader"])
        self._encode = PassageReader(self._encoder)
        self._encoded, self._memory = EncodedTexts(self._encode), None
        self._model = StoredDocuments([self._encoder.network, self._reader.network], self._texts)

    def _texts(self) -> dict[str, tuple[EncodedTexts, list[str]]]:
        return {"passages": (self._encoded, with_titles(self.passages))}

    def _graph(self, threshold: float) -> DocumentGraph:
        if self._memory is None:
            passages = self.passages
            self._memory = PassageMemory(passages, self._encoded.of(with_titles(passages)))
        parts = self._encode, self._memory, self._reader
        return DocumentGraph(*parts, self.settings.num_passages, threshold, self._calibration)

    def _default_threshold(self) -> float:
        """Above the other tasks', since its confidence was fitted on other documents."""
        return 0.7

    def _answerer(self, threshold: float) -> Callable[..., Arrays]:
        return self._graph(threshold).answer

    def _tables(self) -> list[Any]:
        tokenizers = self._encoder.tokenizer, self._reader.tokenizer
        return [self._graph(0).memory, *(tokenizer.resource for tokenizer in tokenizers)]


def _warn_of(what: str, sources: set[str]) -> None:
    if sources:
        _log.warning(_listed(what, sources))


def _listed(what: str, sources: set[str]) -> str:
    more = f" and {len(sources) - 10:,} more" if len(sources) > 10 else ""
    return f"{what}: {', '.join(sorted(sources)[:10])}{more}."
