"""Stories with questions: the bAbI format, JSON Lines, SQuAD's JSON and tables."""

import functools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from keras_attnmem import checks
from keras_attnmem.data.columns import Layout
from keras_attnmem.data.given import as_text, collect, fields_of
from keras_attnmem.data.lines import TABLES, FilePath, filled_lines, format_of, line_error
from keras_attnmem.data.rows import json_object
from keras_attnmem.data.squad import as_answer, read_squad, with_our_keys
from keras_attnmem.data.summary import log_reading
from keras_attnmem.data.table_file import holds_table, read_table_columns
from keras_attnmem.errors import InputError

MAX_STORY_CHARACTERS = 100_000

_LAYOUT = Layout((("story", "context"), ("question",), ("answer", "answers")))
_FIELDS = ("story", "question", "answer")
_NUMBERED = re.compile(r"\s*(\d{1,9})\s+(\S.*)", re.DOTALL)
_QUESTION_MARKS = ("?", "？", "؟")
_SENTENCE_ENDS = (".", "!", "。", "！", "।", '"', "”")
_ANSWER_AFTER_ONE_SPACE = re.compile(r"[?？؟] [^?？؟]*[^\W_]$")
_DOTTED_ANSWER = re.compile(r"[?？؟] +((?:[^\s?？؟]+ ){0,2}[^\s?？؟]*[^\W_]) ?[.!。！।]$")
_log = logging.getLogger(__name__)

Fields = tuple[str, ...]


class Example(NamedTuple):
    """A question about a story, with its answer: one sample for a `QuestionAnswerer`.

    Args:
        story: The sentences, on separate lines or ended by punctuation.
        question: The question.
        answer: The answer, or an empty string if the story does not say.
        support: Indices, from 0, of the lines of `story` that the answer rests on. Training never
            uses them. Defaults to `()`.
    """

    story: str
    question: str
    answer: str
    support: tuple[int, ...] = ()


def read_stories(path: FilePath, *, encoding: str = "utf-8") -> list[Example]:
    r"""Reads stories with questions from a file in the bAbI format, JSON or a table.

    In the bAbI format, lines are numbered, and the number 1 starts a story. A question is followed
    by a tab and its answer, and optionally by a tab and the numbers of its supporting facts. In
    JSON Lines, each object has the keys `story`, `question` and `answer`. A `.csv`, `.tsv` or
    `.xlsx` table has those headings. SQuAD's `.json` file is read too, as are the `context` and
    `answers` of Hugging Face's JSON Lines. Of several accepted answers `answer` shows the first,
    and a task's `evaluate` accepts them all.

    Args:
        path: The file. It may be compressed as `.gz`, `.bz2` or `.xz`, or be a zip of one file.
        encoding: Text encoding of the file. Defaults to `"utf-8"`.

    Returns:
        A list with an `Example` for each question.

    Raises:
        InputError: If the file is malformed or holds no question. It names the file and the line.

    Example:

        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "stories.txt")
        ...     _ = path.write_text("1 Ada went home.\n2 Where is Ada?\thome\t1\n")
        ...     keras_attnmem.data.read_stories(path)
        [Example(story='Ada went home.', question='Where is Ada?', answer='home', support=(0,))]
    """
    return _read(path, encoding, needs=_FIELDS)


def _read(path: FilePath, encoding: str, needs: Fields) -> list[Example]:
    is_whole = format_of(path) == ".json" and os.path.isfile(path)
    rows = read_squad(path, encoding) if is_whole else None
    examples = _checked(path, rows, needs) if rows else _read_by_line(path, encoding, needs)
    if not examples:
        raise InputError(
            f"{path} holds no question. Expected lines such as "
            "'3 Where is Mary?<TAB>kitchen', or JSON Lines with story, question and answer."
        )
    log_reading(_log, "Questions", path, len(examples), *examples[0][:3][("story" not in needs) :])
    return examples


def _read_by_line(path: FilePath, encoding: str, needs: Fields) -> list[Example]:
    first, lines = filled_lines(path, encoding)
    layout = _LAYOUT._replace(known=_LAYOUT.known[1:]) if "story" not in needs else _LAYOUT
    layout = layout._replace(needs_last="answer" in needs)
    is_json, is_numbered = first.startswith(("{", "[")), _NUMBERED.fullmatch(first)
    is_named = format_of(path) in TABLES and not (is_json or is_numbered)
    if is_named or holds_table(path, encoding, layout):
        return _checked(path, _table_rows(path, encoding, layout), needs)
    if is_json:
        rows = ((f"line {n}", json_object(path, n, line)) for n, line in lines)
        return _checked(path, rows, needs)
    if "story" not in needs:
        raise InputError(f"{path} holds no table with the headings question and answer.")
    return list(_parse_babi(path, lines))


def as_examples(
    data: Any, encoding: str = "utf-8", argument: str = "data", needs: Fields = _FIELDS
) -> list[Example]:
    """The examples in a file or files, a list of triples or dicts, or a `tf.data.Dataset`. The
    fields other than those that it `needs` may be left out."""
    parse = functools.partial(_as_example, needs=needs)
    examples = collect(data, argument, parse, lambda path: _read(path, encoding, needs))
    if not examples:
        raise checks.refuse(argument, "at least one example", [])
    return examples


