"""Reading a responder's pairs, and editing them."""

import difflib
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_attnmem import checks
from keras_attnmem.data.corpus import as_lines
from keras_attnmem.data.given import as_text, names_files, rows_of
from keras_attnmem.data.lines import format_of
from keras_attnmem.data.tables import Exchange, Reading, as_exchanges, is_list_of_messages
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.respond.settings import Settings, TableOptions

MAX_PAIRS = 1_000_000
_log = logging.getLogger(__name__)


def read_pairs(
    data: Any,
    encoding: str,
    settings: Settings,
    given: TableOptions | None = None,
    argument: str = "data",
) -> list[Exchange]:
    return as_exchanges(data, _reading(settings, given), encoding, argument)


def read_messages(
    data: Any, encoding: str, settings: Settings, given: TableOptions
) -> list[tuple[str, str | None]]:
    """Messages, each with its response, or with None if that is not known. They may also be a list
    of strings, or the lines of a `.txt` file that has no headings and no tabs."""
    reading, rows = _reading(settings, given), list(rows_of(data, "data"))
    are_strings = all(isinstance(row, str) for row in rows) and not isinstance(data, str)
    if are_strings and not names_files(rows):
        return [(as_text("message", row), None) for row in rows]
    if len(rows) == 1 and isinstance(rows[0], str | os.PathLike) and format_of(rows[0]) == ".txt":
        lines = as_lines(rows[0], encoding)
        if not given.given() and is_list_of_messages(lines, reading):
            return [(as_text("message", line), None) for line in lines]
    rows = [{"response": None, **row} if isinstance(row, Mapping) else row for row in rows]
    pairs = as_exchanges(rows, reading._replace(keeps_empty=True, needs_responses=False), encoding)
    return [(m, r if r or reading.keeps_empty else None) for m, r in pairs]


def _reading(settings: Settings, given: TableOptions | None) -> Reading:
    """Training reads by the settings. Later, their headings serve where a table has them."""
    options = settings.given() | (given.given() if given else {})
    own = given or settings
    return Reading(
        columns=(own.message_column, own.response_column),
        usual_columns=(settings.message_column, settings.response_column),
        has_headings=own.headings != "none",
        keeps_empty=options.get("empty_responses") == "decline",
    )


def checked(pairs: Sequence[Exchange]) -> list[Exchange]:
    """The distinct `pairs`, if they can be a memory."""
    pairs = list(dict.fromkeys(pairs))
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"A responder stores at most {MAX_PAIRS:,} pairs, not {len(pairs):,}.")
    if not any(pair.response for pair in pairs):
        raise InputError("That would leave no pair with a response. Add some first.")
    return pairs


def with_added(pairs: list[Exchange], new: list[Exchange], wordings: np.ndarray) -> list[Exchange]:
    """`wordings` has a number for each of `pairs` and then of `new`. A new pair replaces those
    with its number, and each of them is named."""
    replacing = dict(zip(wordings[len(pairs) :], new, strict=True))
    given, kept = set(new), []
    for pair, wording in zip(pairs, wordings, strict=False):
        if pair in given or wording not in replacing:
            kept.append(pair)
        else:
            _log.warning(f"Replacing {tuple(pair)!r} with {tuple(replacing[wording])!r}.")
    return kept + new


def without(pairs: list[Exchange], gone: list[Exchange]) -> list[Exchange]:
    """`pairs`, which must hold all those `gone`, less them."""
    stored = set(pairs)
    for pair in gone:
        if pair not in stored:
            raise InputError(f"Nothing was removed, since {tuple(pair)!r:.200} is not stored.")
    if not (left := stored - set(gone)):
        raise InputError("Nothing was removed, since that would leave no pair. Add some first.")
    return [pair for pair in pairs if pair in left]


def reworded(pairs: list[Exchange], response: str, new_response: str) -> tuple[list[Exchange], int]:
    """`pairs` with `new_response` for `response`, and how many had it."""
    try:
        old, new = as_text("response", response), as_text("new response", new_response)
    except ValueError as error:
        raise InputError(f"Nothing was reworded: {error}") from None
    if not new:
        raise checks.refuse("new_response", "some text", new_response)
    if not (count := sum(pair.response == old for pair in pairs)):
        alike = difflib.get_close_matches(old, {pair.response for pair in pairs}, 1)
        advice = f"The most alike is {alike[0]!r:.300}." if alike else "Give its whole text."
        raise InputError(f"No pair has the response {old!r:.200}. {advice}")
    return [p._replace(response=new) if p.response == old else p for p in pairs], count
