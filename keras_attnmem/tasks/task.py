"""What every task can do."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.serving.signature import Arrays, Signature, as_rows
from keras_attnmem.serving.versions import publish
from keras_attnmem.tasks.allocator import keep_freed_memory
from keras_attnmem.tasks.course import Course, Estimate
from keras_attnmem.tasks.options import Options
from keras_attnmem.tasks.replicas import Replicas, with_replicas
from keras_attnmem.tasks.run_folder import Checkpoint, open_run
from keras_attnmem.tasks.task_file import refuse_if_edited, write_task
from keras_attnmem.tasks.training import Plan, Training

PREDICT_BATCH_SIZE = 128
LONG_ROW = 200
"""Rows of more bytes or steps than this count as several in a batch."""


class Request(NamedTuple):
    """The arguments of `fit` that say what to learn."""

    data: Any
    validation_data: Any
    epochs: int | None
    seed: int
    encoding: str
    files: dict[str, Any]
    """Those of the task's `file_options` that were given."""


class Task:
    """Base class of the tasks. `predict`, `explain` and `export` share the same signatures."""

    name: ClassVar[str]
    """The task's name in commands and saved files."""
    input_names: ClassVar[tuple[str, ...]]
    reads_data: ClassVar[bool] = True
    file_options: ClassVar[dict[str, str]] = {}
    """Further data that `fit` and `train` take, with a line of help for each."""
    Settings: ClassVar[type[Options]]
    EvaluationOptions: ClassVar[type[Options]] = Options

    def __init__(self, **settings: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise InputError("Tasks need Keras's TensorFlow back end: KERAS_BACKEND=tensorflow.")
        keep_freed_memory()
        self.settings = self.Settings.of(settings)
        self._model: keras.Model | None = None
        self._facts: dict[str, Any] = {}
        self._functions: dict[str, Callable[[Arrays], Arrays]] = {}

    @property
    def model(self) -> keras.Model:
        """The Keras network."""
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
        run_folder: FilePath | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        encoding: str = "utf-8",
        verbose: bool = True,
        **files: Any,
    ) -> dict[str, Any]:
        """Trains a new network from the start, and keeps the best weights.

        Within the scope of a `tf.distribute` strategy, its replicas share each batch.

        Args:
            data: a path, a list of paths or of examples, or a `tf.data.Dataset` of examples.
            validation_data: the same; by default a tenth of `data` is held out.
            epochs: the most to train for; the recipe's schedule is stretched to it.
            restarts: the most networks to train, of which the best is kept.
            seed: the same seed gives the same result. It also resets Keras's global seed.
            max_minutes: stop after this long. Tasks with short epochs finish the current one.
            run_folder: where to keep the task, its settings, its metrics and a checkpoint. The
                same call with the same folder resumes.
            callbacks: Keras callbacks. Their logs include the validation metrics.
            encoding: that of the files.
            verbose: whether to show progress on standard error.
            **files: further data, which the task's own documentation names.

        Returns:
            `best`, the metrics of the weights kept; `log`, a row of metrics for each epoch; and
            `finished`, which is False if the time ran out.
        """
        started = time.monotonic()
        restarts, seed = (
            checks.integer("restarts", restarts),
            checks.integer("seed", seed, 0, 2**31),
        )
        epochs = None if epochs is None else checks.integer("epochs", epochs)
        if max_minutes is not None:
            checks.positive("max_minutes", max_minutes)
        for name in files.keys() - self.file_options.keys():
            raise InputError(f"`fit` has no argument `{name}`. Settings go to the constructor.")
        files = {name: file for name, file in files.items() if file is not None}
        request = Request(data, validation_data, epochs, seed, encoding, files)
        plan = Plan(seed, restarts, started, max_minutes, callbacks or [], bool(verbose))
        return with_replicas(
            lambda replicas, more: self._fit(
                request, plan._replace(callbacks=[*plan.callbacks, *more]), run_folder, replicas
            )
        )

    def _fit(
        self, request: Request, plan: Plan, run_folder: FilePath | None, replicas: Replicas
    ) -> dict[str, Any]:
        before, folder = dict(vars(self)), None
        with contextlib.ExitStack() as stack:
            try:
                course = self._prepare(request)
                run = {
                    "task": self.name,
                    "settings": self.settings.given(),
                    "seed": plan.seed,
                    "epochs": course.epochs,
                    "restarts": plan.restarts,
                    "data": course.fingerprint,
                }
                if replicas.agree(shared := [run, plan.max_minutes]) != shared:
                    raise InputError("This worker's data or options differ from the chief's.")
                if run_folder is not None and replicas.is_chief:
                    folder = stack.enter_context(open_run(run_folder, run))
                    refuse_if_edited(folder.task_file)
            except InputError:
                vars(self).update(before)  # A refused call leaves a trained task as it was.
                raise
            if not isinstance(course, Estimate):
                return Training(course, plan, replicas, folder, self.save).run()
            row = {"seconds": round(time.monotonic() - plan.started, 1), **course.logs}
            if folder:
                self.save(folder.task_file)
                folder.write(Checkpoint({"log": [row]}, {}))
            return {"best": row, "log": [row], "finished": True}

    def evaluate(self, data: Any = None, *, encoding: str = "utf-8", **options: Any) -> Arrays:
        """The task's metrics on `data`, which is given as to `fit`."""
        return self._evaluate(data, encoding, self.EvaluationOptions.of(options))

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """The outputs of `serving_default` for the inputs in `input_names`."""
        raise NotImplementedError

    def explain(self, *args: Any, **kwargs: Any) -> Any:
        """As `predict`, with what the network attended to."""
        raise NotImplementedError

    def save(self, path: FilePath) -> Path:
        """Writes the whole task as one `.keras` file, which `keras_attnmem.load` opens."""
        if Path(path).suffix != ".keras":
            raise checks.refuse("path", "a file name that ends in .keras", str(path))
        description = {"task": self.name, "settings": self.settings.given(), "facts": self._facts}
        write_task(Path(path), description, self._stored())
        return Path(path)

    def export(self, directory: FilePath) -> Path:
        """Writes a SavedModel as the next numbered version in `directory`; returns its folder."""
        return publish(self._signatures(), [self._stored(), *self._tables()], directory)

    def _set_up(self, facts: dict[str, Any]) -> None:
        """Builds the network from `facts`: what else a saved task needs, such as its words."""
        self._facts, self._functions = facts, {}

    def _prepare(self, request: Request) -> Course:
        """Reads the data, calls `_set_up`, and says how to train."""
        raise NotImplementedError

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
            signature = signature or self._signatures()[name]
            self._functions[name] = tf.function(
                signature.function, input_signature=[signature.specs], autograph=False
            )
        sizes = [sum(map(len, row)) for row in zip(*inputs.values(), strict=True)]
        rows: dict[int, Arrays] = {}
        for part in _like_sizes(sizes, batch_size):
            batch = {key: _take(column, part) for key, column in inputs.items()}
            rows.update(zip(part, as_rows(self._functions[name](batch)), strict=True))
        return [rows[index] for index in range(len(sizes))]


def _take(column: Any, rows: list[int]) -> tf.Tensor:
    return tf.constant([column[i] for i in rows] if isinstance(column, list) else column[rows])


def _like_sizes(sizes: list[int], batch_size: int) -> list[list[int]]:
    """Batches of rows of like size, with fewer rows where those are long."""
    batches: list[list[int]] = []
    for index in np.argsort(sizes, kind="stable").tolist():
        if not batches or len(batches[-1]) * max(sizes[index] / LONG_ROW, 1) >= batch_size:
            batches.append([])
        batches[-1].append(index)
    return batches
