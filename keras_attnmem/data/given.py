"""Data as Python callers give it: paths, lists and datasets."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.data.pipelines import without_autotuning
from keras_attnmem.errors import InputError

Texts = str | Iterable[str]
Row = TypeVar("Row")


def rows_of(data: Any, argument: str, has_fields: bool = True) -> Iterable[Any]:
    """The paths or examples in `data`, one by one. One that `has_fields` may be an array."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if isinstance(data, tf.data.Dataset):
        if data.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise checks.refuse(argument, "a dataset that ends; remove its repeat()", data)
        own_axes = has_fields and not tf.nest.is_nested(data.element_spec)
        if all((spec.shape.rank or 0) > own_axes for spec in tf.nest.flatten(data.element_spec)):
            data = data.unbatch()
        data = without_autotuning(data).as_numpy_iterator()
    elif isinstance(data, Mapping) or not isinstance(data, Iterable):
        expected = "a path, a list of paths or examples, or a tf.data.Dataset"
        raise checks.refuse(argument, expected, type(data))
    return (row.tolist() if isinstance(row, np.ndarray) else row for row in data)


def names_files(rows: list[Any]) -> bool:
    """Whether `rows` are strings, of which half name files or look like `name.txt`."""
    if not all(isinstance(row, str) for row in rows):
        return False
    name = r"\S+\.(txt|gz|bz2|xz|csv|tsv|xlsx|jsonl)"
    are_names = [os.path.isfile(row) or bool(re.fullmatch(name, row)) for row in rows[:100]]
    return 2 * sum(are_names) >= len(are_names)


def collect(
    data: Any,
    argument: str,
    parse: Callable[[Any], Row],
    read: Callable[[Any], Iterable[Row]] | None = None,
) -> list[Row]:
    """What `read` finds in each path of `data`, and what `parse` makes of each other row. A
    `ValueError` of `parse` is reported with the row's index."""
    found: list[Row] = []
    for index, row in enumerate(rows_of(data, argument)):
        if read and isinstance(row, str | os.PathLike):
            found += read(row)
            continue
        try:
            found.append(parse(row))
        except ValueError as error:
            raise InputError(f"{argument}[{index}]: {error}") from None
    return found


def fields_of(row: Any, names: tuple[str, ...]) -> list[Any]:
    """The values of `names` in a dict or a tuple. Raises `ValueError` if it has not those."""
    needs = f"{', '.join(names[:-1])} and {names[-1]}"
    if isinstance(row, Mapping):
        if missing := [name for name in names if name not in row]:
            raise ValueError(f"has no {missing[0]!r}. It needs {needs}.")
        return [row[name] for name in names]
    is_named = getattr(row, "_fields", ())[: len(names)] == names
    if not is_named and not (isinstance(row, tuple | list) and len(row) == len(names)):
        raise ValueError(f"expected {needs}, found {row!r:.60}.")
    return list(row[: len(names)])


def as_text(name: str, value: Any) -> str:
    """One field of an example, trimmed and in Unicode's NFC. Raises `ValueError` if not text."""
    if isinstance(value, bytes):
        value = value.decode()
    if not isinstance(value, str):
        raise ValueError(f"the {name} must be text, found {value!r:.60}.")
    value.encode()  # JSON can spell half a surrogate pair, which is no text.
    return unicodedata.normalize("NFC", value.strip())


def as_columns(**arguments: Any) -> dict[str, list[bytes]]:
    """Strings or lists of strings as lists of one length. A string beside a list is repeated."""
    columns, count = {}, None
    for name, texts in arguments.items():
        is_list = isinstance(texts, Iterable) and not isinstance(texts, str)
        items = list(texts) if is_list else [texts]
        if isinstance(texts, Mapping) or not all(isinstance(item, str) for item in items):
            raise InputError(
                f"Argument `{name}` must be a string or a list of strings. Received: {texts!r:.80}"
            )
        if is_list and count not in (None, len(items)):
            expected = f"one string, or as many as `{next(iter(arguments))}` has ({count})"
            raise checks.refuse(name, expected, f"{len(items)} strings")
        count = len(items) if is_list else count
        columns[name] = [item.encode(errors="surrogatepass") for item in items]
    repeats = 1 if count is None else count
    return {n: c * repeats if isinstance(arguments[n], str) else c for n, c in columns.items()}


def one_or_all(results: list[Any], *given: Any) -> Any:
    """The one result if only single strings were `given`, and otherwise the list."""
    return results[0] if all(isinstance(text, str) for text in given) else results
