"""Learning the algorithms of the NTM and DNC papers."""

import dataclasses
from typing import Any

import numpy as np

from keras_attnmem import checks, models
from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.tasks import verdicts
from keras_attnmem.tasks.algorithm.inference import scorer, signatures
from keras_attnmem.tasks.algorithm.settings import EvaluationOptions, Settings
from keras_attnmem.tasks.algorithm.training import TEST, AlgorithmModule
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.training.arguments import FitArguments


class AlgorithmLearner(Task):
    """Learns an algorithm from synthetic sequences, so `fit` and `evaluate` take no data.

    `evaluate` runs 1,000 newly generated sequences, and takes `length` and `memory_size`. By
    default, the memory is enlarged for sequences that are longer than those in training.

    Args:
        task: the algorithm to learn: `"copy"` (the default), `"repeat-copy"`, `"recall"`,
            `"priority-sort"`, `"slot-reuse"` or `"graph"`. Its recipe gives any default that is
            not stated below.
        cell: `"dnc"` (the default), `"ntm"`, or `"lstm"` for the baseline without external memory.
        memory_size: the number of memory slots.
        word_size: the size of each memory slot.
        num_reads: the number of read heads.
        controller: the type of controller: `"lstm"`, `"gru"` or `"feedforward"`.
        controller_units: the number of units in the controller, or in the baseline's LSTM.
        learning_rate: the initial learning rate.
        batch_size: the number of samples in a batch. Defaults to 16.
        steps_per_epoch: the number of batches in an epoch. Defaults to 100.

    Example:

    ```python
    task = keras_attnmem.AlgorithmLearner(task="copy", cell="dnc")
    task.fit()
    print(task.evaluate(length=40)["bit_errors"])
    ```
    """

    name = "algorithm"
    input_names = ("inputs",)
    settings: Settings
    Settings = Settings

    def predict(self, inputs: Any) -> Any:
        """Runs the model on one sequence or several.

        Args:
            inputs: a sequence of shape `[steps, features]`, or a batch or list of such sequences.

        Returns:
            A dict for one sequence, and otherwise a list of dicts. `outputs` has the shape
            `[steps, outputs]`, and holds the probability that each output is 1.
        """
        return self._run("serving_default", inputs)

    def explain(self, inputs: Any) -> Any:
        """Returns the outputs of `predict`, and the memory's trace; see `DNCCell.trace`.

        Args:
            inputs: a sequence of shape `[steps, features]`, or a batch or list of such sequences.
        """
        self._need_memory("nothing to explain")
        return self._run("explain", inputs)

    def with_memory_size(self, memory_size: int) -> "AlgorithmLearner":
        """Returns a copy of the trained task with a different number of memory slots.

        Args:
            memory_size: the new number of slots.
        """
        self._need_memory("no `memory_size`")
        resized = type(self)(**dataclasses.replace(self.settings, memory_size=memory_size).given())
        resized._build({"network": {**self._metadata["network"], "memory_size": memory_size}})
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

    def _evaluate(self, data: Any, encoding: str, options: EvaluationOptions) -> Arrays:
        _refuse_data(data)
        algorithm = ALGORITHMS[self.settings.task]
        lengths = algorithm.lengths[:1] if algorithm.has_lessons else algorithm.lengths
        if options.length:
            length = checks.integer("length", options.length, lengths[0])
            lengths = range(length, length + 1)
        slots, trained = options.memory_size, self._metadata["network"].get("memory_size")
        if trained and not slots:
            slots = self.settings.slots_for(lengths[-1], algorithm.lengths[-1], trained)
        task = self.with_memory_size(slots) if slots and slots != trained else self
        metrics = scorer(algorithm, task.model)(lengths, [TEST], 40, 25)
        return {**metrics, "num_examples": 1000, "memory_size": slots}

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> AlgorithmModule:
        _refuse_data(arguments.data, arguments.validation_data)
        settings, algorithm = self.settings, ALGORITHMS[self.settings.task]
        recipe = arguments.resolve(settings.to_recipe(arguments.epochs))
        if arguments.start_from:
            recipe = dataclasses.replace(recipe, hinted_share=0)
        sizes = {"input_size": algorithm.input_size, "output_size": algorithm.output_size}
        network = dict(inherited["network"]) if inherited else sizes | settings.network(recipe)
        if settings.memory_size:
            network["memory_size"] = settings.memory_size
        self._build({"network": network})
        return AlgorithmModule(settings, self.model, network, recipe, arguments.seed)

    def _verdict(self, best: dict[str, float]) -> str:
        return verdicts.of_accuracy(best.get("val_accuracy"), "sequences")

    def _build(self, metadata: Metadata) -> None:
        super()._build(metadata)
        self._model = models.sequence_model(**metadata["network"])

    def _signatures(self) -> dict[str, Signature]:
        return signatures(ALGORITHMS[self.settings.task], self.model, self.settings.cell != "lstm")


def _refuse_data(*data: Any) -> None:
    if any(part is not None for part in data):
        raise InputError("The algorithmic tasks generate their own data. Pass none.")
