"""Dialogs, candidate responses and knowledge bases."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keras_attnmem.data.chats import CHAT_LAYOUT, Line, json_chats, table_chats
from keras_attnmem.data.given import as_text, collect, fields_of, rows_of
from keras_attnmem.data.lines import (
    JSON_LINES,
    TABLES,
    FilePath,
    filled_lines,
    format_of,
    line_error,
    read_lines,
    read_sentences,
    refuse_json,
)
from keras_attnmem.data.summary import log_reading
from keras_attnmem.data.table_file import holds_table
from keras_attnmem.errors import InputError

MAX_DIALOG_CHARACTERS = 200_000
_NUMBERED = re.compile(r"\s*(\d{1,9})(?:[ ]+|$)(.*)", re.DOTALL)
_EXPECTED = "Expected lines such as '1 hi<TAB>hello', with a tab before the response."
_log = logging.getLogger(__name__)


class Turn(NamedTuple):
    """A user's message and the response to it, within a dialog: one sample for a `DialogAgent`.

    Args:
        history: The dialog so far, with a line `user<TAB>bot` for each turn and a line for each
            API result.
        message: What the user said.
        response: The right response.
        opens_dialog: Whether this is the first turn of its dialog. Defaults to `False`.
    """

    history: str
    message: str
    response: str
    opens_dialog: bool = False


class Fact(NamedTuple):
    """A row of a knowledge base, such as `prezzo R_cuisine italian`."""

    subject: str
    relation: str
    value: str


def read_dialogs(path: FilePath, *, encoding: str = "utf-8") -> list[Turn]:
    r"""Reads dialogs from JSON Lines, a table, or a file in the format of dialog bAbI.

    In JSON Lines, each object has `messages`, each with a `role` and its `content`. A `.csv`,
    `.tsv` or `.xlsx` table has the headings `conversation`, `speaker` and `text`. In dialog bAbI,
    lines are numbered, and the number 1 starts a dialog. A turn is a line `user<TAB>bot`, and a
    line without a tab is an API result.

    Args:
        path: The file. It may be compressed as `.gz`, `.bz2` or `.xz`, or be a zip of one file.
        encoding: Text encoding of the file. Defaults to `"utf-8"`.

    Returns:
        A list with a `Turn` for each response.

    Raises:
        InputError: If the file is malformed or holds no turn. It names the file and the line.

    Example:

        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "dialogs.txt")
        ...     _ = path.write_text("1 hi\twhere to?\n2 Rome\tbooked\n")
        ...     turns = keras_attnmem.data.read_dialogs(path)
        >>> turns[1]
        Turn(history='hi\twhere to?', message='Rome', response='booked', opens_dialog=False)
    """
    first, lines = filled_lines(path, encoding)
    is_json, is_numbered = first.startswith(("{", "[")), _NUMBERED.fullmatch(first)
    has_rows = is_json and format_of(path) in JSON_LINES and '"messages"' not in first
    is_named = format_of(path) in TABLES and not (is_json or is_numbered)
    if has_rows or is_named or holds_table(path, encoding, CHAT_LAYOUT):
        dialogs, is_numbered = list(table_chats(path, encoding)), None
    elif is_json:
        dialogs = list(json_chats(path, lines))
    else:
        dialogs = list(_numbered_dialogs(path, lines))
    found = [_turns(path, dialog) for dialog in dialogs]
    if is_numbered and [] in found:
        number = dialogs[found.index([])][0].number
        raise line_error(path, number, f"starts a dialog that holds no turn. {_EXPECTED}")
    if not (turns := [turn for dialog in found for turn in dialog]):
        advice = _EXPECTED if is_numbered or not dialogs else "The assistant never speaks."
        raise InputError(f"{path} holds no turn. {advice}")
    if skipped := found.count([]):
        _log.warning(f"Skipped {skipped:,} of the conversations in {path}, for having no response.")
    doubtful = [line.number for dialog in dialogs for line in dialog if _may_be_turn(line)]
    if doubtful:
        _log.warning(
            f"{path}, line {doubtful[0]}: has spaces where a turn has a tab, and is read as an API "
            f"result. If it is a turn, put a tab there. Such lines: {len(doubtful):,}."
        )
    log_reading(_log, "Turns", path, len(turns), turns[0].message, turns[0].response)
    return turns


def _numbered_dialogs(path: FilePath, lines: Iterable[tuple[int, str]]) -> Iterator[list[Line]]:
    dialog: list[Line] = []
    previous = 0
    for number, line in lines:
        match = _NUMBERED.fullmatch(line)
        if not match:
            raise line_error(path, number, f"expected a number and a space, found {line!r:.60}.")
        if int(match[1]) != 1 and (int(match[1]) <= previous or not previous):
            problem = f"is numbered {match[1]}. A dialog starts at 1, and its numbers must rise."
            raise line_error(path, number, problem)
        previous = int(match[1])
        if previous == 1 and dialog:
            yield dialog
            dialog = []
        dialog.append(Line(number, [as_text("text", part) for part in match[2].split("\t")]))
    if dialog:
        yield dialog


def _turns(path: FilePath, dialog: list[Line]) -> list[Turn]:
    turns: list[Turn] = []
    history = ""
    for number, parts in dialog:
        if len(parts) > 1:
            if not parts[1] or any(parts[2:]):
                raise line_error(path, number, "expected the user's words, a tab and a response.")
            turns.append(Turn(history, parts[0], parts[1], not turns))
        history += "\n" * bool(history) + "\t".join(parts[:2])
        if len(history) > MAX_DIALOG_CHARACTERS:
            problem = f"the dialog is over {MAX_DIALOG_CHARACTERS:,} characters."
            raise line_error(path, number, problem)
    return turns


def _may_be_turn(line: Line) -> bool:
    """Whether a line without a tab has one gap, as an editor leaves for a tab."""
    return len(line.parts) == 1 and len(re.split(" {2,}", line.parts[0])) == 2


def as_turns(data: Any, encoding: str = "utf-8", argument: str = "data") -> list[Turn]:
    """The turns in files, or in `(history, message, response)` triples or dicts. Among those, an
    empty history opens a dialog."""
    turns = collect(data, argument, _as_turn, lambda path: read_dialogs(path, encoding=encoding))
    if not turns:
        raise InputError(f"There is no turn in `{argument}`.")
    return turns


def _as_turn(row: Any) -> Turn:
    lines, message, response = fields_of(row, Turn._fields[:3])
    lines = lines if isinstance(lines, list | tuple) else [lines]
    history = "\n".join(as_text("history", line) for line in lines)
    turn = Turn(history, as_text("message", message), as_text("response", response), not history)
    if not turn.response:
        raise ValueError("the response is empty.")
    return row if isinstance(row, Turn) else turn


def as_candidates(data: Any, encoding: str = "utf-8") -> list[str]:
    """The responses in a list, or in a file of one a line."""
    if isinstance(data, str | os.PathLike):
        lines = enumerate(read_sentences(data, encoding), 1)
        candidates = [text for _, text in _entries(data, lines)]
        log_reading(_log, "Candidates", data, len(candidates), candidates[0])
        return candidates
    try:
        texts = [as_text("candidate", row) for row in rows_of(data, "candidates", has_fields=False)]
        return [text for text in texts if text]
    except ValueError as error:
        raise InputError(f"`candidates`: {error}") from None


def as_facts(data: Any, encoding: str = "utf-8") -> list[Fact]:
    """The facts in a list of triples, or in a file of lines `subject relation value`."""
    facts = []
    if isinstance(data, str | os.PathLike):
        for number, text in _entries(data, read_lines(data, encoding)):
            fields = text.split("\t") if text.count("\t") == 2 else text.split(maxsplit=2)
            if len(fields) != 3:
                problem = f"expected a subject, a relation and a value, found {text!r:.60}."
                raise line_error(data, number, problem)
            facts.append(Fact(*fields))
        log_reading(_log, "Facts", data, len(facts), *facts[0])
        return facts
    names = Fact._fields
    return collect(data, "kb", lambda row: Fact(*map(as_text, names, fields_of(row, names))))


def _entries(path: FilePath, numbered: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without the `1 ` that dialog bAbI puts before all of them."""
    lines = [(n, as_text("text", line)) for n, line in numbered if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty.")
    refuse_json(path, [text for _, text in lines], "a list with one entry a line")
    skipped = 2 if all(text.startswith("1 ") for _, text in lines) else 0
    return ((number, text[skipped:].strip()) for number, text in lines)
