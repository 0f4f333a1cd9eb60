"""Answering questions about stories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import num_held_out
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.stories import Example, as_examples
from keras_attnmem.serving.signature import Arrays, Signature, text_specs
from keras_attnmem.tasks.choices import best_choice
from keras_attnmem.tasks.course import Course, take, warn_if_none_held_out
from keras_attnmem.tasks.qa_course import Encoded, QACourse
from keras_attnmem.tasks.qa_networks import NETWORKS
from keras_attnmem.tasks.qa_recipes import QASettings
from keras_attnmem.tasks.task import Request, Task
from keras_attnmem.text import Vocabulary, normalize
from keras_attnmem.text.story_tokens import StoryTokens, tokenize_story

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
    Settings = QASettings
    settings: QASettings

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

    def _prepare(self, request: Request) -> Course:
        data, validation_data, epochs, seed, encoding, _ = request
        examples = as_examples(data, encoding)
        tokens = self._tokenize(examples)
        # The answers take the first ids, so that an answer and its word share an embedding.
        spellings: dict[str, str] = {}
        for key, example in zip(_keys([e.answer for e in examples]), examples, strict=True):
            spellings.setdefault(key, example.answer)
        words = Vocabulary.from_tokens([tokens.story, tokens.question], first=spellings).words
        _, slots, width = tokens.story.bounding_shape().numpy().tolist()
        size = max(slots, 1), max(width, int(tokens.question.bounding_shape(1)), 1)

        recipe = self.settings.to_recipe(epochs)
        arguments = NETWORKS[self.settings.model].arguments(self.settings, size)
        arguments |= {"vocabulary_size": len(words) + 1, "num_answers": len(spellings)}
        arguments |= {"units": recipe.units}
        self._set_up({"words": words, "answers": list(spellings.values()), "network": arguments})

        train = valid = self._encode(tokens, examples)
        if validation_data is not None:
            held_out = as_examples(validation_data, encoding, "validation_data")
            valid = self._encode(self._tokenize(held_out), held_out)
        elif count := num_held_out(len(examples)):
            order = np.random.default_rng(seed).permutation(len(examples))
            valid, train = (take(train, rows) for rows in np.split(order, [count]))
        warn_if_none_held_out(valid is not train)
        select = self.settings.select
        return QACourse(self._network, arguments, recipe, train, valid, size, select, seed)

    def _tokenize(self, examples: Sequence[Example]) -> StoryTokens:
        parts = []
        for batch in in_batches(examples, _TOKENIZE_BATCH_SIZE):
            stories, questions, *_ = zip(*batch, strict=True)
            texts = tf.constant(stories), tf.constant(questions)
            parts.append(tokenize_story(*texts, self.settings.max_sentences))
        return StoryTokens(*(tf.concat(column, axis=0) for column in zip(*parts, strict=True)))

    def _encode(self, tokens: StoryTokens, examples: Sequence[Example]) -> Encoded:
        ids = self._vocabulary(tf.constant(_keys([example.answer for example in examples])))
        answers = tf.where(ids <= len(self._facts["answers"]), ids - 1, -1)
        return Encoded(self._vocabulary(tokens.story), self._vocabulary(tokens.question), answers)

    def _set_up(self, facts: dict[str, Any]) -> None:
        super()._set_up(facts)
        self._vocabulary = Vocabulary(facts["words"])
        self._network = NETWORKS[self.settings.model](facts["network"])
        self._model = self._network.model

    def _tables(self) -> list[Any]:
        return [self._vocabulary.table]

    def _signatures(self) -> dict[str, Signature]:
        model = self.model

        def answer(inputs: Arrays, explain: bool) -> Arrays:
            tokens = tokenize_story(
                inputs["story"], inputs["question"], self.settings.max_sentences
            )
            ids = self._vocabulary(tokens.story), self._vocabulary(tokens.question)
            text, confidence = best_choice(
                model(self._network.inputs(*ids)), self._facts["answers"]
            )
            outputs = {"answer": text, "confidence": confidence, "status": tokens.status}
            if explain:
                sentences = tokens.sentences.to_tensor()
                outputs |= {
                    "sentences": sentences,
                    "story_tokens": tokens.story.to_tensor(),
                    "question_tokens": tokens.question.to_tensor(),
                    "attention": self._network.attention(*ids)[:, :, : tf.shape(sentences)[1]],
                }
            return outputs

        specs = text_specs(*self.input_names)
        words = self._facts["words"][-12:]
        sample = {"story": [". ".join(words), ""], "question": [" ".join(words[:3]), "?"]}
        return {
            "serving_default": Signature(
                lambda inputs: answer(inputs, explain=False), specs, sample
            ),
            "explain": Signature(lambda inputs: answer(inputs, explain=True), specs, sample),
        }


def _keys(answers: Sequence[str]) -> list[str]:
    """Answers as they are compared: without regard to case or to how an accent is stored."""
    return [key.decode() for key in normalize(tf.constant(answers)).numpy()]


def unpadded(row: Arrays) -> Arrays:
    """One row of a signature's outputs, without its padding."""
    if "sentences" not in row:
        return row
    sentences = list(filter(None, row["sentences"]))
    return row | {
        "sentences": sentences,
        "story_tokens": [list(filter(None, s)) for s in row["story_tokens"][: len(sentences)]],
        "question_tokens": list(filter(None, row["question_tokens"])),
        "attention": row["attention"][:, : len(sentences)].tolist(),
    }
