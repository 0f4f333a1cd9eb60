"""Modelling running text, with counts or with a network."""

import functools
import logging
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.constants import CORPUS_SYMBOLS, SENTENCE_END, SENTENCE_START, UNKNOWN_WORD
from keras_attnmem.data.corpus import as_lines
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import hold_out_text, validation_set
from keras_attnmem.data.lines import OPENERS, FilePath
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.errors import InputError
from keras_attnmem.models import LanguageNetwork
from keras_attnmem.models.arpa import arpa_file, arpa_lines, read_arpa
from keras_attnmem.models.ngram_counts import Level, estimate
from keras_attnmem.models.ngram_model import NgramModel
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.storage.files import replacing
from keras_attnmem.tasks import verdicts
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.lm import inference
from keras_attnmem.tasks.lm.inference import MAX_TOKENS, REFUSAL, ZERO, is_zero
from keras_attnmem.tasks.lm.mixture import LanguageMixture
from keras_attnmem.tasks.lm.settings import LARGEST_VOCABULARY, NEURAL_VOCABULARY, Settings
from keras_attnmem.tasks.lm.training import LanguageModule
from keras_attnmem.tasks.signatures import text_signature
from keras_attnmem.text.corpus_tokens import CorpusTokens, split_lines, split_tokens
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import fingerprint_of
from keras_attnmem.training.replicas import Replicas
from keras_attnmem.training.signals import StopSignals

_LINES_AT_ONCE = 10_000


