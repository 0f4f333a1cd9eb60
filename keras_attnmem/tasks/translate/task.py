"""Translating sentences."""

import base64
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.pairs import PlacedPair, as_pairs
from keras_attnmem.errors import InputError
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.search.hypotheses import IMPOSSIBLE
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.tasks import verdicts
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.signatures import text_signature
from keras_attnmem.tasks.translate import preparation, recipes
from keras_attnmem.tasks.translate.familiarity import Familiarity
from keras_attnmem.tasks.translate.inference import TranslationGraph
from keras_attnmem.tasks.translate.metrics import bleu_metric, corpus_metrics, translation_metrics
from keras_attnmem.tasks.translate.settings import WIDEST_BEAM, EvaluationOptions, Settings
from keras_attnmem.tasks.translate.tokenizer import Tokenizer
from keras_attnmem.tasks.translate.training import TranslationModule
from keras_attnmem.text.alignment import by_word
from keras_attnmem.text.more_subwords import parts_of_new
from keras_attnmem.text.subwords import Subwords
from keras_attnmem.text.truecasing import Truecaser
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import Logs, fingerprint_of

POOR_CHRF = 35
_SAMPLE = ["A dog runs on the grass.", ""]
_SAMPLE_PAIRS = {"source": _SAMPLE, "target": _SAMPLE}


