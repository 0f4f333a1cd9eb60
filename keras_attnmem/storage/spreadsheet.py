"""Writing rows as a table that opens in a spreadsheet, with its text as text."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_attnmem import checks
from keras_attnmem.printable import printable
from keras_attnmem.storage.files import replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_STARTS_OF_FORMULAS = ("=", "+", "-", "@")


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
            writer.writerows([map(_guarded, row) for row in [headings, *rows]])


def _guarded(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.lstrip().startswith(_STARTS_OF_FORMULAS) else "") + printable(cell)


def _write_workbook(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    import openpyxl  # The other formats need not wait for it.

    workbook = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = workbook.worksheets[0].cell(number, column)
            cell.value = printable(value) if isinstance(value, str) else value
            if isinstance(value, str):
                cell.data_type = "s"
    workbook.save(path)