class LanguageModel(Task):
    """Scores text, predicts the next word, and generates text.

    The data is text files, or a list of sentences. Each line is a sentence, followed by `</s>`.
    With `model="ngram"`, `fit` also reads an ARPA file.

    Args:
        model: `"ngram"`, or a design of `models.LanguageNetwork`. Defaults to `"lstm"`.
        tokens: `"spaces"` (the default) splits on spaces, and keeps the tokens as typed. `"words"`
            is for raw text: it folds case and drops punctuation.
        vocabulary_size: the number of most frequent words to keep. Rarer words become `<unk>`.
            Defaults to 20,000, or to all words for `"ngram"`.
        order: the order of the n-gram model, 5 by default. A neural model that is given an `order`
            is interpolated with such a model.
        smoothing: the n-gram smoothing method: `"kneser-ney"` (the default), `"add-k"` or `"mle"`.
        k: the value that `"add-k"` adds to each count. Defaults to 1.
        cache: the number of words in a neural model's cache. By default there is no cache.
        recipe: the preset of hyperparameters: `"default"`, `"quick"` or `"zaremba-small"`. It
            gives the defaults of the arguments below.
        units: the number of units in each RNN layer, or in each block's feed-forward layer.
        embedding_size: the size of the embeddings.
        num_layers: the number of RNN layers or blocks, or of hops in `"memn2n"`.
        window: the number of previous timesteps to attend to, or of output parts in `"ngram-rnn"`.
        dropout: the dropout rate.
        learning_rate: the peak learning rate.
        batch_size: the number of sequences in a batch.
        unroll: the number of timesteps in a batch.

    Example:

    ```python
    task = keras_attnmem.LanguageModel(model="ngram", order=3)
    task.fit("corpus.txt")
    print(task.score("the dog runs on the grass"))
    print(task.next_words("the dog", count=5))
    print(task.generate("the dog", seed=0))
    ```
    """

    name = "lm"
    input_names = ("text",)
    settings: Settings
    Settings = Settings

    @property
    def model(self) -> Any:
        """The `LanguageNetwork`, or if there is none, the Keras model that holds the n-grams."""
        return self._stored().network or self._stored().ngram

    def predict(self, text: Texts) -> Any:
        """Scores text, and returns the same outputs as an export.

        Args:
            text: a string, or a list of strings.

        Returns:
            A dict, or a list of dicts for a list, with the natural `log_prob`, `num_tokens`
            including each `</s>`, and a `status`. A token of probability 0 counts as 1e-99.
        """
        return one_or_all(self._call("serving_default", as_columns(text=text)), text)

    def score(self, text: Texts) -> Any:
        """Returns the natural logarithm of the text's probability, or `-inf` if that is 0.

        Args:
            text: a string, or a list of strings.
        """
        rows = self._call("serving_default", as_columns(text=text))
        for index, row in enumerate(rows):
            if REFUSAL in row["status"]:
                raise InputError(
                    f"The text at index {index} is over {MAX_TOKENS} tokens. Split it."
                )
        return one_or_all([-math.inf if ZERO in r["status"] else r["log_prob"] for r in rows], text)

    def explain(self, text: Texts) -> Any:
        """Scores text like `predict`, and also returns per-token scores and attention weights.

        Args:
            text: a string, or a list of strings.

        Returns:
            The outputs of `predict`, the `tokens` and their `token_log_probs`. If the model has
            attention, `attention` has each token's weights over the previous timesteps, nearest
            first. The first weight is for the word before the last, or in `memn2n` for the last.
        """
        rows = self._call("explain", as_columns(text=text))
        for row in rows:
            for key in ("tokens", "token_log_probs", "attention"):
                row[key] = row[key][: row["num_tokens"]].tolist()
        return one_or_all(rows, text)

    def next_words(self, text: str = "", count: int | None = None) -> dict[str, float]:
        """Returns a dict of the possible next words and their probabilities, most probable first.

        Args:
            text: the preceding text. If it ends with a line break, the prediction is for the first
                word of the next sentence.
            count: the number of words to return. By default all are returned.
        """
        mixture, previous = self._stored(), self._previous(text)
        log_probs, _ = mixture.step([previous], mixture.initial_state(1), len(self._tokens.names))
        chances = np.exp(log_probs[0])
        ranked = [i for i in np.argsort(-chances, kind="stable") if i != SENTENCE_START]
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
        """Samples words until the sentence ends, and returns them. It never generates `<unk>`.

        Args:
            text: the prompt to continue.
            max_length: the maximum number of words to generate.
            temperature: the sampling temperature. Lower values give more predictable text.
            seed: the random seed. The same seed gives the same text.
        """
        rng = np.random.default_rng(None if seed is None else checks.integer("seed", seed, low=0))
        mixture, previous = self._stored(), self._previous(text)
        ids = inference.continuation(
            mixture,
            previous,
            len(self._tokens.names),
            max_length=checks.integer("max_length", max_length, high=MAX_TOKENS),
            temperature=temperature,
            seed=int(rng.integers(2**31)),
        )
        return " ".join(self._tokens.names[i] for i in ids)

    def export(self, directory: FilePath) -> Path:
        """Exports a SavedModel like any task, or an n-gram model as an ARPA file.

        Args:
            directory: the folder of versions. If the name ends in `.arpa`, `.arpa.gz`, `.arpa.bz2`
                or `.arpa.xz`, an ARPA file is written instead.
        """
        path = Path(directory)
        if not path.name.endswith(tuple(f".arpa{suffix}" for suffix in ("", *OPENERS))):
            return super().export(directory)
        if not isinstance(self.model, NgramModel):
            raise InputError("Only the model 'ngram' can be written as an ARPA file.")
        opener: Any = OPENERS.get(path.suffix, open)
        with replacing(path) as draft, opener(draft, "wt", encoding="utf-8", newline="") as file:
            file.writelines(arpa_lines(self.model.levels(), self._tokens.names))
        return path

    def _previous(self, text: str) -> list[int]:
        """The ids that a word after `text` follows."""
        if not isinstance(text, str):
            raise checks.refuse("text", "a string", text)
        ids = self._tokens(tf.constant(as_columns(text=text)["text"])).values.numpy().tolist()
        if not (text.strip() and text.rstrip(" \t").endswith("\n")):
            ids.pop()  # The last sentence is still open.
        if len(ids) > MAX_TOKENS:
            raise InputError(f"The text is over {MAX_TOKENS} tokens. Give its end.")
        return [SENTENCE_END, *ids]

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_lines(data, encoding)

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        self._stored()
        return self._measure(as_lines(data, encoding))

    def _measure(self, lines: Sequence[str]) -> Arrays:
        mixture, ids = self._stored(), self._stream(self._split(lines))
        (parts,) = mixture.stream(ids)
        log_probs = mixture.mix(parts).numpy()
        metrics = {
            "perplexity": _perplexity(log_probs),
            "num_tokens": len(ids),
            "num_unknown": int(np.sum(ids == UNKNOWN_WORD)),
        }
        if not mixture.network:
            known = self.model(ids[None])[1][0].numpy().T
            unseen = [np.sum(k == 0) / max(np.sum(k >= 0), 1) for k in known[1:]]
            shares = [np.mean(ids == UNKNOWN_WORD), *unseen]
            metrics["num_zero_probability"] = int(np.sum(is_zero(log_probs)))
            return {**metrics, "unseen": {f"{n}-grams": float(x) for n, x in enumerate(shares, 1)}}
        is_mixed = self.settings.cache or self.settings.order
        return metrics | ({"network_perplexity": _perplexity(parts[:, 0])} if is_mixed else {})

    def _split(self, lines: Sequence[str]) -> list[tf.RaggedTensor]:
        parts = (split_lines(tf.constant(part)) for part in in_batches(lines, _LINES_AT_ONCE))
        return [split_tokens(part.values, self.settings.tokens) for part in parts]

    def _stream(
        self, parts: list[tf.RaggedTensor], tokens: CorpusTokens | None = None
    ) -> np.ndarray:
        lines = (tf.ragged.boolean_mask(part, part.row_lengths() > 0) for part in parts)
        ids = np.concatenate([(tokens or self._tokens).with_end(part).values for part in lines])
        if not len(ids):
            raise InputError("The text has no word. Use tokens='spaces' to keep punctuation.")
        return ids

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> LanguageModule:
        settings = self.settings
        if path := arpa_file(arguments.data, arguments.encoding):
            raise InputError(f"{path} holds an n-gram model. Give model='ngram' to read it.")
        lines, valid = _training_lines(arguments), _validation_lines(arguments)
        if not valid:
            lines, valid = hold_out_text(lines)
            arguments.held_out = [*range(len(lines), len(lines) + len(valid))]
        words, ids = self._encode(lines, inherited)
        del lines
        recipe = arguments.resolve(settings.to_recipe(arguments.epochs))
        size = len(words) + len(CORPUS_SYMBOLS)
        if inherited:
            network = inherited["network"] | {"dropout": recipe.dropout}
        else:
            network = {
                "vocabulary_size": size,
                "design": settings.model,
                "unused_id": SENTENCE_START,
            }
            network |= recipe.network()
        levels = self._estimate(ids, size) if settings.order else []
        self._build_with_ngrams({"words": words, "network": network}, levels)
        held_out = self._stream(self._split(valid)) if valid else ids[:0]
        valid_ids, mixture, tune = validation_set(ids, held_out), self._stored(), None
        if settings.cache or settings.order:
            mixture.tune(None)  # For the checkpoints, which come before the tuning.
            tune = functools.partial(mixture.tune, held_out if valid else None)
        module = LanguageModule(self.model, ids, valid_ids, recipe, arguments.seed, tune)
        module.fingerprint = fingerprint_of(words, ids, valid_ids)
        return module

    def _train(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        """N-grams alone are counted at once, with no trainer."""
        if self.settings.model != "ngram":
            return super()._train(arguments, replicas, signals)
        if arguments.start_from is not None:
            raise InputError(
                "An n-gram model keeps no counts, so it cannot be fine-tuned. Train it from "
                "scratch on the old and the new text together."
            )
        if arguments.callbacks:
            logging.getLogger(__name__).warning(
                "The callbacks are not called: an n-gram model is counted, in no steps or epochs."
            )
        valid = _validation_lines(arguments)
        words, levels = self._read_ngrams(arguments)
        self._build_with_ngrams({"words": words}, levels)
        row: dict[str, float] = {f"num_{n}_grams": len(x.keys) for n, x in enumerate(levels, 1)}
        if valid:
            scores = self._measure(valid)
            name = "num_zero_probability" if scores["num_zero_probability"] else "perplexity"
            row[f"val_{name}"] = scores[name]
        run = {"epochs": 0, "data": fingerprint_of(words, *levels[-1])}
        with self._open_run(run, arguments, replicas) as folder:
            return self._finish_without_steps(folder, arguments, row)

    def _read_ngrams(self, arguments: FitArguments) -> tuple[list[str], list[Level]]:
        """The words and the n-grams of an ARPA file, or of text."""
        if path := arpa_file(arguments.data, arguments.encoding):
            if names := sorted(self.settings.given().keys() - {"model", "tokens"}):
                raise InputError(f"{path} holds a finished model, with no use for `{names[0]}`.")
            levels, names = read_arpa(path, CORPUS_SYMBOLS, arguments.encoding)
            words = names[len(CORPUS_SYMBOLS) :]
            _check_tokens(path, words, self.settings.tokens)
            return words, levels
        words, ids = self._encode(_training_lines(arguments), None)
        return words, self._estimate(ids, len(words) + len(CORPUS_SYMBOLS))

    def _encode(self, lines: list[str], inherited: Metadata | None) -> tuple[list[str], np.ndarray]:
        """The vocabulary, and the training text as its ids."""
        parts = self._split(lines)
        if inherited:
            words = inherited["words"]
            report_coverage(count_words(parts), [*words, *CORPUS_SYMBOLS])
        else:
            default = LARGEST_VOCABULARY if self.settings.model == "ngram" else NEURAL_VOCABULARY
            words = CorpusTokens.commonest(parts, self.settings.vocabulary_size or default)
        return words, self._stream(parts, CorpusTokens(words, self.settings.tokens))

    def _estimate(self, ids: np.ndarray, size: int) -> list[Level]:
        settings = self.settings
        smoothing = settings.smoothing or "kneser-ney"
        return estimate(ids, size, settings.order or 5, smoothing, settings.k or 1)

    def _build_with_ngrams(self, metadata: Metadata, levels: list[Level]) -> None:
        self._build({**metadata, "ngrams": [len(level.keys) for level in levels]})
        if levels:
            self._stored().ngram.set_levels(levels)

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        self._tokens = CorpusTokens(metadata["words"], self.settings.tokens)
        network = LanguageNetwork(**metadata["network"]) if "network" in metadata else None
        ngram = NgramModel(metadata["ngrams"]) if metadata["ngrams"] else None
        self._model = LanguageMixture(network, ngram, self.settings.cache or 0)

    def _verdict(self, best: dict[str, float]) -> str:
        if count := best.get("val_num_zero_probability"):
            return verdicts.verdict(f"{count:,} tokens have no probability at all", is_poor=True)
        if "val_perplexity" not in best:
            return verdicts.UNMEASURED
        perplexity, size = best["val_perplexity"], len(self._tokens.names)
        finding = (
            f"its perplexity is {perplexity:,.1f}, where guessing among its words has {size:,}"
        )
        return verdicts.verdict(finding, perplexity > size / 2)

    def _tables(self) -> list[Any]:
        return [self._tokens.table]

    def _signatures(self) -> dict[str, Signature]:
        model = {"mixture": self._stored(), "tokens": self._tokens}
        sample = {"text": ["the dog runs on the grass", ""]}
        return {
            "serving_default": text_signature(inference.score_rows, sample, **model, explain=False),
            "explain": text_signature(inference.score_rows, sample, **model, explain=True),
            "next_words": text_signature(inference.next_words, sample, **model),
        }


def _check_tokens(path: Any, words: list[str], tokens: str) -> None:
    """Refuses a way of splitting text that could not give most of the model's `words`."""
    found = split_tokens(tf.constant(words, tf.string), tokens).to_list()
    lost = [word for word, parts in zip(words, found, strict=True) if parts != [word.encode()]]
    if tokens == "words" and len(lost) > len(words) / 2:
        raise InputError(
            f"tokens='words' folds case and drops punctuation, so no text would match most words "
            f"of {path}, such as {lost[0]!r:.40}. Omit it, and type words as the file has them."
        )


def _training_lines(arguments: FitArguments) -> list[str]:
    lines = as_lines(arguments.data, arguments.encoding)
    if lines[-1].strip() == "\\end\\" and "\\data\\" in lines[:100]:
        raise InputError("The data is an n-gram model, not text. Give the name of its file.")
    return lines


def _validation_lines(arguments: FitArguments) -> list[str]:
    if arguments.validation_data is None:
        return []
    return as_lines(arguments.validation_data, arguments.encoding, "validation_data")


def _perplexity(log_probs: np.ndarray) -> float:
    loss = -log_probs.mean(dtype="float64")
    overflows = loss > math.log(sys.float_info.max)
    return math.inf if overflows or is_zero(log_probs).any() else math.exp(loss)
