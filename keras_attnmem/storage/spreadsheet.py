"""Writing rows as a table that opens in a spreadsheet, with its text as text."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_attnmem import checks
from keras_attnmem.errors import InputError
from keras_attnmem.printable import guarded
from keras_attnmem.storage.files import replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MAX_CELL_CHARACTERS = 32_767
_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
"""What a workbook spells as _x001B_: characters that XML lacks, and text that looks so spelled."""


def table_path(name: str, path: str) -> Path:
    """The argument `name`, if its suffix is that of a table."""
    if Path(path).suffix.lower() not in (".xlsx", *_SEPARATORS):
        raise checks.refuse(name, "a file name that ends in .xlsx, .csv or .tsv", path)
    return Path(path)


def write_table(path: Path, headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Cells are text or numbers. CSV has no types, so there an apostrophe goes before text that
    would be taken for a formula."""
    with replacing(path) as draft:
        if path.suffix.lower() == ".xlsx":
            return _write_workbook(draft, [headings, *rows])
        # Without a byte order mark, Excel reads the file in the system's legacy encoding.
        with draft.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, delimiter=_SEPARATORS[path.suffix.lower()])
            for row in [headings, *rows]:
                writer.writerow(guarded(cell) if isinstance(cell, str) else cell for cell in row)


def _write_workbook(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    import openpyxl  # The other formats need not wait for it.

    workbook = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = workbook.worksheets[0].cell(number, column)
            cell.value = _cell_text(value, number) if isinstance(value, str) else value
            if isinstance(value, str):
                cell.data_type = "s"
    workbook.save(path)


def _cell_text(text: str, number: int) -> str:
    """A cell has a type, and needs a guard only to keep an apostrophe of its own."""
    text = guarded(text) if text.startswith("'") else text
    text = _ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if (length := len(text.encode("utf-16-le")) // 2) > _MAX_CELL_CHARACTERS:
        raise InputError(
            f"Row {number} has a text of {length:,} characters, and a cell of an .xlsx file holds "
            f"{_MAX_CELL_CHARACTERS:,}. Write CSV, with a name that ends in .csv."
        )
    return text