def story_groups(examples: Sequence[Example]) -> list[str]:
    """For each question, the whole story that it is about, of which it may know only the start.

    A story is taken to go on in the next example, or else anywhere. A question without a story
    stands for itself.
    """
    in_order = _continued([example.story or example.question for example in examples])
    distinct = sorted(set(in_order))
    whole = dict(zip(distinct, _continued(distinct), strict=True))
    return [whole[story] for story in in_order]


def _continued(stories: list[str]) -> list[str]:
    """In each run of stories that start with the one before, the last stands for all."""
    last = list(stories)
    for index in reversed(range(len(stories) - 1)):
        if stories[index + 1].startswith(stories[index]):
            last[index] = last[index + 1]
    return last


def _as_example(row: Any, needs: Fields = _FIELDS) -> Example:
    if isinstance(row, Mapping):
        row = with_our_keys(row)
        fields_of(row, needs)
        row = dict.fromkeys(_FIELDS, "") | row
    elif "story" not in needs and isinstance(row, list | tuple) and len(row) == 2:
        row = "", *row
    values = fields_of(row, _FIELDS)
    if isinstance(values[0], list | tuple):
        values[0] = "\n".join(as_text("story", sentence) for sentence in values[0])
    story, question = as_text("story", values[0]), as_text("question", values[1])
    answer = as_answer(values[2])
    if not question:
        raise ValueError("the question is empty.")
    if max(len(story), len(question), len(answer)) > MAX_STORY_CHARACTERS:
        raise ValueError(
            f"a story, question or answer is over {MAX_STORY_CHARACTERS:,} characters."
        )
    return Example(story, question, answer, row.support if isinstance(row, Example) else ())


def _table_rows(path: FilePath, encoding: str, layout: Layout) -> Iterator[tuple[str, Any]]:
    """A row without a story asks about that of the row above."""
    story = ""
    for number, (*given, question, answer) in read_table_columns(path, encoding, layout).rows:
        story = "".join(given) or story
        yield f"line {number}", (story, question, answer)


def _checked(path: FilePath, rows: Iterable[tuple[str, Any]], needs: Fields) -> list[Example]:
    """Each of `rows` comes with its place in the file."""
    examples = []
    for place, row in rows:
        try:
            examples.append(_as_example(row, needs))
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
    return examples


def _parse_babi(path: FilePath, lines: Iterable[tuple[int, str]]) -> Iterator[Example]:
    story: dict[int, str] = {}
    previous = 0
    doubtful: list[int] = []
    for number, line in lines:
        try:
            match = _NUMBERED.fullmatch(line)
            if not match:
                raise ValueError(f"expected a number and then a sentence, found {line!r:.60}.")
            line_id = int(match[1])
            if line_id == 1:
                story = {}
            elif line_id <= previous or not previous:
                raise ValueError(
                    f"is numbered {line_id}. A story starts at 1, and its numbers must rise."
                )
            previous = line_id
            text, *rest = _fields(match[2].strip())
            if not rest:
                story[line_id] = text
                doubtful += [number] if _DOTTED_ANSWER.search(text) else []
                continue
            answer, support, *_ = *rest, ""
            if not answer.strip():
                raise ValueError("the question has no answer. Put a tab and the answer after it.")
            example = Example("\n".join(story.values()), text, answer, _support(support, story))
            yield _as_example(example)
        except ValueError as error:
            raise line_error(path, number, str(error)) from None
    if doubtful:
        _log.warning(
            f"{path}, line {doubtful[0]}: is read as part of the story. If it is a question and "
            f"its answer, put a tab between them. Such lines: {len(doubtful):,}."
        )


def _fields(text: str) -> list[str]:
    """A sentence, or a question with its answer and support, between tabs or runs of spaces."""
    if "\t" in text:
        return text.split("\t")
    if text.endswith(_QUESTION_MARKS):
        return [text, ""]
    fields = re.split(r"\s{2,}", text)
    if answer := _dotted_answer(text):
        raise ValueError(
            f"cannot tell whether {answer!r:.60} answers the question. Put a tab before an "
            "answer, or a sentence of the story on a line of its own."
        )
    if text.endswith(_SENTENCE_ENDS):
        return [text]
    if fields[0].endswith(_QUESTION_MARKS):
        if len(fields) == 2 and re.search(r"\D \d+$", fields[1]):
            raise ValueError(
                f"cannot tell whether the number that ends {fields[1]!r:.60} is part of the "
                "answer. Put tabs between the question, the answer and the supporting facts."
            )
        return fields
    if _ANSWER_AFTER_ONE_SPACE.search(text):
        raise ValueError(
            "one space after a question does not show where the answer starts. "
            "Put a tab before the answer, or end the sentence with a full stop."
        )
    return [text]


def _dotted_answer(text: str) -> str:
    """The few words between a question and a full stop, if they do not start as a sentence."""
    match = _DOTTED_ANSWER.search(text)
    if not match or not (match[1][0].islower() or match[1].isdecimal()):
        return ""
    return match[1] if text[0].isupper() or " " not in match[1] else ""


def _support(field: str, story: dict[int, str]) -> tuple[int, ...]:
    places = {str(line_id): place for place, line_id in enumerate(story)}
    for line_id in field.split():
        if line_id not in places:
            raise ValueError(
                f"the supporting fact {line_id!r:.20} is not the number of an earlier sentence "
                "of this story. Correct it or remove it."
            )
    return tuple(places[line_id] for line_id in field.split())
