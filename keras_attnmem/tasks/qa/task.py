"""Answering questions about stories."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import hold_out, validation_set
from keras_attnmem.data.pipelines import in_batches, take
from keras_attnmem.data.stories import Example, as_examples, story_groups
from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.qa.inference import AnswerGraph, unpadded
from keras_attnmem.tasks.qa.networks import NETWORKS, Size
from keras_attnmem.tasks.qa.settings import Settings
from keras_attnmem.tasks.qa.training import Encoded, QAModule
from keras_attnmem.text import Vocabulary, normalize
from keras_attnmem.text.story_tokens import StoryTokens, tokenize_story
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments

_TOKENIZE_BATCH_SIZE = 2048


class QuestionAnswerer(Task):
    """Reads a story and answers a question about it with one of the answers seen in training.

    An example is a `(story, question, answer)` triple, or a dict with those keys. A story is one
    string, its sentences on separate lines or ended by punctuation.

    Args:
        model: `"memn2n"`, `"dnc"` to read word by word, or `"seq2seq"`, an LSTM baseline.
        recipe: `"default"`, `"paper"` (Sukhbaatar et al., one task) or `"paper-joint"`.
        select: whether restarts are compared on `"valid"` or, as in the paper, `"train"`.
        max_sentences: how many of a story's last sentences count.
        hop: `"plain"`, `"gated"`, `"ordered"` or `"gated-ordered"`; see `MemN2NHop`.
        activation: `"relu"` or `"tanh"`, after each hop.
        units, num_hops, tying, learning_rate, batch_size: changes to the recipe.
    """

    name = "qa"
    input_names = ("story", "question")
    settings: Settings
    Settings = Settings

    def predict(self, story: Texts, question: Texts) -> Any:
        """The `answer`, its probability as `confidence`, and a `status` of `ok` or what was cut.

        Two strings give one dict. Lists give a list of dicts; a string beside a list is repeated.
        """
        return self._ask("serving_default", story, question)

    def explain(self, story: Texts, question: Texts) -> Any:
        """As `predict`, with the `sentences` that were read, `story_tokens`, `question_tokens`,
        and `attention`: for each hop or read head, a weight for each sentence."""
        return self._ask("explain", story, question)

    def _ask(self, signature: str, story: Texts, question: Texts) -> Any:
        rows = self._call(signature, as_columns(story=story, question=question))
        return one_or_all([unpadded(row) for row in rows], story, question)

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_examples(data, encoding)

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        stories, questions, answers, _ = zip(*as_examples(data, encoding), strict=True)
        rows = self.predict(stories, questions)
        right = np.equal(_keys([row["answer"] for row in rows]), _keys(answers))
        cut = sum(row["status"] != "ok" for row in rows)
        return {"accuracy": float(right.mean()), "num_examples": len(rows), "num_cut": cut}

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> QAModule:
        examples = as_examples(arguments.data, arguments.encoding)
        recipe = self.settings.to_recipe(arguments.epochs)
        if inherited:
            examples = _with_known_answers(examples, inherited["answers"])
            recipe = dataclasses.replace(recipe, linear_share=0)
        tokens = self._tokenize(examples)
        _, slots, width = tokens.story.bounding_shape().numpy().tolist()
        size = max(slots, 1), max(width, int(tokens.question.bounding_shape(1)), 1)
        if inherited:
            report_coverage(count_words([tokens.story, tokens.question]), inherited["words"])
            _warn_if_longer(size, inherited["network"])
        self._build(inherited or self._new_metadata(examples, tokens, size))

        train = self._encode(tokens, examples)
        if arguments.validation_data is None:
            groups = story_groups(examples) if arguments.split_version > 1 else None
            rows, held = hold_out(range(len(examples)), arguments.seed, groups=groups)
            rows = rows if held else sorted(rows)
            train, valid = take(train, rows), take(train, validation_set(rows, held))
        else:
            given = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
            valid = self._encode(self._tokenize(given), given)
        return QAModule(
            self._network,
            self._metadata["network"],
            recipe,
            train,
            valid,
            size,
            self.settings.select,
            arguments.seed,
        )

    def _new_metadata(self, examples: list[Example], tokens: StoryTokens, size: Size) -> Metadata:
        # The answers take the first ids, so that an answer and its word share an embedding.
        spellings: dict[str, str] = {}
        for key, example in zip(_keys([e.answer for e in examples]), examples, strict=True):
            spellings.setdefault(key, example.answer)
        words = Vocabulary.from_tokens([tokens.story, tokens.question], first=spellings).words
        network = {
            **NETWORKS[self.settings.model].arguments(self.settings, size),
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
            parts.append(tokenize_story(*texts, self.settings.max_sentences))
        return StoryTokens(*(tf.concat(column, axis=0) for column in zip(*parts, strict=True)))

    def _encode(self, tokens: StoryTokens, examples: Sequence[Example]) -> Encoded:
        ids = self._vocabulary(tf.constant(_keys([example.answer for example in examples])))
        answers = tf.where(ids <= len(self._metadata["answers"]), ids - 1, -1)
        return Encoded(self._vocabulary(tokens.story), self._vocabulary(tokens.question), answers)

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        self._vocabulary = Vocabulary(metadata["words"])
        self._network = NETWORKS[self.settings.model](metadata["network"])
        self._model = self._network.model

    def _tables(self) -> list[Any]:
        return [self._vocabulary.table]

    def _signatures(self) -> dict[str, Signature]:
        self._stored()
        answers, max_sentences = self._metadata["answers"], self.settings.max_sentences
        graph = AnswerGraph(self._network, self._vocabulary, answers, max_sentences)
        specs = text_specs(*self.input_names)
        words = self._metadata["words"][-12:]
        sample = {"story": [". ".join(words), ""], "question": [" ".join(words[:3]), "?"]}
        return {
            "serving_default": Signature(lambda x: graph.answer(**x), specs, sample),
            "explain": Signature(lambda x: graph.answer(**x, explain=True), specs, sample),
        }


def _keys(answers: Sequence[str]) -> list[str]:
    """Answers as they are compared: without regard to case or to how an accent is stored."""
    return [key.decode() for key in normalize(tf.constant(answers)).numpy()]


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


def _with_known_answers(examples: list[Example], answers: list[str]) -> list[Example]:
    """A trained network has no output for any other answer."""
    known = set(_keys(answers))
    keys = _keys([example.answer for example in examples])
    kept = [example for example, key in zip(examples, keys, strict=True) if key in known]
    if len(kept) < len(examples):
        new = next(key for key in keys if key not in known)
        problem = f"an answer that the trained task cannot give, such as {new!r:.60}"
        if not kept:
            raise InputError(f"Every question has {problem}. Train from nothing.")
        logging.getLogger(__name__).warning(
            f"Skipped {len(examples) - len(kept):,} of the {len(examples):,} questions, for "
            f"having {problem}. To learn those too, train from nothing."
        )
    return kept
