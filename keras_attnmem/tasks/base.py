"""What every task can do."""

import contextlib
import copy
import dataclasses
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.backend.current import ON_TENSORFLOW
from keras_attnmem.data.lines import FilePath
from keras_attnmem.data.pipelines import like_sizes
from keras_attnmem.errors import InputError
from keras_attnmem.serving.grouping import grouped
from keras_attnmem.serving.signature import Arrays, Signature, as_rows, described, first_instance
from keras_attnmem.serving.versions import publish
from keras_attnmem.storage.checkpoint import Checkpoint
from keras_attnmem.storage.run_folder import RunFolder, read_settings, task_file_of
from keras_attnmem.storage.task_file import Description, open_task, write_task
from keras_attnmem.tasks import runs, summary, verdicts
from keras_attnmem.tasks.options import TaskSettings
from keras_attnmem.tasks.registry import task_class
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.module import TrainingModule, fingerprint_of
from keras_attnmem.training.replicas import Replicas, with_replicas
from keras_attnmem.training.signals import StopSignals
from keras_attnmem.training.trainer import Trainer

PREDICT_BATCH_SIZE = 128

Metadata = dict[str, Any]
"""What a saved task needs beside its settings and weights, such as its words. JSON holds it."""


class Task:
    """Base class of the tasks. `predict`, `explain` and `export` share the same signatures.

    Args:
        **settings: the hyperparameters and other options, which each task's class lists.
    """

    name: ClassVar[str]
    """The task's name in commands and saved files."""
    input_names: ClassVar[tuple[str, ...]]
    output_name: ClassVar[str | None] = None
    """The output that can be right or wrong. In an example, the right one follows the inputs."""
    Settings: ClassVar[type[TaskSettings]] = TaskSettings

    def __init__(self, **settings: Any) -> None:
        if not ON_TENSORFLOW:
            raise InputError("Tasks need Keras's TensorFlow backend: KERAS_BACKEND=tensorflow.")
        self.settings = self.Settings.of(settings)
        self._given = {name: value for name, value in settings.items() if value is not None}
        self._model: keras.Model | None = None
        self._metadata: Metadata = {}
        self._training: dict[str, Any] = {}
        self._has_kept_weights = False
        self._functions: dict[str, Callable[[Arrays], Arrays]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """For `pickle` and `copy`: what `save` would write, without tables or traced functions."""
        weights = None if self._model is None else self._model.get_weights()
        state = {"settings": self.settings.given(), "given": self._given}
        return state | {"metadata": self._metadata, "training": self._training, "weights": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Task.__init__(self, **state["settings"])
        self._given, self._training = state["given"], state["training"]
        if state["weights"] is not None:
            self._build(state["metadata"])
            self._stored().set_weights(state["weights"])

    @property
    def model(self) -> keras.Model:
        """The underlying Keras model."""
        return self._stored()

    def _stored(self) -> Any:
        """The Keras model that holds every weight to save."""
        if self._model is None:
            raise InputError(f"This {type(self).__name__} is not trained. Call `fit` first.")
        return self._model

    def fit(
        self,
        data: Any = None,
        validation_data: Any = None,
        *,
        epochs: int | None = None,
        restarts: int = 1,
        seed: int = 0,
        max_minutes: float | None = None,
        budget_minutes: float | None = None,
        start_from: "Task | FilePath | None" = None,
        run_folder: FilePath | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        encoding: str = "utf-8",
        verbose: bool = True,
        **files: Any,
    ) -> dict[str, Any]:
        """Trains a model from scratch, or fine-tunes `start_from`, and keeps the best weights.

        If training fails or is interrupted, a task that was already trained is left unchanged.
        In the scope of a `tf.distribute` strategy, each batch is split among the replicas.

        Args:
            data: the training data, as a path, a list of paths or of samples, or a
                `tf.data.Dataset` of samples.
            validation_data: the validation data, in any of the same forms. By default a tenth of
                `data` is held out.
            epochs: the maximum number of epochs. The recipe's learning rate schedule is stretched
                to fit it.
            restarts: the maximum number of models to train. The best one is kept.
            seed: the random seed. The same seed gives the same result. It also resets Keras's
                global seed.
            max_minutes: pause training after this many minutes, at any point in the schedule.
            budget_minutes: fit the whole learning rate schedule into at most this many minutes.
            start_from: a trained task to fine-tune, which may be this one, or its file or run
                folder. Training starts from its weights, vocabulary and settings.
            run_folder: the folder in which to save the task, its settings, its metrics and a
                checkpoint. Repeating the call with the same folder resumes training.
            callbacks: a list of Keras callbacks. Their logs include the validation metrics.
            encoding: the text encoding of the data files.
            verbose: whether to show progress on standard error.
            **files: additional data, as described in the task's own documentation.

        Returns:
            A dict. `best` has the metrics of the weights that were kept, and `log` has the metrics
            of each epoch. `finished` is False if the time ran out. `verdict` is one line that says
            how good the model is.
        """
        if unknown := [name for name in files if name not in self.Settings.file_options]:
            raise InputError(
                f"`fit` has no argument `{unknown[0]}`. Settings go to the constructor."
            )
        arguments = FitArguments(
            data=data,
            validation_data=validation_data,
            files={name: file for name, file in files.items() if file is not None},
            encoding=encoding,
            epochs=epochs,
            restarts=restarts,
            seed=seed,
            max_minutes=max_minutes,
            budget_minutes=budget_minutes,
            start_from=start_from,
            run_folder=run_folder,
            callbacks=callbacks or (),
            verbose=bool(verbose),
        )
        result = self._fit_or_stay(arguments)
        if verbose:
            print(result["verdict"], file=sys.stderr)
        return result

    def _fit_or_stay(self, arguments: FitArguments) -> dict[str, Any]:
        before = dict(vars(self))
        try:
            with StopSignals() as signals:
                result = with_replicas(lambda replicas: self._fit(arguments, replicas, signals))
        except BaseException:
            if before["_model"] is not None or not self._has_kept_weights:
                self.__dict__ = before
            raise
        is_measured = arguments.held_out != [] and arguments.can_calibrate
        return result | {"verdict": self._verdict(result["best"] if is_measured else {})}

    def _fit(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        """Settles what the training starts from, and trains."""
        has_folder = arguments.run_folder is not None and replicas.is_chief
        earlier = replicas.agree(read_settings(arguments.run_folder) if has_folder else None)
        self.settings = self.Settings.of(self._given)
        if arguments.start_from is not None:
            arguments.start_from = self._trained_task(arguments.start_from)
            self.settings = arguments.start_from.settings.for_more_training(self._given)
            if (
                self.Settings.holds_out
                and arguments.data is not None
                and arguments.validation_data is None
            ):
                logging.getLogger(__name__).warning(
                    "If the task to fine-tune was trained on some of this data, the validation "
                    "metrics will be too optimistic. Give validation data that it has never seen."
                )
        elif self._is_trained() and not earlier:
            logging.getLogger(__name__).warning(
                f"This {type(self).__name__} is trained, and `fit` starts again from scratch. To "
                "fine-tune it instead, call `task.fit(..., start_from=task)`."
            )
        if earlier and earlier["task"] == self.name:
            self.settings = runs.resume(earlier, arguments, self.settings, self._given)
        self._training = {"data": summary.data_of(arguments)}
        return self._train(arguments, replicas, signals)

    def _is_trained(self) -> bool:
        """Whether `fit` would undo an earlier one."""
        return self._model is not None

    def _trained_task(self, start_from: Any) -> "Task":
        if not isinstance(start_from, Task | str | os.PathLike):
            expected = "a trained task, or its file or run folder"
            raise checks.refuse("start_from", expected, start_from)
        # A copy keeps the network that this task is about to replace, if it starts from itself.
        task = copy.copy(start_from) if isinstance(start_from, Task) else load(start_from)
        if task.name != self.name:
            raise InputError(
                f"The task {self.name!r} cannot start from one of the kind {task.name!r}. "
                f"Give a trained {self.name!r}, or train {task.name!r}."
            )
        task._stored()
        return task

    def _train(
        self, arguments: FitArguments, replicas: Replicas, signals: StopSignals
    ) -> dict[str, Any]:
        source = arguments.start_from
        weights = source.model.get_weights() if source else None
        inherited = runs.own_metadata(arguments, replicas) or (source and source._metadata)
        module = self._prepare(arguments, inherited)
        run = {
            "epochs": module.epochs,
            "data": module.fingerprint,
            "budget_minutes": arguments.budget_minutes,
            "start_from": fingerprint_of(*weights) if weights else None,
        }

        def calibrate(deadline: float) -> None:
            if arguments.can_calibrate:
                module.calibrate(deadline)
                self._calibrate(module.held_out)

        def save(path: Path) -> None:
            self._training["metrics"] = trainer.state.best_logs
            self.save(path)

        with self._open_run(run, arguments, replicas) as folder:
            trainer = Trainer(
                module, arguments, replicas, signals, folder, save, calibrate, weights
            )
            try:
                return trainer.fit()
            finally:
                self._training["metrics"] = trainer.state.best_logs
                self._has_kept_weights = bool(trainer.best_weights)

    def _finish_without_steps(
        self, folder: RunFolder | None, arguments: FitArguments, logs: dict[str, float]
    ) -> dict[str, Any]:
        """Ends a `fit` that needed no trainer, with `logs` as its one epoch."""
        row = {"seconds": round(time.monotonic() - arguments.started, 1), **logs}
        self._training["metrics"] = row
        if folder:
            self.save(folder.task_file)
            folder.write(Checkpoint({"log": [row]}, {}))
        return {"best": row, "log": [row], "finished": True}

    def _open_run(
        self, run: dict[str, Any], arguments: FitArguments, replicas: Replicas
    ) -> contextlib.AbstractContextManager[RunFolder | None]:
        """The run folder, if this process keeps one. `run` tells this run from others."""
        given = runs.checked(self.settings, self._given)
        own = {"task": self.name, "settings": self.settings.given(), "given": given}
        return runs.opened(own | run, self._training["data"], arguments, replicas)

    def evaluate(self, data: Any = None, *, encoding: str = "utf-8", **options: Any) -> Arrays:
        """Returns a dict of the task's metrics on `data`.

        Args:
            data: the test data, in any form that `fit` accepts.
            encoding: the text encoding of the data files.
            **options: the task's own evaluation options, such as a translator's `beam_width`.
        """
        return self._evaluate(data, encoding, self.Settings.EvaluationOptions.of(options))

    def mistakes(self, data: Any, *, encoding: str = "utf-8", **options: Any) -> list[Arrays]:
        """Returns the samples that the task predicts wrongly.

        Args:
            data: the test data, in any form that `fit` accepts.
            encoding: the text encoding of the data files.
            **options: the task's own evaluation options, as for `evaluate`.

        Returns:
            A dict for each such sample, with its inputs, what was `predicted`, what was
            `expected`, the `confidence` and the `status`.
        """
        if not self.output_name:
            raise InputError(f"The task {self.name!r} has no answers that are right or wrong.")
        given, names = self.Settings.EvaluationOptions.of(options), self.input_names
        examples = self._examples(data, encoding, given)
        replies = self._replies(list(zip(*examples, strict=True))[: len(names)], given)
        predicted = [reply[self.output_name] for reply in replies]
        is_right = self._are_same(predicted, [example[len(names)] for example in examples])
        return [
            dict(zip(names, example, strict=False))
            | {"predicted": reply[self.output_name], "expected": example[len(names)]}
            | {"confidence": reply["confidence"], "status": reply["status"]}
            for example, reply, right in zip(examples, replies, is_right, strict=True)
            if not right
        ]

    def _examples_to_explain(self, data: Any, encoding: str, options: Any) -> list[Any]:
        """Those that `plots.explain` shows."""
        return self._examples(data, encoding, options)

    def _replies(self, columns: list[Any], options: Any) -> list[Arrays]:
        """Those of `predict` that `evaluate` judges."""
        return self.predict(*columns)

    def _are_same(self, predicted: Sequence[str], expected: Sequence[str]) -> np.ndarray:
        return np.array(predicted, object) == np.array(expected, object)

    def info(self) -> dict[str, Any]:
        """Returns a dict with the `task`, `settings`, `data`, `sizes`, `metrics` and `signatures`,
        and an example `request` for TF Serving.
        """
        signatures, found = self._signatures(), {}
        for name, signature in signatures.items():
            outputs = _traced(signature).get_concrete_function().structured_outputs
            found[name] = described(signature.specs, outputs)
        request = {"instances": [first_instance(signatures["serving_default"].inputs())]}
        return self._summary() | {"signatures": found, "request": request}

    def _summary(self) -> dict[str, Any]:
        sizes = summary.sizes_of(self._stored(), self._metadata)
        return {
            "task": self.name,
            "settings": self.settings.shown(),
            **self._training,
            "sizes": sizes,
        }

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the outputs of the signature `serving_default`.

        Args:
            *args: the inputs, in the order of `input_names`.
            **kwargs: the inputs by name, and any options of the task.
        """
        raise NotImplementedError

    def explain(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the outputs of `predict`, together with the attention weights.

        Args:
            *args: the inputs, in the order of `input_names`.
            **kwargs: the inputs by name.
        """
        raise NotImplementedError

    def save(self, path: FilePath) -> Path:
        """Saves the whole task as one file, which `keras_attnmem.load` loads, and returns its path.

        Args:
            path: the file to write. Its name must end in `.keras`.
        """
        if Path(path).suffix != ".keras":
            raise checks.refuse("path", "a file name that ends in .keras", str(path))
        description = Description(self.name, self.settings.given(), self._metadata, self._training)
        write_task(Path(path), description, self._stored())
        return Path(path)

    def export(self, directory: FilePath) -> Path:
        """Exports a SavedModel for TF Serving, and returns the folder of the new version.

        Args:
            directory: the folder of versions. The export gets the next version number in it.
        """
        signatures = {name: grouped(signature) for name, signature in self._signatures().items()}
        return publish(signatures, [self._stored(), *self._tables()], directory, self._summary())

    def _change_setting(self, name: str, value: Any) -> None:
        """Changes one that training does not depend on."""
        self.settings, self._functions = dataclasses.replace(self.settings, **{name: value}), {}
        self._given = {**self._given, name: value}

    def _build(self, metadata: Metadata) -> None:
        """A subclass goes on to build the tokenizer, and the network as `_model`."""
        self._metadata, self._functions = metadata, {}

    def _prepare(self, arguments: FitArguments, inherited: Metadata | None) -> TrainingModule:
        """Reads and splits the data, and calls `_build`. `inherited` is the metadata of the task
        to start from, whose vocabulary and network are to be kept."""
        raise NotImplementedError

    def _calibrate(self, held_out: Sequence[Any]) -> None:
        """Fits the confidence of the final weights to the module's `held_out`."""

    def _verdict(self, best: dict[str, float]) -> str:
        """One line on how good it is, from the metrics on held-out data, if there are any."""
        return verdicts.of_accuracy(best.get("val_accuracy"))

    def _examples(self, data: Any, encoding: str, options: Any) -> list[Any]:
        """The examples in `data`. The first fields of each are the task's inputs."""
        raise NotImplementedError

    def _evaluate(self, data: Any, encoding: str, options: Any) -> Arrays:
        raise NotImplementedError

    def _signatures(self) -> dict[str, Signature]:
        raise NotImplementedError

    def _tables(self) -> list[Any]:
        """The look-up tables and other resources that the signatures use."""
        return []

    def _call(
        self,
        name: str,
        inputs: Arrays,
        signature: Signature | None = None,
        batch_size: int = PREDICT_BATCH_SIZE,
    ) -> list[Arrays]:
        """Runs a signature of the export, or another that is remembered by `name`, and returns
        each row's outputs."""
        if name not in self._functions:
            self._functions[name] = _traced(signature or self._signatures()[name])
        sizes = [sum(map(len, row)) for row in zip(*inputs.values(), strict=True)]
        rows: dict[int, Arrays] = {}
        for part in like_sizes(sizes, batch_size):
            batch = {key: _take(column, part) for key, column in inputs.items()}
            rows.update(zip(part, as_rows(self._functions[name](batch)), strict=True))
        return [rows[index] for index in range(len(sizes))]


def load(path: FilePath) -> Any:
    """Loads a saved task.

    Args:
        path: a task's `.keras` file, or a run folder.

    Returns:
        The trained task, of the class that saved it, such as a `Translator`.

    Example:

    ```python
    task = keras_attnmem.load("translator.keras")
    print(task.predict("A dog runs on the grass.")["translation"])
    task.export("models/translate")
    ```
    """
    file = task_file_of(path)
    with open_task(file) as stored:
        description = stored.description
        try:
            task = task_class(description.task)(**description.settings)
            task._build(description.metadata)
            task._training = dict(description.training)
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{file} is damaged or from a newer release: unknown {error}."
            ) from error
        stored.read_weights(task._stored())
    return task


def _traced(signature: Signature) -> Any:
    function = tf.function(signature.function, [signature.specs], autograph=False)
    function.get_concrete_function()  # Traced by a call, it would warn of retracing.
    return function


def _take(column: Any, rows: list[int]) -> tf.Tensor:
    return tf.constant([column[i] for i in rows] if isinstance(column, list) else column[rows])
