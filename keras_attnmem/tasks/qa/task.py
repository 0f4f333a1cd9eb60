"""Answering questions about stories."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import hold_out, validation_set
from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.data.stories import Example, as_examples, story_groups
from keras_attnmem.models.mention_reader import MentionReader
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.qa import reader_data
from keras_attnmem.tasks.qa.inference import (
    AnswerGraph,
    SpanGraph,
    answer_keys,
    is_same_answer,
    unpadded,
)
from keras_attnmem.tasks.qa.joint_training import MAX_HELD_OUT, JointModule
from keras_attnmem.tasks.qa.networks import NETWORKS, Size, WordByWord
from keras_attnmem.tasks.qa.reader_training import ReaderModule
from keras_attnmem.tasks.qa.settings import Settings
from keras_attnmem.tasks.qa.training import Encoded, QAModule
from keras_attnmem.text import Vocabulary
from keras_attnmem.text.story_tokens import StoryTokens, tokenize_story
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import TrainingModule

_TOKENIZE_BATCH_SIZE = 2048


class QuestionAnswerer(Task):
    """Reads a story and answers a question about it: with a span of the story, with an answer
    that training saw, such as `yes`, or by declining.

    An example is a `(story, question, answer)` triple, or a dict with those keys. A story is one
    string, its sentences on separate lines or ended by punctuation. An answer that is empty or None
    means that the story does not say.

    Args:
        model: `"reader"`; or one that gives only the answers seen in training: `"memn2n"`, `"dnc"`
            to read word by word, or `"seq2seq"`, an LSTM baseline. A paper's `recipe`, or `hop`,
            `tying` or `activation`, makes the default `"memn2n"`.
        threshold: decline below this confidence. It can be changed after training.
        renaming: `"off"` to train the reader without making words unknown at random.
        recipe: `"default"`, `"paper"` (Sukhbaatar et al., one task), `"paper-joint"`, or `"joint"`
            for a larger DNC that learns many kinds of question at once.
        select: whether restarts are compared on `"valid"` or, as in the paper, `"train"`.
        max_sentences: how many of a story's last sentences count.
        hop: `"plain"`, `"gated"`, `"ordered"` or `"gated-ordered"`; see `MemN2NHop`.
        activation: `"relu"` or `"tanh"`, after each hop.
        units, num_hops, tying, learning_rate, batch_size: changes to the recipe.
    """

    name = "qa"
    input_names = ("story", "question")
    output_name = "answer"
    settings: Settings
    Settings = Settings

    @property
    def threshold(self) -> float:
        """The confidence below which it declines. `save` and `export` keep it."""
        return self.settings.threshold or 0.0

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._change_setting("threshold", value)

    def predict(self, story: Texts, question: Texts) -> Any:
        """The `answer`, its `confidence`, and a `status` of `ok` or what was wrong. If it
        declines, the answer is empty and the status starts with `declined`.

        Two strings give one dict. Lists give a list of dicts; a string beside a list is repeated.
        """
        return self._ask("serving_default", story, question)

    def explain(self, story: Texts, question: Texts) -> Any:
        """As `predict`, with the `sentences` that were read, `story_tokens`, `question_tokens`,
        and `attention`: for each hop or read head, a weight for each sentence. The reader adds
        `span`: the answer's sentence and the characters where it starts and ends, or None."""
        return self._ask("explain", story, question)

    def _ask(self, signature: str, story: Texts, question: Texts) -> Any:
        rows = self._call(signature, as_columns(story=story, question=question))
        return one_or_all([unpadded(row) for row in rows], story, question)

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_examples(data, encoding)

    def _is_same(self, predicted: str, expected: str) -> bool:
        return predicted == expected or bool(is_same_answer(predicted, expected))

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        stories, questions, answers, _ = zip(*as_examples(data, encoding), strict=True)
        rows = self.predict(stories, questions)
        right = is_same_answer([row["answer"] for row in rows], answers).numpy()
        is_declined = np.array([not row["answer"] for row in rows])
        has_answer = np.array(list(map(bool, answers)))
        metrics = {
            "accuracy": float(right.mean()),
            "num_examples": len(rows),
            "num_cut": sum(" cut " in row["status"] or "UTF-8" in row["status"] for row in rows),
            "num_declined": int(is_declined.sum()),
            "mean_confidence": float(np.mean([row["confidence"] for row in rows])),
        }
        if has_answer.any() and not has_answer.all():
            metrics["answerable_accuracy"] = float(right[has_answer].mean())
            metrics["unanswerable_declined"] = float(is_declined[~has_answer].mean())
        return metrics

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> TrainingModule:
        examples = as_examples(arguments.data, arguments.encoding)
        if not inherited:
            model = Settings.of(self._given).network_name(arguments.recipe_version)
            self.settings = dataclasses.replace(self.settings, model=model)
        prepare = self._prepare_reader if self.settings.model == "reader" else self._prepare_chooser
        return prepare(examples, arguments, inherited)

    def _prepare_reader(
        self, examples: list[Example], arguments: FitArguments, inherited: Metadata | None
    ) -> ReaderModule:
        recipe, most = self.settings.to_recipe(arguments.epochs), self.settings.max_sentences
        if inherited:
            found = reader_data.locate(examples, most)
            report_coverage(count_words([found.passages.keys]), inherited["words"])
            is_quoted = found.is_quoted(inherited["max_span"])
            examples = reader_data.with_known_answers(examples, inherited["answers"], is_quoted)
        if arguments.validation_data is None:
            examples, held = hold_out(examples, arguments.seed, groups=story_groups(examples))
        else:
            held = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
        found = reader_data.locate(examples, most)
        network = {"units": recipe.units, "num_hops": self.settings.num_hops or 3}
        self._build(
            {**(inherited or reader_data.new_metadata(found, network)), "calibration": [0, 1]}
        )
        known = self._metadata["answers"], self._metadata["max_span"]
        train = found.labelled(*known)
        is_held_out = validation_set(examples, held) is held
        valid = reader_data.locate(held, most).labelled(*known) if is_held_out else train
        reader_data.warn_of_impossible(valid)

        def keep_calibration(coefficients: list[float]) -> None:
            self._metadata["calibration"], self._functions = coefficients, {}

        graph, seed = self._span_graph(), arguments.seed
        return ReaderModule(graph, self.settings, recipe, train, valid, keep_calibration, seed)

    def _prepare_chooser(
        self, examples: list[Example], arguments: FitArguments, inherited: Metadata | None
    ) -> TrainingModule:
        """For a network that chooses among the answers of training."""
        recipe = self.settings.to_recipe(arguments.epochs)
        if inherited:
            examples = reader_data.with_known_answers(examples, inherited["answers"])
            recipe = dataclasses.replace(recipe, linear_share=0)
        tokens = self._tokenize(examples)
        _, slots, width = tokens.story.bounding_shape().numpy().tolist()
        size = max(slots, 1), max(width, int(tokens.question.bounding_shape(1)), 1)
        if inherited:
            report_coverage(count_words([tokens.story, tokens.question]), inherited["words"])
            _warn_if_longer(size, inherited["network"])
        self._build(inherited or self._new_metadata(examples, tokens, size))

        train, is_joint = self._encode(tokens, examples), self.settings.recipe == "joint"
        if arguments.validation_data is None:
            groups = story_groups(examples) if arguments.split_version > 1 else None
            limit = MAX_HELD_OUT if is_joint else None
            rows, held = hold_out(range(len(examples)), arguments.seed, groups=groups, limit=limit)
            rows = rows if held else sorted(rows)
            train, valid = take(train, rows), take(train, validation_set(rows, held))
        else:
            given = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
            valid = self._encode(self._tokenize(given), given)
        network, select, seed = self._network, self.settings.select, arguments.seed
        if is_joint:
            return JointModule(cast(WordByWord, network), recipe, train, valid, select, seed)
        return QAModule(
            network, self._metadata["network"], recipe, train, valid, size, select, seed
        )

    def _new_metadata(self, examples: list[Example], tokens: StoryTokens, size: Size) -> Metadata:
        # The answers take the first ids, so that an answer and its word share an embedding.
        spellings: dict[str, str] = {}
        for key, example in zip(answer_keys([e.answer for e in examples]), examples, strict=True):
            spellings.setdefault(key, example.answer)
        words = Vocabulary.from_tokens([tokens.story, tokens.question], first=spellings).words
        network = {
            **NETWORKS[self.settings.network_name()].arguments(self.settings, size),
            "vocabulary_size": len(words) + 1,
            "num_answers": len(spellings),
            "units": self.settings.to_recipe(None).units,
        }
        return {"words": words, "answers": list(spellings.values()), "network": network}

    def _tokenize(self, examples: Sequence[Example]) -> StoryTokens:
        parts = []
        for batch in in_batches(examples, _TOKENIZE_BATCH_SIZE):
            stories, questions, *_ = zip(*batch, strict=True)
            texts = tf.constant(stories), tf.constant(questions)
            parts.append(tokenize_story(*texts, self.settings.max_sentences)[0])
        return StoryTokens(*(tf.concat(column, axis=0) for column in zip(*parts, strict=True)))

    def _encode(self, tokens: StoryTokens, examples: Sequence[Example]) -> Encoded:
        ids = self._vocabulary(tf.constant(answer_keys([example.answer for example in examples])))
        answers = tf.where(ids <= len(self._metadata["answers"]), ids - 1, -1)
        return Encoded(self._vocabulary(tokens.story), self._vocabulary(tokens.question), answers)

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        self._vocabulary = Vocabulary(metadata["words"])
        if self.settings.model == "reader":
            self._model = MentionReader(**metadata["network"])
        else:
            self._network = NETWORKS[self.settings.network_name()](metadata["network"])
            self._model = self._network.model

    def _tables(self) -> list[Any]:
        return [self._vocabulary.table]

    def _graph_arguments(self) -> tuple[Vocabulary, list[str], int, float]:
        answers, most = self._metadata["answers"], self.settings.max_sentences
        return self._vocabulary, answers, most, self.threshold

    def _span_graph(self) -> SpanGraph:
        own = self._metadata["max_span"], self._metadata["calibration"]
        return SpanGraph(self.model, *self._graph_arguments(), *own)

    def _signatures(self) -> dict[str, Signature]:
        self._stored()
        is_reader = self.settings.model == "reader"
        graph = (
            self._span_graph()
            if is_reader
            else AnswerGraph(self._network, *self._graph_arguments())
        )
        specs = text_specs(*self.input_names)
        words = self._metadata["words"][-12:]
        sample = {"story": [". ".join(words), ""], "question": [" ".join(words[:3]), "?"]}
        return {
            "serving_default": Signature(lambda x: graph.answer(**x), specs, sample),
            "explain": Signature(lambda x: graph.answer(**x, explain=True), specs, sample),
        }


def _warn_if_longer(size: Size, network: dict[str, Any]) -> None:
    """A memory network has a vector for each sentence's age and each word's place."""
    trained = network.get("num_times", size[0]), network.get("num_positions", size[1])
    for what, new, old in zip(
        ("sentences of a story", "words of a sentence"), size, trained, strict=True
    ):
        if new > old:
            logging.getLogger(__name__).warning(
                f"The trained network knows the order of {old} {what}, and the new data has up to "
                f"{new}. If the order of the others matters, train from nothing."
            )
