"""The sheets of an `.xlsx` file, with each cell as it is shown.

This drives openpyxl's parsers itself. Its worksheets create every empty cell up to the last
formatted one, its read-only ones leave out hidden and merged rows, and both damage escaped text.
"""

import bisect
import contextlib
import functools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHARED_STRINGS

from keras_attnmem.data.lines import FilePath
from keras_attnmem.data.rows import Row, Sheet
from keras_attnmem.errors import InputError, reason

MAX_WORKBOOK_BYTES = 200_000_000
"""Unpacked."""
MAX_COLUMNS = 256
_BUILT_IN = BUILTIN_FORMATS | {
    14: "yyyy-mm-dd",  # Each computer shows these two in its own way.
    22: "yyyy-mm-dd hh:mm",
    44: '"$"#,##0.00;"$"(#,##0.00);"$"-',  # Accounting, which openpyxl misspells.
}
_TRUE = ("1", "true")


def read_workbook(path: FilePath) -> list[Sheet]:
    """The sheets that are not hidden."""
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            reader = _Reader(file, read_only=True, data_only=True, keep_links=False)
            if sum(member.file_size for member in reader.archive.infolist()) <= MAX_WORKBOOK_BYTES:
                reader.read()
                return [reader.sheet(s) for s in reader.wb.worksheets if s.sheet_state == "visible"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from error
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{path} is damaged, or is not an .xlsx file.") from error
    raise InputError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> Any:
        return super().parse_cell(element), element.find(FORMULA_TAG) is not None


class _Reader(ExcelReader):
    archive: zipfile.ZipFile

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):
            table = self._xml(part.PartName)
            self.shared_strings = [Text.from_tree(x).content for x in table.iterfind("{*}si")]

    def sheet(self, source: Any) -> Sheet:
        # Programs that store 0 for each formula ask for a calculation on loading.
        calculation = self._xml(self.parser.workbook_part_name).find("{*}calcPr")
        is_stale = calculation is not None and calculation.get("fullCalcOnLoad") in _TRUE
        rows: dict[int, dict[int, Any]] = {}
        with source._get_source() as xml:
            parser = _Parser(xml, self.shared_strings, data_only=True)
            for number, cells in parser.parse():
                for fields, is_formula in cells:
                    cell = ReadOnlyCell(source, **fields)
                    if cell.column <= MAX_COLUMNS and (text := _shown(cell, is_formula, is_stale)):
                        rows.setdefault(number, {})[cell.column] = text
        numbers = sorted(rows)
        for area in parser.merged_cells.mergeCell if parser.merged_cells else []:
            span = (bisect.bisect(numbers, n) for n in (area.min_row, area.max_row))
            for number in numbers[slice(*span)]:
                if area.min_col in rows.get(area.min_row, {}):  # It belongs to each of its rows.
                    rows[number][area.min_col] = rows[area.min_row][area.min_col]
        filters, shown, hidden = list(self._filters(source, parser)), [], []
        for number in numbers:
            is_hidden = parser.row_dimensions.get(str(number), {}).get("hidden") in _TRUE
            if is_hidden and not any(x.min_row < number <= x.max_row for x in filters):
                hidden.append(number)
            else:
                cells = [rows[number].get(i + 1, "") for i in range(max(rows[number]))]
                shown.append(Row(number, cells))
        return Sheet(shown, source.title, hidden)

    def _filters(self, source: Any, parser: _Parser) -> Iterator[CellRange]:
        """The ranges in which a filter of the sheet, or of one of its tables, hides rows."""
        own = getattr(parser, "auto_filter", None)
        if own and own.filterColumn:
            yield CellRange(own.ref)
        for part in parser.tables.tablePart:
            links = get_dependents(self.archive, get_rels_path(source._worksheet_path))
            table = self._xml(links.get(part.id).target)
            if table.find("{*}autoFilter/{*}filterColumn") is not None:
                yield CellRange(table.get("ref"))

    def _xml(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.archive.read(name.lstrip("/")))


def _shown(cell: ReadOnlyCell, is_formula: bool, is_stale: bool) -> str | ValueError:
    """The cell's text, or the error to raise if it is ever needed."""
    value, name = cell.value, f"the cell {cell.coordinate}"
    if is_formula and cell.data_type == "n" and (value is None or (is_stale and value == 0)):
        advice = "Open the file in a spreadsheet, recalculate it and save it."
        return ValueError(f"{name} has no value, but a formula that was never calculated. {advice}")
    if cell.data_type == "e":
        return ValueError(f"{name} has no value, but the error {value}. Correct it.")
    if isinstance(value, str | None):
        return unescape(value or "").replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    with contextlib.suppress(Exception):  # ssf passes on whatever a strange format raises.
        return _formatted(value, cell)
    advice = "Type it as text, or save the sheet as CSV."
    return ValueError(f"{name} holds {value} in a format that cannot be read. {advice}")


def _formatted(value: Any, cell: ReadOnlyCell) -> str:
    index = cell.style_array.numFmtId
    code = _BUILT_IN[index] if index < BUILTIN_FORMATS_MAX_SIZE else cell.number_format
    if re.fullmatch(r"(\[\$-\w+\])?general|@", code, re.IGNORECASE):
        return f"{value:.15g}"
    if "general" in code.lower():
        raise ValueError("ssf leaves out the text around General.")
    # ssf knows no tag such as -x-sysdate, and takes a dot in a date for a fraction of a second.
    code = re.sub(r"\[\$-x-\w+\]|-x-\w+", "", code)
    code = re.sub(r'("[^"]*")|(?<=[dmyDMY])\.', lambda found: found[1] or "\\.", code)
    # A spreadsheet rounds 1.005 up, though the nearest float is below it.
    value = value * (1 + 2**-51) if isinstance(value, float) else value
    formatter = _formatter(cell.parent.parent.epoch == CALENDAR_MAC_1904)
    if (text := formatter.format(code, value)).startswith("####"):
        raise ValueError("It is no date.")
    return text.replace("\u202f", " ")


@functools.cache
def _formatter(counts_from_1904: bool) -> Any:
    from ssf import SSF  # A table of text need not wait for it.

    return SSF(date1904=counts_from_1904, locale="en-US", errors="raise")
