"""Holding a goal-oriented dialog."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.dialogs import Fact, Turn, as_candidates, as_facts, as_turns
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import validation_set
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.errors import InputError
from keras_attnmem.models.dialog_network import DialogNetwork
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.base import Metadata
from keras_attnmem.tasks.declining import DecliningTask
from keras_attnmem.tasks.dialog.inference import DialogGraph
from keras_attnmem.tasks.dialog.settings import Settings
from keras_attnmem.tasks.dialog.training import DialogModule, Encoded
from keras_attnmem.tasks.dialog.values import private_values, words_in
from keras_attnmem.text.dialog_features import DialogFeatures
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.text.words import words_or_signs
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import fingerprint_of

MAX_CANDIDATES = 100_000
MAX_TYPES = 256
_ENCODE_BATCH_SIZE = 1024


class DialogAgent(DecliningTask):
    """Chooses the next response in a dialog from a list of candidates.

    The data is a file in the format of dialog bAbI, or `(history, message, response)` triples.
    `fit` also takes `candidates=`, a file or list of additional responses, and `kb=`, a file or
    list of `(subject, relation, value)` facts. Entities of the knowledge base need not occur in
    the training data.

    A training reply that contains a name, a number or an address is given only if the conversation
    or the knowledge base contains that too, or if it is a listed candidate or a stock reply.

    A history is one string. Each turn is a line `user<TAB>bot`, and any other line is an API
    result. In a history without tabs, the lines alternate between the user and the bot, ending
    with the bot.

    Args:
        max_history: the number of most recent utterances and API results to read. Defaults to 300.
        threshold: the confidence below which it declines. By default it is tuned on the validation
            data, and 0 disables it. It can be changed after training.
        units: the size of the embeddings. Defaults to 64.
        num_hops: the number of attention hops over the history. Defaults to 3.
        dropout: the dropout rate of the query. Defaults to 0.1.
        learning_rate: the peak learning rate of Adam. Defaults to 0.002.
        batch_size: the number of average-length samples in a batch. Defaults to 64.

    Example:

    ```python
    task = keras_attnmem.DialogAgent()
    task.fit("dialogs.txt", kb="kb.txt")
    history = "hi\\thello what can i help you with today"
    print(task.predict(history, "can you book a table")["response"])
    ```
    """

    name = "dialog"
    input_names = ("history", "message")
    output_name = "response"
    settings: Settings
    Settings = Settings
    _sample = {"history": ["hi\thello", ""], "message": ["can you book a table", ""]}

    def predict(self, history: Texts, message: Texts) -> Any:
        """Chooses the response to a message.

        Args:
            history: the dialog so far, as one string, or a list of such strings.
            message: the user's new message, or a list of messages. If only one argument is a list,
                the other is repeated for each of its items.

        Returns:
            A dict, or a list of dicts for list inputs, with the `response`, its `confidence`, and
            a `status`. A declined response is empty.
        """
        rows = self._call("serving_default", as_columns(history=history, message=message))
        return one_or_all(rows, history, message)

    def explain(self, history: Texts, message: Texts) -> Any:
        """Chooses a response like `predict`, and also returns the attention weights.

        Args:
            history: the dialog so far, as one string, or a list of such strings.
            message: the user's new message, or a list of messages.

        Returns:
            The outputs of `predict`, the `sentences` that were read, ending with the message, and
            `attention`, which has a row for each hop and a column for each sentence.
        """
        rows = self._call("explain", as_columns(history=history, message=message))
        for row in rows:
            count = row.pop("num_sentences")
            row["sentences"] = row["sentences"][:count].tolist()
            row["attention"] = row["attention"][:, :count].tolist()
        return one_or_all(rows, history, message)

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_turns(data, encoding)

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        turns = as_turns(data, encoding)
        outcomes = self._outcomes(turns)
        starts = np.flatnonzero([turn.opens_dialog for turn in turns[1:]]) + 1
        metrics: Arrays = {}
        for suffix, threshold in (("", self.threshold), ("_without_threshold", 0.0)):
            right = outcomes.right(threshold)
            whole = [dialog.all() for dialog in np.split(right, starts)]
            metrics[f"accuracy{suffix}"] = float(right.mean())
            metrics[f"dialog_accuracy{suffix}"] = float(np.mean(whole))
        metrics |= {
            "num_examples": len(turns),
            "num_cut": int(outcomes.is_cut.sum()),
            "num_declined": int(np.sum(~outcomes.answered(self.threshold))),
        }
        return metrics | self._threshold_metrics(outcomes)

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> DialogModule:
        encoding = arguments.encoding
        train = turns = as_turns(arguments.data, encoding)
        if arguments.validation_data is None:
            train, valid = _split(turns, arguments)
        else:
            valid = as_turns(arguments.validation_data, encoding, "validation_data")
        listed = as_candidates(arguments.files.get("candidates", []), encoding)
        said = list(dict.fromkeys(turn.response for turn in turns))
        before = inherited or {"candidates": [], "values": []}
        candidates = list(dict.fromkeys([*said, *listed, *before["candidates"]]))
        if inherited and arguments.keeps_network and len(candidates) > len(before["candidates"]):
            raise InputError(
                f"{arguments.run_folder} holds another run, which differs in: data. Choose another "
                "folder, or repeat that run's command to resume it."
            )
        if len(candidates) > MAX_CANDIDATES:
            raise InputError(
                f"There are {len(candidates):,} candidates, of at most {MAX_CANDIDATES:,}."
            )
        kb, counts = as_facts(arguments.files.get("kb", []), encoding), _count_words(train)
        if inherited:
            features = _with_more_entities(inherited["features"], kb)
            report_coverage(counts, [*features["words"], *features["entities"]])
        else:
            features = _new_features(counts, kb)
        by_text = dict(zip(before["candidates"], before["values"], strict=True))
        found = private_values(turns, said, set(features["entities"]))
        by_text |= dict(zip(said, found, strict=True)) | {text: [] for text in listed}
        values = [by_text[text] for text in candidates]
        self._build({"features": features, "candidates": candidates, "values": values})

        named = set(self._features.entities(tf.constant(list(counts), tf.string)).numpy())
        rows = self._graph.candidate_entities.to_list()
        module = DialogModule(
            self.model,
            self._graph.inputs,
            self._encode(train),
            self._encode(validation_set(train, valid)),
            np.array([named.issuperset(row) for row in rows]),
            self.settings,
            arguments.epochs,
            arguments.seed,
        )
        module.fingerprint = fingerprint_of(turns, valid, listed, kb)
        module.held_out = valid
        return module

    def _encode(self, turns: Sequence[Turn]) -> Encoded:
        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2, autograph=False)
        def read(history: tf.Tensor, message: tf.Tensor) -> Sequence[tf.RaggedTensor]:
            slots = self._graph.slots(history, message)
            return slots.features, slots.entities

        histories, messages, responses, _ = zip(*turns, strict=True)
        batches = (in_batches(texts, _ENCODE_BATCH_SIZE) for texts in (histories, messages))
        parts = [read(*map(tf.constant, texts)) for texts in zip(*batches, strict=True)]
        numbers = {text: number for number, text in enumerate(self._metadata["candidates"])}
        labels = tf.constant([numbers.get(response, -1) for response in responses])
        features, entities = (tf.concat(column, 0) for column in zip(*parts, strict=True))
        return Encoded(features, entities, labels)

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        settings, candidates = self.settings, metadata["candidates"]
        self._features = features = DialogFeatures(**metadata["features"])
        counts = features.size, features.num_types, len(candidates), features.num_seen_entities
        self._model = DialogNetwork(*counts, settings.units, settings.num_hops, settings.dropout)
        values, most = metadata["values"], settings.max_history
        self._graph = DialogGraph(self._model, features, candidates, values, most)

    def _tables(self) -> list[Any]:
        features, values = self._features, self._graph.value_check.vocabulary
        return [features.words.table, features.entities.table, values.table]

    def _answerer(self, threshold: float) -> Callable[..., Arrays]:
        self._stored()
        return functools.partial(self._graph.respond, threshold, self._calibration)


def _split(turns: list[Turn], arguments: FitArguments) -> tuple[list[Turn], list[Turn]]:
    """The turns to train on, and those of the whole dialogs to validate on."""
    dialogs = np.cumsum([turn.opens_dialog for turn in turns]).tolist()
    train, valid = arguments.hold_out(range(len(turns)), groups=dialogs)
    return [turns[row] for row in sorted(train)], [turns[row] for row in sorted(valid)]


def _count_words(turns: Sequence[Turn]) -> Counter[str]:
    """Of the distinct lines, since each history repeats the turns before it."""
    lines = {line for turn in turns for text in turn[:3] for line in text.split("\n")}
    return count_words([words_or_signs(tf.constant(sorted(lines), tf.string))])


def _new_features(counts: Counter[str], kb: Sequence[Fact]) -> dict[str, Any]:
    """The arguments of `DialogFeatures`."""
    entities = _entities(kb, {"entities": [], "types": [], "relations": []})
    words, names = set(counts) or {" "}, set(entities["entities"])
    ordered = sorted(words, key=lambda word: (word not in names, word))
    return {"words": ordered, "num_entities": len(words & names), **entities}


def _with_more_entities(features: dict[str, Any], kb: Sequence[Fact]) -> dict[str, Any]:
    """A trained network takes new entities, but only of the types that it has weights for."""
    entities = _entities(kb, features)
    if max(entities["types"], default=0) > max(features["types"], default=0):
        new = entities["relations"][len(features["relations"]) :] or entities["relations"]
        raise InputError(
            f"The task to fine-tune knows no values of the relation {new[-1]!r:.60}. "
            "Leave that out of the knowledge base, or train from scratch."
        )
    return features | entities


def _entities(kb: Sequence[Fact], known: dict[str, Any]) -> dict[str, Any]:
    """Those `known`, and those of `kb`. A value's type is its relation; subjects share type 1."""
    relations = {name: number for number, name in enumerate(known["relations"], 2)}
    types = dict(zip(known["entities"], known["types"], strict=True))
    columns = [words_in([fact[i] for fact in kb]) for i in range(3)]
    for subject, relation, value in zip(*columns, strict=True):
        number = relations.setdefault(" ".join(relation), len(relations) + 2)
        for word in subject:
            types.setdefault(word, 1)
        for word in value:
            types.setdefault(word, number)
    if len(relations) > MAX_TYPES:
        raise InputError(
            f"The knowledge base has {len(relations):,} relations, of at most {MAX_TYPES}."
        )
    return {"entities": list(types), "types": list(types.values()), "relations": list(relations)}
