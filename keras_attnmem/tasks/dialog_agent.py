"""Holding a goal-oriented dialog."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.dialogs import Fact, Turn, as_candidates, as_facts, as_turns
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.errors import InputError
from keras_attnmem.models.dialog_network import DialogNetwork
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.tasks.choices import best_choice
from keras_attnmem.tasks.course import Course, fingerprint_of, warn_if_none_held_out
from keras_attnmem.tasks.dialog_course import DialogCourse, Encoded
from keras_attnmem.tasks.options import Options, option
from keras_attnmem.tasks.task import Request, Task
from keras_attnmem.text import split_words
from keras_attnmem.text.dialog_features import DialogFeatures

MAX_CANDIDATES = 100_000
MAX_TYPES = 256
_ENCODE_BATCH_SIZE = 1024


@dataclasses.dataclass(frozen=True)
class DialogSettings(Options):
    """The keyword arguments of `DialogAgent`."""

    max_history: int = option(
        int, "how many of the last utterances and results count", 300, high=5000
    )
    units: int = option(int, "width of the embeddings", 64, high=1024)
    num_hops: int = option(int, "how often the history is read", 3, high=32)
    dropout: float = option(float, "the share of the query dropped", 0.1, below=1)
    learning_rate: float = option(float, "Adam's highest learning rate", 0.002)
    batch_size: int = option(int, "turns of average length in a batch", 64, high=4096)


class DialogAgent(Task):
    """Chooses the next response in a dialog from a list of candidates.

    Data is a file in the format of dialog bAbI, or `(history, message, response)` triples. `fit`
    also takes `candidates=`, a file or list of further responses, and `kb=`, a file or list of
    `(subject, relation, value)` facts. Entities of the knowledge base need not occur in training.

    A history is one string. Each turn is a line `user<TAB>bot`, and any other line is an API
    result. In a history without tabs, the user and the bot take turns by line, the bot last.

    Args:
        max_history: how many of the last utterances and API results count.
        units, num_hops, dropout, learning_rate, batch_size: changes to the training.
    """

    name = "dialog"
    input_names = ("history", "message")
    file_options = {
        "candidates": "responses to choose from, one a line, beside those in --train",
        "kb": "a knowledge base: lines of subject, relation and value",
    }
    Settings = DialogSettings
    settings: DialogSettings

    def predict(self, history: Texts, message: Texts) -> Any:
        """The `response`, its probability as `confidence`, and a `status` of `ok` or what was cut.

        Two strings give one dict. Lists give a list of dicts; a string beside a list is repeated.
        """
        rows = self._call("serving_default", as_columns(history=history, message=message))
        return one_or_all(rows, history, message)

    def explain(self, history: Texts, message: Texts) -> Any:
        """As `predict`, with the `sentences` that were read, the message last, and `attention`:
        for each hop, a weight for each of them."""
        rows = self._call("explain", as_columns(history=history, message=message))
        for row in rows:
            count = row.pop("num_sentences")
            row["sentences"] = row["sentences"][:count].tolist()
            row["attention"] = row["attention"][:, :count].tolist()
        return one_or_all(rows, history, message)

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_turns(data, encoding)

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        histories, messages, responses, opens = zip(*as_turns(data, encoding), strict=True)
        rows = self.predict(histories, messages)
        right = np.array(
            [row["response"] == text for row, text in zip(rows, responses, strict=True)]
        )
        dialogs = np.split(right, np.flatnonzero(opens[1:]) + 1)
        return {
            "accuracy": float(right.mean()),
            "dialog_accuracy": float(np.mean([dialog.all() for dialog in dialogs])),
            "num_examples": len(rows),
            "num_cut": sum(row["status"] != "ok" for row in rows),
        }

    def _prepare(self, request: Request) -> Course:
        train = valid = turns = as_turns(request.data, request.encoding)
        if request.validation_data is not None:
            valid = as_turns(request.validation_data, request.encoding, "validation_data")
        elif (dialogs := np.cumsum([turn.opens_dialog for turn in turns]))[-1] >= 20:
            is_held = np.random.default_rng(request.seed).permutation(dialogs[-1] + 1) % 10 == 0
            train, valid = (
                [t for t, d in zip(turns, dialogs, strict=True) if is_held[d] == h]
                for h in (False, True)
            )
        warn_if_none_held_out(valid is not train)
        given = as_candidates(request.files.get("candidates", []), request.encoding)
        candidates = list(dict.fromkeys([*(turn.response for turn in turns), *given]))
        if len(candidates) > MAX_CANDIDATES:
            raise InputError(
                f"There are {len(candidates):,} candidates, of at most {MAX_CANDIDATES:,}."
            )
        kb = as_facts(request.files.get("kb", []), request.encoding)
        self._set_up({"features": _survey(train, kb), "candidates": candidates})

        named = set(self._features.entities(tf.constant(self._facts["features"]["words"])).numpy())
        is_fair = np.array([named.issuperset(row) for row in self._candidates[1].to_list()])
        encoded = self._encode(train), self._encode(valid)
        course = DialogCourse(
            self.model, self._inputs, *encoded, is_fair, self.settings, request.epochs, request.seed
        )
        course.fingerprint = fingerprint_of(self._facts, train, valid)
        return course

    def _encode(self, turns: Sequence[Turn]) -> Encoded:
        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2, autograph=False)
        def read(history: tf.Tensor, message: tf.Tensor) -> Sequence[tf.RaggedTensor]:
            return self._features(history, message, self.settings.max_history + 1)[1:3]

        histories, messages, responses, _ = zip(*turns, strict=True)
        batches = (in_batches(texts, _ENCODE_BATCH_SIZE) for texts in (histories, messages))
        parts = [read(*map(tf.constant, texts)) for texts in zip(*batches, strict=True)]
        numbers = {text: number for number, text in enumerate(self._facts["candidates"])}
        labels = tf.constant([numbers.get(response, -1) for response in responses])
        features, entities = (tf.concat(column, 0) for column in zip(*parts, strict=True))
        return Encoded(features, entities, labels)

    def _inputs(self, features: tf.RaggedTensor, entities: tf.RaggedTensor) -> dict[str, tf.Tensor]:
        """The input of `DialogNetwork`."""

        def table(*columns: tf.Tensor) -> tf.Tensor:
            return tf.stack([tf.cast(column, tf.int32) for column in columns], axis=1)

        numbers = features.with_values(tf.range(features.values.nrows()))
        slots, named = entities.values.value_rowids(), entities.flat_values
        rows, types = tf.gather(entities.value_rowids(), slots), tf.constant(self._features.types)
        return {
            "features": features.flat_values,
            "feature_slots": features.values.value_rowids(),
            "slots": tf.cast(numbers[:, ::-1].to_tensor(-1), tf.int32),
            "mentions": table(rows, slots, named, tf.gather(types, named)),
            "candidate_features": table(
                self._candidates[0].value_rowids(), self._candidates[0].values
            ),
            "candidate_entities": table(
                self._candidates[1].value_rowids(), self._candidates[1].values
            ),
            "entity_types": types,
        }

    def _set_up(self, facts: dict[str, Any]) -> None:
        super()._set_up(facts)
        self._features = features = DialogFeatures(**facts["features"])
        self._candidates = features.of_candidates(tf.constant(facts["candidates"]))
        counts = (
            features.size,
            features.num_types,
            len(facts["candidates"]),
            features.num_seen_entities,
        )
        self._model = DialogNetwork(
            *counts, self.settings.units, self.settings.num_hops, self.settings.dropout
        )

    def _tables(self) -> list[Any]:
        return [self._features.words.table, self._features.entities.table]

    def _signatures(self) -> dict[str, Signature]:
        model = self.model

        def respond(inputs: Arrays, explain: bool) -> Arrays:
            slots = self._features(
                inputs["history"], inputs["message"], self.settings.max_history + 1
            )
            logits, attention = model(self._inputs(slots.features, slots.entities))
            text, confidence = best_choice(logits, self._facts["candidates"])
            outputs = {"response": text, "confidence": confidence, "status": slots.status}
            if explain:
                counts = slots.texts.row_lengths()
                outputs |= {
                    "sentences": slots.texts.to_tensor(),
                    "num_sentences": counts,
                    "attention": tf.reverse_sequence(tf.cast(attention, tf.float32), counts, 2),
                }
            return outputs

        specs, said = text_specs(*self.input_names), " ".join(self._facts["features"]["words"][-5:])
        sample = {"history": [f"{said}\t{said}".encode(), b""], "message": [said.encode(), b""]}
        return {
            "serving_default": Signature(lambda inputs: respond(inputs, False), specs, sample),
            "explain": Signature(lambda inputs: respond(inputs, True), specs, sample),
        }


def _words(texts: Sequence[str]) -> list[list[str]]:
    rows = split_words(tf.constant(texts, tf.string)).to_list()
    return [[word.decode() for word in row] for row in rows]


def _survey(turns: Sequence[Turn], kb: Sequence[Fact]) -> dict[str, Any]:
    """The arguments of `DialogFeatures`. A value's type is its relation; subjects share type 1."""
    relations: dict[str, int] = {}
    types: dict[str, int] = {}
    for subject, relation, value in zip(
        *(_words([f[i] for f in kb]) for i in range(3)), strict=True
    ):
        number = relations.setdefault(" ".join(relation), len(relations) + 2)
        for word, kind in [*((word, 1) for word in subject), *((word, number) for word in value)]:
            types.setdefault(word, kind)
    if len(relations) > MAX_TYPES:
        raise InputError(
            f"The knowledge base has {len(relations):,} relations, of at most {MAX_TYPES}."
        )
    lines = {line for turn in turns for text in turn[:3] for line in text.split("\n")}
    words = {word for row in _words(list(lines)) for word in row} or {" "}
    return {
        "words": sorted(words, key=lambda word: (word not in types, word)),
        "num_entities": len(words & types.keys()),
        "entities": list(types),
        "types": list(types.values()),
        "relations": list(relations),
    }
