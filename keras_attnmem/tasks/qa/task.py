"""Answering questions about stories."""

import dataclasses
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from keras_attnmem.data.answers import accepted, are_near, squad_scores
from keras_attnmem.data.given import Texts, as_columns, one_or_all
from keras_attnmem.data.held_out import validation_set
from keras_attnmem.data.pipelines import take
from keras_attnmem.data.stories import Example, as_examples, story_groups
from keras_attnmem.models.mention_reader import MentionReader
from keras_attnmem.pretrained.names import RECOMMENDED_READER
from keras_attnmem.pretrained.reader import SpanReader
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.base import Metadata
from keras_attnmem.tasks.declining import DecliningTask, without_calibration
from keras_attnmem.tasks.qa import pretrained_training, reader_data
from keras_attnmem.tasks.qa.inference import (
    AnswerGraph,
    SpanGraph,
    answer_keys,
    is_same_answer,
    unpadded,
)
from keras_attnmem.tasks.qa.joint_training import MAX_HELD_OUT, JointModule
from keras_attnmem.tasks.qa.networks import NETWORKS, Size, WordByWord
from keras_attnmem.tasks.qa.pretrained_inference import PretrainedGraph
from keras_attnmem.tasks.qa.reader_training import ReaderModule
from keras_attnmem.tasks.qa.settings import Recipe, Settings
from keras_attnmem.tasks.qa.training import Encoded, QAModule
from keras_attnmem.tasks.questions import answer_metrics
from keras_attnmem.text import Vocabulary
from keras_attnmem.text.story_tokens import StoryTokens, tokenize_story
from keras_attnmem.text.vocabulary import count_words, report_coverage
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import Logs, TrainingModule, fingerprint_of
from keras_attnmem.training.replicas import Replicas
from keras_attnmem.training.signals import StopSignals

PROSE_WORDS = 300
"""Stories with more distinct words in lower case are prose. All of bAbI has half as many."""