class Translator(Task):
    """Translates sentences with an encoder-decoder, from raw text to raw text.

    The data is a file of `source<TAB>target` lines, a list of two aligned files, or
    `(source, target)` pairs. `fit` also takes aligned files as `source=` and `target=`. Each method
    returns one result for a string, and a list of results for a list of strings.

    Args:
        model: the architecture, which is a design of `models.EncoderDecoder`, such as `"default"`,
            `"cho"`, `"sutskever"`, `"bahdanau"` or `"luong"`.
        cell: the type of RNN cell, `"gru"` or `"lstm"`. Defaults to the architecture's.
        attention: the type of attention; see `models.EncoderDecoder`. Defaults to the
            architecture's.
        units: the number of units in each RNN cell.
        embedding_size: the size of the embeddings.
        dropout: the dropout rate.
        recipe: `"sentences"`, `"few-sentences"` or `"characters"`. By default `fit` chooses one
            from the data. It sets `units`, `embedding_size`, `dropout`, `vocabulary_size` and
            `batch_size`, unless they are given.
        copying: whether the model can copy from the source, `"on"` or `"off"`. It is on for the
            default model.
        vocabulary_size: the number of subwords per language, or in total with copying.
        source_column: the header of a table's source column, or its number from 1.
        target_column: the header of a table's target column, or its number from 1.
        bleu_tokenizer: the sacreBLEU tokenizer. By default it is chosen for the target script.
        label_smoothing: the label smoothing of the loss. Defaults to 0.1.
        learning_rate: the peak learning rate of Adam. Defaults to 0.003.
        batch_size: the number of average-length samples in a batch.
        beam_width: the number of beams in beam search, also in an export. Defaults to 5.
        length_penalty: the length penalty of beam search, also in an export. Higher values favour
            longer output. Defaults to 1.5.

    Example:

    ```python
    task = keras_attnmem.Translator()
    task.fit(source="train.en", target="train.de")
    print(task.translate("A dog runs on the grass."))
    print(task.evaluate(["test.en", "test.de"])["bleu"])
    ```
    """

    name = "translate"
    input_names = ("text",)
    output_name = "translation"
    settings: Settings
    Settings = Settings

    def translate(self, text: Texts, *, beam_width: int | None = None) -> Any:
        """Returns the best translation. A sentence of over 256 subwords raises an `InputError`.

        Args:
            text: a string, or a list of strings.
            beam_width: the number of beams. Defaults to the task's `beam_width`.
        """
        rows = _accepted(self._search(text, beam_width), "text")
        return one_or_all([row["translation"] for row in rows], text)

    def predict(self, text: Texts) -> Any:
        """Translates text, and returns the same outputs as an export.

        Args:
            text: a string, or a list of strings.

        Returns:
            A dict with the `translation`, its log-probability as `score`, and a `status` that is
            `ok` or says what was wrong. Text that is too long gets an empty translation.
        """
        return one_or_all(self._search(text), text)

    def explain(self, text: Texts) -> Any:
        """Translates text like `predict`, and also returns the n-best list and attention weights.

        Args:
            text: a string, or a list of strings.

        Returns:
            The outputs of `predict`, the n-best list as `candidates`, and their log-probabilities
            as `candidate_scores`. The list is sorted after the length penalty, but candidates that
            preserve the names and numbers come first. The best translation's `attention` has a row
            for each of the `target_tokens` and a column for each of the `source_tokens`, plus a
            row and a column for the end token. A model with attention also returns `alignment`,
            the word-level weights that `align` returns.
        """
        rows = self._search(text, explain=True)
        for row in rows:
            count = sum(score > IMPOSSIBLE / 2 for score in row["candidate_scores"])
            row |= {key: row[key][:count].tolist() for key in ("candidates", "candidate_scores")}
            source, target = _tokens_of(row)
            weights = row["attention"][: len(target) + 1, : len(source) + 1]
            row |= {"source_tokens": source, "target_tokens": target, "attention": []}
            if self.model.design.order:
                row["attention"] = weights.tolist()
                row["alignment"] = by_word(source, target, weights)
        return one_or_all(rows, text)

    def score(self, source: Texts, target: Texts) -> Any:
        """Returns the natural logarithm of p(target | source).

        Args:
            source: a string, or a list of strings.
            target: a string, or a list of strings. To rerank candidates, pass one source and a
                list of targets.
        """
        rows = self._call("score", as_columns(source=source, target=target))
        scores = [row["score"] for row in _accepted(rows, "source or target")]
        return one_or_all(scores, source, target)

    def align(self, source: Texts, target: Texts | None = None) -> Any:
        """Returns the word-level attention weights between a source and its translation.

        Args:
            source: a string, or a list of strings.
            target: the translation to align with. Defaults to the model's own translation.

        Returns:
            A dict with the `source` words, the `target` words, and `weights` of shape
            `[target words, source words]`.
        """
        if target is None and self.model.design.order:
            rows = self._search(source, explain=True)
        else:
            target = "" if target is None else target
            signature = text_signature(self._graph.align, _SAMPLE_PAIRS)
            rows = self._call("align", as_columns(source=source, target=target), signature)
        rows = _accepted(rows, "source or target")
        found = [by_word(*_tokens_of(row), row["attention"]) for row in rows]
        return one_or_all(found, source, "" if target is None else target)

    def _search(self, text: Texts, width: int | None = None, explain: bool = False) -> list[Arrays]:
        width = self.settings.beam_width if width is None else width
        signature = self._searching(checks.integer("beam_width", width, 1, WIDEST_BEAM), explain)
        return self._call(f"{width} {explain}", as_columns(text=text), signature, 640 // width)

    def _searching(self, width: int, explain: bool) -> Signature:
        options = {"beam_width": width, "explain": explain}
        return text_signature(self._graph.translate, {"text": _SAMPLE}, **options)

    def _signatures(self) -> dict[str, Signature]:
        return {
            "serving_default": self._searching(self.settings.beam_width, False),
            "explain": self._searching(self.settings.beam_width, True),
            "score": text_signature(self._graph.score, _SAMPLE_PAIRS),
        }

    @property
    def _graph(self) -> TranslationGraph:
        model, metadata = self.model, self._metadata
        familiarity = metadata["familiarity"] and Familiarity(**metadata["familiarity"])
        return TranslationGraph(
            model,
            self._tokenizer,
            metadata["length_ratio"],
            self.settings.length_penalty,
            metadata["parts"],
            self._truecaser,
            metadata["kinds_kept"],
            familiarity,
        )

    def _tables(self) -> list[Any]:
        tables = [self._truecaser.table] if self._truecaser else []
        return [self._tokenizer.source.tokenizer, self._tokenizer.target.tokenizer, *tables]

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        self._tokenizer = self._tokenizer_of(_subwords_of(metadata), metadata)
        forms = metadata["usual_forms"]
        self._truecaser = Truecaser(forms) if forms else None
        self._model = EncoderDecoder(**metadata["network"])

    def _tokenizer_of(self, subwords: list[Subwords], reading: Metadata) -> Tokenizer:
        literals = reading["kinds_masked"], reading["number_marks"]
        return Tokenizer(subwords[0], subwords[1], self.settings.is_copying, *literals)

    def _examples(self, data: Any, encoding: str, options: EvaluationOptions) -> list[Any]:
        columns = options.columns if any(options.columns) else self.settings.columns
        return as_pairs(data, encoding, keep_empty=True, columns=columns)

    def _replies(self, columns: list[Any], options: EvaluationOptions) -> list[Arrays]:
        rows = self._search(columns[0], options.beam_width)
        return [row | {"confidence": math.exp(row["score"])} for row in rows]

    def _evaluate(self, data: Any, encoding: str, options: EvaluationOptions) -> Arrays:
        sources, references, places = zip(*self._examples(data, encoding, options), strict=True)
        rows = self._search(sources, options.beam_width)
        for row, place in zip(rows, places, strict=True):
            if limit := _limit_passed(row):
                raise InputError(f"{place}: is over {limit}. Split or remove it.")
        found = [row["translation"] for row in rows]
        tokenizer = options.bleu_tokenizer or self.settings.bleu_tokenizer
        metrics = translation_metrics(sources, found, references, tokenizer)
        return metrics | {"num_cut": sum(" cut " in row["status"] for row in rows)}

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> TranslationModule:
        train, valid = preparation.split(arguments, self.settings.columns)
        texts = [[pair[side] for pair in train] for side in (0, 1)]
        if inherited:
            subwords = before = _subwords_of(inherited)
            if not arguments.keeps_network:
                subwords = preparation.subwords_for_new_text(before, texts, self.settings)
            reading = recipes.with_more_words(inherited, texts[0])
        else:
            self.settings = recipes.completed(self.settings, texts)
            subwords = recipes.new_subwords(self.settings, texts)
            reading = recipes.new_reading(self.settings, texts)
        tokenizer = self._tokenizer_of(subwords, reading)
        ids, kept = preparation.short_enough(tokenizer, train)
        valid = preparation.short_enough(tokenizer, valid)[1]
        ratios = (ids[1].row_lengths() / tf.maximum(ids[0].row_lengths(), 1)).numpy()
        least_ratio = inherited["length_ratio"] if inherited else 2.0
        familiarity = Familiarity.fit(texts[0], [pair.source for pair in valid])
        sizes = {"source_size": len(subwords[0]), "target_size": len(subwords[1])}
        self._build(
            {
                **reading,
                "familiarity": familiarity._asdict(),
                "subwords": [base64.b64encode(side.model).decode() for side in subwords],
                "length_ratio": max(float(np.quantile(ratios, 0.99)), least_ratio),
                "network": sizes | self.settings.network(),
            }
        )
        if self.settings.is_copying:
            ids = preparation.with_made_up_pairs(
                ids, kept, tokenizer, self.settings, arguments.seed
            )
        module = TranslationModule(
            self.model,
            ids,
            int(ids[0].nrows()) - len(kept),
            self._validation(valid),
            self.settings,
            arguments.epochs,
            arguments.seed,
        )
        if inherited:
            module.added_subwords = list(map(parts_of_new, before, subwords))
        module.fingerprint = fingerprint_of([pair[:2] for pair in [*train, *valid]])
        return module

    def _verdict(self, best: dict[str, float]) -> str:
        if "val_exact_match" not in best:
            return verdicts.UNMEASURED
        if self.settings.recipe == "characters":
            return verdicts.of_accuracy(best["val_exact_match"])
        finding = f"its BLEU is {best['val_bleu']:.1f} and its chrF {best['val_chrf']:.1f}, of 100"
        return verdicts.verdict(finding, best["val_chrf"] < POOR_CHRF)

    def _validation(self, pairs: list[PlacedPair]) -> Callable[[], Logs]:
        sources, references, _ = zip(*pairs, strict=True)
        bleu = bleu_metric(references, self.settings.bleu_tokenizer)

        def validate() -> Logs:
            rows = self._call("score", as_columns(source=sources, target=references))
            found = [row["translation"] for row in self._search(sources, 1)]
            metrics = corpus_metrics(found, references, bleu)
            return {
                **{f"val_{name}": metrics[name] for name in ("bleu", "chrf", "exact_match")},
                "val_loss": -sum(r["score"] for r in rows) / sum(r["num_tokens"] for r in rows),
            }

        return validate


def _subwords_of(metadata: Metadata) -> list[Subwords]:
    return [Subwords(base64.b64decode(model)) for model in metadata["subwords"]]


def _limit_passed(row: Arrays) -> str | None:
    found = re.search(r"refused: over ([\d,]+ \w+)", row["status"])
    return found[1] if found else None


def _accepted(rows: list[Arrays], name: str) -> list[Arrays]:
    for index, row in enumerate(rows):
        if limit := _limit_passed(row):
            raise InputError(
                f"The {name} at index {index} is over the limit of {limit}. Split it into parts."
            )
    return rows


def _tokens_of(row: Arrays) -> tuple[list[str], list[str]]:
    """Those of the source and of the target, without padding."""
    return list(filter(None, row["source_tokens"])), list(filter(None, row["target_tokens"]))
