"""Learning the algorithms of the NTM and DNC papers."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attnmem import checks, models
from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.errors import InputError
from keras_attnmem.models.answer_loss import probabilities
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.serving.streaming import step_signature
from keras_attnmem.tasks.algorithm_course import TEST, AlgorithmCourse, scorer
from keras_attnmem.tasks.algorithm_recipes import AlgorithmEvaluation, AlgorithmSettings
from keras_attnmem.tasks.course import Course
from keras_attnmem.tasks.task import Request, Task


class AlgorithmLearner(Task):
    """Learns an algorithm from generated sequences, so `fit` and `evaluate` take no data.

    `evaluate` measures 1,000 fresh sequences. It takes `length` and `memory_size`; by default a
    length beyond those trained on gets a larger memory.

    Args:
        task: `"copy"`, `"repeat-copy"`, `"recall"`, `"slot-reuse"` or `"graph"`.
        cell: `"dnc"`, `"ntm"`, or `"lstm"` for the baseline without a memory.
        memory_size, word_size, num_reads, controller, controller_units: changes to the cell.
        learning_rate, batch_size, steps_per_epoch: changes to the training.
    """

    name = "algorithm"
    input_names = ("inputs",)
    reads_data = False
    Settings = AlgorithmSettings
    EvaluationOptions = AlgorithmEvaluation
    settings: AlgorithmSettings

    def predict(self, inputs: Any) -> Any:
        """`outputs` `[steps, outputs]`, the chance that each is 1, for `[steps, features]`.

        One sequence gives one dict, and a batch or list of them a list of dicts.
        """
        return self._run("serving_default", inputs)

    def explain(self, inputs: Any) -> Any:
        """As `predict`, with the memory's trace; see `DNCCell.trace`."""
        self._need_memory("nothing to explain")
        return self._run("explain", inputs)

    def with_memory_size(self, memory_size: int) -> "AlgorithmLearner":
        """The same trained task with another number of slots."""
        self._need_memory("no `memory_size`")
        resized = type(self)(**dataclasses.replace(self.settings, memory_size=memory_size).given())
        resized._set_up({"network": {**self._facts["network"], "memory_size": memory_size}})
        resized.model.set_weights(self.model.get_weights())
        return resized

    def _need_memory(self, lacks: str) -> None:
        if self.settings.cell == "lstm":
            raise InputError(f"The cell 'lstm' has no memory, and so {lacks}.")

    def _run(self, signature: str, inputs: Any) -> Any:
        width = self.model.input_shape[-1]
        expected = f"finite numbers of shape [steps, {width}], or a list of such sequences"
        try:
            single = len(inputs) > 0 and np.ndim(inputs[0]) < 2
            sequences = [np.asarray(x, "float32") for x in ([inputs] if single else inputs)]
        except (TypeError, ValueError, KeyError) as error:
            raise checks.refuse("inputs", expected, f"{inputs!r:.60}") from error
        for x in sequences:
            if x.ndim != 2 or x.shape[1] != width or not len(x) or not np.isfinite(x).all():
                raise checks.refuse("inputs", expected, f"an array of shape {x.shape}")
        same_length = len({len(x) for x in sequences}) == 1
        batches = [np.stack(sequences)] if same_length else [x[None] for x in sequences]
        rows = [row for batch in batches for row in self._call(signature, {"inputs": batch})]
        return rows[0] if single else rows

    def _evaluate(self, data: Any, encoding: str, options: AlgorithmEvaluation) -> Arrays:
        _refuse_data(data)
        algorithm = ALGORITHMS[self.settings.task]
        lengths = algorithm.lengths[:1] if algorithm.has_lessons else algorithm.lengths
        if options.length:
            lengths = range(
                checks.integer("length", options.length, lengths[0]), options.length + 1
            )
        slots, trained = options.memory_size, self._facts["network"].get("memory_size")
        if trained and not slots:
            slots = self.settings.slots_for(lengths[-1], trained)
        task = self.with_memory_size(slots) if slots and slots != trained else self
        metrics = scorer(algorithm, task.model)(lengths, [TEST], 40, 25)
        return {**metrics, "num_examples": 1000, "memory_size": slots}

    def _prepare(self, request: Request) -> Course:
        _refuse_data(request.data, request.validation_data)
        self._set_up({"network": self.settings.network()})
        return AlgorithmCourse(self.settings, self.model, request.epochs, request.seed)

    def _set_up(self, facts: dict[str, Any]) -> None:
        super()._set_up(facts)
        self._model = models.sequence_model(**facts["network"])

    def _signatures(self) -> dict[str, Signature]:
        model, algorithm = self.model, ALGORITHMS[self.settings.task]

        def finish(logits: tf.Tensor) -> tf.Tensor:
            return probabilities(logits, algorithm.num_classes)

        def run(inputs: Arrays) -> Arrays:
            return {"outputs": finish(model(inputs["inputs"]))}

        def explain(inputs: Arrays) -> Arrays:
            return run(inputs) | model.get_layer("memory").trace(inputs["inputs"])

        specs = {"inputs": tf.TensorSpec(model.input_shape)}
        sample = algorithm.make(np.random.default_rng(0), 2, algorithm.lengths[0])[0][:, :6]
        signatures = {"serving_default": Signature(run, specs, {"inputs": sample})}
        if self.settings.cell != "lstm":
            signatures["explain"] = Signature(explain, specs, {"inputs": sample})
        if step := step_signature(model, sample, finish):
            signatures["step"] = step
        return signatures


def _refuse_data(*data: Any) -> None:
    if any(part is not None for part in data):
        raise InputError("The algorithmic tasks generate their own data. Pass none.")
