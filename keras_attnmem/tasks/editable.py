"""Tasks whose memory of texts can be edited after `fit`. Each text is encoded once, and the task's
file keeps the result."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from keras_attnmem.data.pipelines import take
from keras_attnmem.errors import InputError
from keras_attnmem.layers.registry import register
from keras_attnmem.storage.run_folder import RunFolder
from keras_attnmem.storage.task_file import read_description
from keras_attnmem.tasks.declining import DecliningTask
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.replicas import Replicas

_CHARACTERS_PER_BATCH = 8000


class EditableTask(DecliningTask):
    """A subclass has `add` and `remove`, which set `is_edited` in its metadata."""

    contents: ClassVar[str]
    """What its memory holds."""

    @contextlib.contextmanager
    def _open_run(
        self, run: dict[str, Any], arguments: FitArguments, replicas: Replicas
    ) -> Iterator[RunFolder | None]:
        with super()._open_run(run, arguments, replicas) as folder:
            file = folder.task_file if folder else None
            if file and file.exists() and read_description(file).metadata.get("is_edited"):
                raise InputError(
                    f"{self.contents.capitalize()} were added to or removed from {file}, and "
                    "training would undo that. Choose another folder."
                )
            yield folder


def edit_counts(before: Sequence[Any], after: Sequence[Any]) -> dict[str, int]:
    """What `add` and `remove` return."""
    old, new = set(before), set(after)
    return {"added": len(new - old), "removed": len(old - new), "stored": len(after)}


class TextReader:
    """Encodes `[batch]` strings, in TensorFlow ops."""

    columns: ClassVar[Any]
    """A named tuple with a row for each text. Its ragged tensors have the same rows' lengths."""

    def __call__(self, text: tf.Tensor) -> Any:
        raise NotImplementedError

    @functools.cached_property
    def traced(self) -> Any:
        """The same as a graph, for many batches."""
        function = tf.function(self.__call__, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([None], tf.string))


class EncodedTexts:
    """Texts with their encodings, which it gives again without encoding them again."""

    def __init__(self, reader: TextReader) -> None:
        self.reader: Any = reader
        self._rows: dict[str, int] = {}
        self._count = 0
        self._encodings: Any = None
        fields = reader.columns.__annotations__
        self._ragged = [name for name, kind in fields.items() if kind is tf.RaggedTensor]

    def of(self, texts: Sequence[str], shows_progress: bool = False) -> Any:
        """The encodings of `texts`."""
        new = sorted((text for text in dict.fromkeys(texts) if text not in self._rows), key=len)
        if new:
            parts = [self._encodings] if self._encodings else []
            batches = tqdm(
                _batches(new), "Encoding", leave=False, disable=not shows_progress, delay=2
            )
            parts += [self.reader.traced(tf.constant(batch)) for batch in batches]
            columns = (tf.concat(column, 0) for column in zip(*parts, strict=True))
            self._encodings = self.reader.columns(*columns)
            self._rows |= {text: row for row, text in enumerate(new, self._count)}
            self._count += len(new)
        return take(self._encodings, [self._rows[text] for text in texts])

    def arrays(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The encodings of `texts`, for a file."""
        found = self.of(texts)._asdict()
        flat = {name: np.asarray(getattr(x, "values", x)) for name, x in found.items()}
        return flat | {"splits": found[self._ragged[0]].row_splits.numpy()}

    def restore(self, texts: Sequence[str], arrays: dict[str, Any]) -> None:
        """Takes up what `arrays` gave for `texts`."""
        columns = {name: tf.constant(arrays[name]) for name in self.reader.columns._fields}
        for name in self._ragged:
            splits = arrays["splits"]
            columns[name] = tf.RaggedTensor.from_row_splits(columns[name], splits, validate=False)
        self._encodings, self._count = self.reader.columns(**columns), len(arrays["splits"]) - 1
        self._rows = dict(zip(texts, range(self._count), strict=True))


def _batches(by_length: list[str]) -> list[list[str]]:
    """Batches that hold little padding, and fewer texts where those are long."""
    batches: list[list[str]] = [[]]
    for text in by_length:
        if batches[-1] and len(batches[-1]) * max(len(text), 30) > _CHARACTERS_PER_BATCH:
            batches.append([])
        batches[-1].append(text)
    return batches


class StoredMemory(keras.Model):
    """The network, and the encodings of the stored texts, so that `load` need not make them again.
    A subclass's name is a key in the weights' file.

    Args:
        texts: gives each kind of stored text by name, with what encodes it.
    """

    def __init__(
        self, network: Any, texts: Callable[[], dict[str, tuple[EncodedTexts, list[str]]]]
    ) -> None:
        super().__init__()
        self.network, self._texts = network, texts
        self.built = True

    def save_own_variables(self, store: Any) -> None:
        for side, (encoded, texts) in self._texts().items():
            for name, array in encoded.arrays(texts).items():
                store[f"{side}_{name}"] = array

    def load_own_variables(self, store: Any) -> None:
        for side, (encoded, texts) in self._texts().items():
            names = [key for key in store.keys() if key.startswith(side)]  # noqa: SIM118
            if arrays := {name.removeprefix(f"{side}_"): np.array(store[name]) for name in names}:
                encoded.restore(texts, arrays)


@register
class StoredResponder(StoredMemory):
    """A network, with the messages and the responses."""


@register
class StoredDocuments(StoredMemory):
    """A sentence encoder and a reader, with the passages."""
