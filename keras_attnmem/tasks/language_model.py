"""Modelling running text, with counts or with a network."""

import gzip
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.data.corpus import as_lines, hold_out
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.lines import FilePath
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.errors import InputError
from keras_attnmem.models import LanguageNetwork
from keras_attnmem.models.arpa import arpa_file, arpa_lines, read_arpa
from keras_attnmem.models.ngram_counts import Level, estimate
from keras_attnmem.models.ngram_model import NgramModel
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.tasks.course import Course, Estimate, fingerprint_of, warn_if_none_held_out
from keras_attnmem.tasks.files import replacing
from keras_attnmem.tasks.language_course import LanguageCourse
from keras_attnmem.tasks.language_graph import MAX_TOKENS, REFUSAL, ZERO, is_zero, score_rows
from keras_attnmem.tasks.language_mixture import LanguageMixture
from keras_attnmem.tasks.language_settings import NEURAL_VOCABULARY, LanguageSettings
from keras_attnmem.tasks.task import Request, Task
from keras_attnmem.text.corpus_tokens import (
    END_ID,
    START_ID,
    SYMBOLS,
    UNKNOWN_ID,
    CorpusTokens,
    split_tokens,
)
from keras_attnmem.text.vocabulary import MAX_WORDS

_LINES_AT_ONCE = 10_000


