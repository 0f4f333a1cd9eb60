"""Questions as SQuAD's own JSON and as Hugging Face's data sets have them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from keras_attnmem.data.answers import Answer
from keras_attnmem.data.given import as_text
from keras_attnmem.data.lines import FilePath, line_error, read_text
from keras_attnmem.errors import InputError


def read_squad(path: FilePath, encoding: str) -> list[tuple[str, dict[str, Any]]] | None:
    """Each question with its place in the file. None if it is not one object with `data`."""
    try:
        content = json.loads(read_text(path, encoding))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" or not error.doc.lstrip().startswith("{"):
            return None
        problem = f"is not JSON ({error.msg}, at column {error.colno}). Is the file whole?"
        raise line_error(path, error.lineno, problem) from None
    except RecursionError:
        return None
    if not isinstance(content, dict) or not isinstance(content.get("data"), list):
        return None
    try:
        return list(_questions(content["data"]))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not in SQuAD's format ({error!r}). Its `data` must list articles with "
            "`paragraphs`, each with a `context` and `qas`."
        ) from None


def _questions(articles: list[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for i, article in enumerate(articles):
        for j, paragraph in enumerate(article["paragraphs"]):
            for k, asked in enumerate(paragraph["qas"]):
                row = {"context": paragraph["context"], **asked}
                yield f"data[{i}].paragraphs[{j}].qas[{k}]", row


def with_our_keys(row: Mapping[str, Any]) -> dict[str, Any]:
    """`context` is the story, and `answers` the answer."""
    others = {"story": "context", "answer": "answers"}
    return {**{ours: row[other] for ours, other in others.items() if other in row}, **row}


def as_answer(value: Any) -> str:
    """One accepted answer, a list of them, or either with `text` and `answer_start`. Raises
    `ValueError` if it is none of these."""
    if isinstance(value, Answer):
        return value
    if isinstance(value, Mapping):
        texts = _listed(value.get("text", value))
        starts = _listed(value.get("answer_start")) or [0] * len(texts)
        value = [{"text": x, "answer_start": n} for x, n in zip(texts, starts, strict=True)]
    starts_of: dict[str, int] = {}
    for item in _listed(value):
        item = item if isinstance(item, Mapping) else {"text": item}
        if text := _one_answer(item.get("text", item)):
            starts_of.setdefault(text, int(item.get("answer_start") or 0))
    first = next(iter(starts_of), "")
    return first if starts_of in ({}, {first: 0}) else Answer(first, starts_of)


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def _one_answer(value: Any) -> str:
    if value is None or value != value:  # NaN, as pandas has it for an empty cell.
        return ""
    return as_text("answer", json.dumps(value) if isinstance(value, int | float) else value)