class QuestionAnswerer(DecliningTask):
    """Reads a story and answers a question about it.

    It extracts a span of the story, gives an answer from the training data such as `yes`, or
    declines to answer.

    A sample is a `(story, question, answer)` triple, or a dict with those keys. A story is one
    string, whose sentences are on separate lines or end with punctuation. An answer that is empty
    or None marks a question that the story does not answer, and a list holds several that are
    accepted.

    Args:
        pretrained: a pretrained reader for ordinary prose, given by its name on the Hugging Face
            Hub or its folder. It answers without `fit`, which fine-tunes it.
        model: `"reader"` (the default), or a classifier over the answers in the training data:
            `"memn2n"`, `"dnc"`, which reads word by word, or `"seq2seq"`, an LSTM baseline. A
            paper's `recipe`, or `hop`, `tying` or `activation`, makes the default `"memn2n"`.
        threshold: the confidence below which it declines. By default it is tuned on the validation
            data, and 0 disables it. It can be changed after training.
        renaming: `"on"` (the default) randomly treats words as out of vocabulary when training the
            reader, and `"off"` does not.
        recipe: the preset of hyperparameters: `"default"`, `"paper"` (Sukhbaatar et al., one
            task), `"paper-joint"`, or `"joint"`, a larger DNC for many kinds of question at once.
        select: the data split on which restarts are compared: `"valid"` (the default), or
            `"train"` as in the paper.
        max_sentences: a story is truncated to this many of its last sentences. Defaults to 50.
        hop: the type of hop in `"memn2n"`: `"plain"`, `"gated"`, `"ordered"` or `"gated-ordered"`;
            see `MemN2NHop`. Defaults to the recipe's.
        activation: the activation after each hop, `"relu"` or `"tanh"`. By default there is none.
        units: the size of the embeddings. Defaults to the recipe's.
        num_hops: the number of hops in `"reader"` or `"memn2n"`. Defaults to 3.
        tying: the weight tying of `"memn2n"`, `"adjacent"` (the default) or `"layerwise"`.
        learning_rate: the initial learning rate. Defaults to the recipe's.
        batch_size: the number of samples in a batch. Defaults to the recipe's.

    Example:

    ```python
    task = keras_attnmem.QuestionAnswerer()
    task.fit("train.txt")
    story = "Mary went to the garden. John went to the kitchen."
    print(task.predict(story, "Where is Mary?")["answer"])
    task.save("qa.keras")
    ```
    """

    name = "qa"
    input_names = ("story", "question")
    output_name = "answer"
    settings: Settings
    Settings = Settings
    _sample = {
        "story": ["Mary went to the garden. John went to the kitchen.", ""],
        "question": ["Where is Mary?", "?"],
    }

    def predict(self, story: Texts, question: Texts) -> Any:
        """Answers a question about a story.

        Args:
            story: a string, or a list of strings.
            question: a string, or a list of strings. If only one argument is a list, the other is
                repeated for each of its items.

        Returns:
            A dict, or a list of dicts for list inputs, with the `answer`, its `confidence`, and a
            `status` that is `ok` or says what was wrong. If it declines, the answer is empty and
            the status starts with `declined`.
        """
        return self._ask("serving_default", story, question)

    def explain(self, story: Texts, question: Texts) -> Any:
        """Answers a question like `predict`, and also returns the attention weights.

        Args:
            story: a string, or a list of strings.
            question: a string, or a list of strings.

        Returns:
            The outputs of `predict`, the `sentences` that were read, `story_tokens`,
            `question_tokens`, and `attention`, which has a row for each hop or read head and a
            column for each sentence. The reader adds `span`, which is the answer's sentence and
            its start and end characters, or None. A pretrained reader gives no tokens, and its one
            row of `attention` is the chance that the answer starts in each sentence.
        """
        return self._ask("explain", story, question)

    def _ask(self, signature: str, story: Texts, question: Texts) -> Any:
        rows = self._call(signature, as_columns(story=story, question=question))
        return one_or_all([unpadded(row) for row in rows], story, question)

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        return as_examples(data, encoding)

    def _are_same(self, predicted: Sequence[str], expected: Sequence[str]) -> np.ndarray:
        if self.settings.pretrained:
            return np.array(are_near(predicted, expected))
        rows = [row for row, answer in enumerate(expected) for _ in accepted(answer)]
        texts = [text for answer in expected for text in accepted(answer)]
        return np.bincount(rows, is_same_answer([predicted[row] for row in rows], texts)) > 0

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        examples = as_examples(data, encoding)
        rows = self._without_threshold(examples)
        outcomes = self._outcomes(examples, rows)
        metrics = answer_metrics(outcomes, rows, [x.answer for x in examples], self.threshold)
        return metrics | self._threshold_metrics(outcomes)

    def _stored(self) -> Any:
        if self._model is None and self.settings.pretrained:
            self._load_pretrained(self.settings.pretrained)
        return super()._stored()

    def _is_trained(self) -> bool:
        return bool(self._training) if self.settings.pretrained else super()._is_trained()

    def _load_pretrained(self, name: str) -> None:
        from keras_attnmem.pretrained.loading import read_reader  # Only this needs the hub.

        reader = read_reader(name)
        self._build({"reader": reader.description}, reader)

    def _train(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        """Without training data, a pretrained reader is only calibrated."""
        if arguments.data is not None or not self.settings.pretrained:
            return super()._train(arguments, replicas, signals)
        valid = []
        if arguments.validation_data is not None:
            valid = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
        if source := arguments.start_from:
            self._build(dict(source._metadata), source._reader)
        else:
            self._load_pretrained(self.settings.pretrained)
        run = {"epochs": 0, "data": fingerprint_of(valid)}
        with self._open_run(run, arguments, replicas) as folder:
            self._calibrate(valid)
            return self._finish_without_steps(folder, arguments, {})

    def _prepare_fine_tuning(
        self, examples: list[Example], arguments: FitArguments, inherited: Metadata | None
    ) -> TrainingModule:
        if arguments.validation_data is None:
            limit = pretrained_training.MAX_HELD_OUT
            examples, held = arguments.hold_out(
                examples, groups=story_groups(examples), limit=limit
            )
        else:
            held = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
        if inherited:
            self._build(without_calibration(inherited))
        else:
            self._load_pretrained(cast(str, self.settings.pretrained))
        recipe = arguments.resolve(self.settings.to_recipe(arguments.epochs))
        splits = examples, validation_set(examples, held)
        module = pretrained_training.FineTuningModule(
            self._reader, recipe, *splits, self._squad_scores, arguments.seed
        )
        module.held_out, module.start_weights = held, [] if inherited else self.model.get_weights()
        return module

    def _squad_scores(self, examples: Sequence[Example]) -> Logs:
        """It declines only if some of `examples` have no answer."""
        answers = [example.answer for example in examples]
        least = 0 if all(answers) else self._default_threshold()
        rows = self._without_threshold(examples)
        return squad_scores(
            [x["answer"] if x["confidence"] >= least else "" for x in rows], answers
        )

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> TrainingModule:
        examples = as_examples(arguments.data, arguments.encoding)
        if self.settings.pretrained:
            return self._prepare_fine_tuning(examples, arguments, inherited)
        _recommend_pretrained(examples)
        self.settings = dataclasses.replace(self.settings, model=self.settings.network_name())
        recipe = arguments.resolve(self.settings.to_recipe(arguments.epochs))
        if inherited and not arguments.keeps_network:
            inherited = without_calibration(inherited)
        prepare = self._prepare_reader if self.settings.model == "reader" else self._prepare_chooser
        return prepare(examples, recipe, arguments, inherited)

    def _prepare_reader(
        self,
        examples: list[Example],
        recipe: Recipe,
        arguments: FitArguments,
        inherited: Metadata | None,
    ) -> ReaderModule:
        most = self.settings.max_sentences
        if inherited and not arguments.keeps_network:
            found = reader_data.locate(examples, most)
            report_coverage(count_words([found.passages.keys]), inherited["words"])
            is_quoted = found.is_quoted(inherited["max_span"])
            examples = reader_data.with_known_answers(examples, inherited["answers"], is_quoted)
        if arguments.validation_data is None:
            examples, held = arguments.hold_out(examples, groups=story_groups(examples))
        else:
            held = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
        found = reader_data.without_lost_answers(reader_data.locate(examples, most), most)
        network = {"units": recipe.units, "num_hops": self.settings.num_hops or 3}
        self._build(inherited or reader_data.new_metadata(found, network))
        known = self._metadata["answers"], self._metadata["max_span"]
        train = found.labelled(*known)
        is_held_out = validation_set(examples, held) is held
        valid = reader_data.locate(held, most).labelled(*known) if is_held_out else train
        reader_data.warn_of_impossible(valid)
        graph = cast(SpanGraph, self._graph(0.0))
        module = ReaderModule(graph, self.settings, recipe, train, valid, arguments.seed)
        module.held_out = held
        return module

    def _prepare_chooser(
        self,
        examples: list[Example],
        recipe: Recipe,
        arguments: FitArguments,
        inherited: Metadata | None,
    ) -> TrainingModule:
        """For a network that chooses among the answers of training."""
        if inherited:
            examples = reader_data.with_known_answers(examples, inherited["answers"])
        if arguments.start_from:
            recipe = dataclasses.replace(recipe, linear_share=0)
        most = self.settings.max_sentences
        tokens, is_cut = reader_data.split_examples(examples, tokenize_story, most)
        reader_data.warn_of_cut(is_cut, most)
        _, slots, width = tokens.story.bounding_shape().numpy().tolist()
        size = max(slots, 1), max(width, int(tokens.question.bounding_shape(1)), 1)
        if inherited and not arguments.keeps_network:
            report_coverage(count_words([tokens.story, tokens.question]), inherited["words"])
            _warn_if_longer(size, inherited["network"])
        self._build(inherited or self._new_metadata(examples, tokens, size))

        train, is_joint = self._encode(tokens, examples), self.settings.recipe == "joint"
        if arguments.validation_data is None:
            groups, limit = story_groups(examples), MAX_HELD_OUT if is_joint else None
            rows, held = arguments.hold_out(range(len(examples)), groups=groups, limit=limit)
            rows = rows if held else sorted(rows)
            train, valid = take(train, rows), take(train, validation_set(rows, held))
            held_out = [examples[row] for row in held]
        else:
            held_out = as_examples(arguments.validation_data, arguments.encoding, "validation_data")
            tokens, _ = reader_data.split_examples(held_out, tokenize_story, most)
            valid = self._encode(tokens, held_out)
        network, select, seed = self._network, self.settings.select, arguments.seed
        module: TrainingModule
        if is_joint:
            module = JointModule(cast(WordByWord, network), recipe, train, valid, select, seed)
        else:
            sizes = self._metadata["network"]
            module = QAModule(network, sizes, recipe, train, valid, size, select, seed)
        module.held_out = held_out
        return module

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

    def _encode(self, tokens: StoryTokens, examples: Sequence[Example]) -> Encoded:
        ids = self._vocabulary(tf.constant(answer_keys([example.answer for example in examples])))
        answers = tf.where(ids <= len(self._metadata["answers"]), ids - 1, -1)
        return Encoded(self._vocabulary(tokens.story), self._vocabulary(tokens.question), answers)

    def _build(self, metadata: Metadata, reader: SpanReader | None = None) -> None:
        super()._build(metadata)
        if "reader" in metadata:
            self._reader = reader or SpanReader(metadata["reader"])
            self._model = self._reader.network
            return
        self._vocabulary = Vocabulary(metadata["words"])
        if self.settings.model == "reader":
            self._model = MentionReader(**metadata["network"])
        else:
            self._network = NETWORKS[self.settings.network_name()](metadata["network"])
            self._model = self._network.model

    def _tables(self) -> list[Any]:
        return [
            self._reader.tokenizer.resource if self.settings.pretrained else self._vocabulary.table
        ]

    def _graph(self, threshold: float) -> AnswerGraph | SpanGraph | PretrainedGraph:
        model, metadata = self.model, self._metadata
        if self.settings.pretrained:
            return PretrainedGraph(self._reader, threshold, self._calibration)
        shared = self._vocabulary, metadata["answers"], self.settings.max_sentences, threshold
        if self.settings.model == "reader":
            return SpanGraph(model, *shared, self._calibration, metadata["max_span"])
        return AnswerGraph(self._network, *shared, self._calibration)

    def _answerer(self, threshold: float) -> Callable[..., Arrays]:
        return self._graph(threshold).answer


def _recommend_pretrained(examples: list[Example]) -> None:
    text = " ".join(dict.fromkeys(example.story for example in examples[:200]))
    if len({word for word in re.findall(r"\w+", text) if word.islower()}) > PROSE_WORDS:
        logging.getLogger(__name__).warning(
            "These stories are ordinary prose, which a model that starts from nothing cannot learn "
            f"to read. Add --pretrained {RECOMMENDED_READER}."
        )


def _warn_if_longer(size: Size, network: dict[str, Any]) -> None:
    """A memory network has a vector for each sentence's age and each word's place."""
    trained = network.get("num_times", size[0]), network.get("num_positions", size[1])
    axes = "sentences of a story", "words of a sentence"
    for what, new, old in zip(axes, size, trained, strict=True):
        if new > old:
            logging.getLogger(__name__).warning(
                f"The trained network knows the order of {old} {what}, and the new data has up to "
                f"{new}. If the order of the others matters, train from scratch."
            )