class LanguageModel(Task):
    """Gives text a probability, predicts the next word, and writes.

    Data is text files, or a list of sentences. Each line is a sentence, followed by `</s>`.
    With `model="ngram"`, `fit` also reads a file named `*.arpa`.

    Args:
        model: `"ngram"`, or a design of `models.LanguageNetwork`, such as `"lstm"`.
        tokens: `"spaces"` keeps what stands between spaces, as typed. `"words"` is for raw text:
            it folds case and drops punctuation.
        vocabulary_size: rarer words become `<unk>`.
        order, smoothing, k: those of the n-gram model. A network given an `order` is interpolated
            with such a model.
        cache: a network also gets a neural cache of so many words.
        recipe: `"default"`, `"quick"` or `"zaremba-small"`.
        units, embedding_size, num_layers, window, dropout, learning_rate, batch_size, unroll:
            changes to the recipe.
    """

    name = "lm"
    input_names = ("text",)
    Settings = LanguageSettings
    settings: LanguageSettings

    @property
    def model(self) -> Any:
        """The `LanguageNetwork`, or if there is none, the Keras model that holds the n-grams."""
        return self._stored().network or self._stored().ngram

    def predict(self, text: Texts) -> Any:
        """The natural `log_prob` of the text, `num_tokens` with each `</s>`, and a `status`. As in
        an export, a token of probability 0 counts as 1e-99."""
        return one_or_all(self._call("serving_default", as_columns(text=text)), text)

    def score(self, text: Texts) -> Any:
        """The natural logarithm of the text's probability, which is `-inf` if that is 0."""
        rows = self._call("serving_default", as_columns(text=text))
        for index, row in enumerate(rows):
            if REFUSAL in row["status"]:
                raise InputError(
                    f"The text at index {index} is over {MAX_TOKENS} tokens. Split it."
                )
        return one_or_all([-math.inf if ZERO in r["status"] else r["log_prob"] for r in rows], text)

    def explain(self, text: Texts) -> Any:
        """As `predict`, with the `tokens`, their `token_log_probs`, and for each its `attention`
        over the steps before, nearest first, if the model has any. The first slot is that of the
        word before the last, and for `memn2n` that of the last word."""
        rows, listed = (
            self._call("explain", as_columns(text=text)),
            ("tokens", "token_log_probs", "attention"),
        )
        return one_or_all(
            [r | {k: r[k][: r["num_tokens"]].tolist() for k in listed} for r in rows], text
        )

    def next_words(self, text: str = "", count: int | None = None) -> dict[str, float]:
        """The probability of each word after `text`, or of the first `count`, best first.
        After a final line break, that is the first word of the next sentence."""
        chances = self._distribution(self._prefix(text))
        ranked = [i for i in np.argsort(-chances, kind="stable") if i != START_ID]
        limit = None if count is None else checks.integer("count", count)
        return {self._tokens.names[i]: float(chances[i]) for i in ranked[:limit]}

    def generate(
        self,
        text: str = "",
        *,
        max_length: int = 50,
        temperature: float = 1.0,
        seed: int | None = None,
    ) -> str:
        """Words drawn to follow `text`, until the sentence ends. None of them is `<unk>`."""
        rng = np.random.default_rng(None if seed is None else checks.integer("seed", seed, low=0))
        ids, words = self._prefix(text), []
        checks.positive("temperature", temperature)
        for _ in range(checks.integer("max_length", max_length, high=MAX_TOKENS)):
            chances = self._distribution(ids).astype("float64")
            chances[[UNKNOWN_ID, START_ID]], chances[END_ID] = 0, chances[END_ID] + 1e-30
            chances = (chances / chances.max()) ** (1 / temperature)
            ids.append(int(rng.choice(len(chances), p=chances / chances.sum())))
            if ids[-1] == END_ID:
                break
            words.append(self._tokens.names[ids[-1]])
        return " ".join(words)

    def export(self, directory: FilePath) -> Path:
        """As for any task. A name that ends in `.arpa` or `.arpa.gz` gets the n-gram model as an
        ARPA file."""
        path = Path(directory)
        if not path.name.endswith((".arpa", ".arpa.gz")):
            return super().export(directory)
        if not isinstance(self.model, NgramModel):
            raise InputError("Only the model 'ngram' can be written as an ARPA file.")
        opener: Any = gzip.open if path.suffix == ".gz" else open
        with replacing(path) as draft, opener(draft, "wt", encoding="utf-8", newline="") as file:
            file.writelines(arpa_lines(self.model.levels(), self._tokens.names))
        return path

    def _prefix(self, text: str) -> list[int]:
        self._stored()
        if not isinstance(text, str):
            raise checks.refuse("text", "a string", text)
        ids = self._tokens(tf.constant(as_columns(text=text)["text"])).values.numpy().tolist()
        if not (text.strip() and text.rstrip(" \t").endswith("\n")):
            ids.pop()  # The last sentence is still open.
        if len(ids) > MAX_TOKENS:
            raise InputError(f"The text is over {MAX_TOKENS} tokens. Give its end.")
        return ids

    def _distribution(self, ids: list[int]) -> np.ndarray:
        if "distribution" not in self._functions:
            self._functions["distribution"] = tf.function(
                lambda inputs: {
                    "chances": self._stored().distribution(inputs["ids"], len(self._tokens.names))
                },
                [{"ids": tf.TensorSpec([None], tf.int32)}],
                autograph=False,
            )
        return self._functions["distribution"]({"ids": tf.constant(ids, tf.int32)})[
            "chances"
        ].numpy()

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_lines(data, encoding)

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        mixture = self._stored()
        ids = self._stream(self._split(as_lines(data, encoding)))
        own, (remembered,), counted = mixture.stream(ids)
        log_probs = mixture.mix(own, remembered, counted).numpy()
        metrics = {
            "perplexity": _perplexity(log_probs),
            "num_tokens": len(ids),
            "num_unknown": int(np.sum(ids == UNKNOWN_ID)),
        }
        if not mixture.network:
            known = self.model(ids[None])[1][0].numpy().T
            shares = [
                np.mean(ids == UNKNOWN_ID),
                *(np.sum(k == 0) / max(np.sum(k >= 0), 1) for k in known[1:]),
            ]
            metrics["num_zero_probability"] = int(np.sum(is_zero(log_probs)))
            return {**metrics, "unseen": {f"{n}-grams": float(x) for n, x in enumerate(shares, 1)}}
        is_mixed = self.settings.cache or self.settings.order
        return metrics | ({"network_perplexity": _perplexity(own)} if is_mixed else {})

    def _split(self, lines: Sequence[str]) -> list[tf.RaggedTensor]:
        parts = in_batches(lines, _LINES_AT_ONCE)
        return [split_tokens(tf.constant(part), self.settings.tokens) for part in parts]

    def _stream(
        self, parts: list[tf.RaggedTensor], tokens: CorpusTokens | None = None
    ) -> np.ndarray:
        lines = (tf.ragged.boolean_mask(part, part.row_lengths() > 0) for part in parts)
        ids = np.concatenate([(tokens or self._tokens).ended(part).values for part in lines])
        if not len(ids):
            raise InputError("The text has no word. Use tokens='spaces' to keep punctuation.")
        return ids

    def _prepare(self, request: Request) -> Course:
        settings, is_neural = self.settings, self.settings.model != "ngram"
        valid = None
        if request.validation_data is not None:
            valid = as_lines(request.validation_data, request.encoding, "validation_data")
        if path := arpa_file(request.data):
            if is_neural:
                raise InputError(f"{path} holds an n-gram model. Give model='ngram' to read it.")
            for name in sorted(settings.given().keys() - {"model", "tokens"}):
                raise InputError(f"{path} holds a finished model, with no use for `{name}`.")
            levels, names = read_arpa(path, SYMBOLS, request.encoding)
            return self._counted(names[len(SYMBOLS) :], levels, valid)
        lines = as_lines(request.data, request.encoding)
        if lines[-1].strip() == "\\end\\" and "\\data\\" in lines[:100]:
            raise InputError("The data is an n-gram model, not text. End its file's name in .arpa.")
        if is_neural and not valid:
            lines, valid = hold_out(lines)
            warn_if_none_held_out(len(valid))
        parts = self._split(lines)
        size = settings.vocabulary_size or (NEURAL_VOCABULARY if is_neural else MAX_WORDS - 2)
        words = CorpusTokens.survey(parts, size)
        ids, size = (
            self._stream(parts, CorpusTokens(words, settings.tokens)),
            len(words) + len(SYMBOLS),
        )
        del lines, parts
        levels = []
        if settings.order or not is_neural:
            smoothing = settings.smoothing or "kneser-ney"
            levels = estimate(ids, size, settings.order or 5, smoothing, settings.k or 1)
        if not is_neural:
            return self._counted(words, levels, valid)

        recipe = settings.to_recipe(request.epochs)
        self._fill(
            {
                "words": words,
                "network": {
                    "vocabulary_size": size,
                    "design": settings.model,
                    "unused_id": START_ID,
                    **recipe.network(),
                },
            },
            levels,
        )
        held_out = self._stream(self._split(valid)) if valid else ids
        course = LanguageCourse(self.model, ids, held_out, recipe, request.seed)
        course.fingerprint = fingerprint_of(words, ids, held_out)
        if settings.cache or settings.order:
            self._stored().tune(None)  # For the checkpoints, which come before the tuning.
            course.finish = lambda: self._stored().tune(held_out if valid else None)
        return course

    def _counted(self, words: list[str], levels: list[Level], valid: list[str] | None) -> Course:
        self._fill({"words": words}, levels)
        logs: dict[str, float] = {f"num_{n}_grams": len(x.keys) for n, x in enumerate(levels, 1)}
        if valid:
            scores = self.evaluate(valid)
            name = "num_zero_probability" if scores["num_zero_probability"] else "perplexity"
            logs[f"val_{name}"] = scores[name]
        return Estimate(logs, fingerprint_of(words, *levels[-1]))

    def _fill(self, facts: dict[str, Any], levels: list[Level]) -> None:
        self._set_up({**facts, "ngrams": [len(level.keys) for level in levels]})
        if levels:
            self._stored().ngram.set_levels(levels)

    def _set_up(self, facts: dict[str, Any]) -> None:
        super()._set_up(facts)
        self._tokens = CorpusTokens(facts["words"], self.settings.tokens)
        network = LanguageNetwork(**facts["network"]) if "network" in facts else None
        ngram = NgramModel(facts["ngrams"]) if facts["ngrams"] else None
        self._model = LanguageMixture(network, ngram, self.settings.cache or 0)

    def _tables(self) -> list[Any]:
        return [self._tokens.table]

    def _signatures(self) -> dict[str, Signature]:
        mixture = self._stored()

        def score(inputs: Arrays, explain: bool) -> Arrays:
            return score_rows(mixture, self._tokens, inputs["text"], explain)

        specs, sample = (
            text_specs("text"),
            {"text": [" ".join(self._facts["words"][:6]).encode(), b""]},
        )
        return {
            "serving_default": Signature(lambda inputs: score(inputs, False), specs, sample),
            "explain": Signature(lambda inputs: score(inputs, True), specs, sample),
        }


def _perplexity(log_probs: np.ndarray) -> float:
    return math.inf if is_zero(log_probs).any() else math.exp(-log_probs.mean(dtype="float64"))
