"""The headings and paragraphs of plain text, and the ways of writing lines that formats share."""

import re
from collections.abc import Iterator

import regex

from keras_attnmem.data.passages import Block, Heading

MIN_WRAPPED_WIDTH = 30
MAX_WRAPPED_WIDTH = 160
"""Hard-wrapped lines are between these widths, in characters."""
LIST_ITEM = re.compile(r"\s*([•◦▪■●‣\uf0b7]|([-*+–]|\(?(\d{1,2}|[a-z])[.)])\s)")

_RULE = re.compile(r"\s*([-=~^*#+_])\1{2,}\s*")
_FIELD = re.compile(r"\s*[A-Z][\w ]{0,25}:\s")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー、。，！？]{2}")


def text_blocks(text: str) -> Iterator[Block]:
    """The paragraphs of plain text. Underlined titles are headings, ranked by their first use."""
    underlines: list[str] = []
    for paragraph in re.split(r"\n\s*\n", text):
        lines = paragraph.strip("\n").splitlines()
        overline = lines.pop(0).strip()[0] if lines and _RULE.fullmatch(lines[0]) else ""
        if len(lines) > 1 and _RULE.fullmatch(lines[1]):
            style = overline + lines[1].strip()[0]
            if style not in underlines:
                underlines.append(style)
            yield Heading(underlines.index(style), lines[0])
            lines = lines[2:]
        lines = [line.rstrip() for line in lines if line.strip() and not _RULE.fullmatch(line)]
        lengths = sorted(map(len, lines))
        # A long line of few words may be a URL among wrapped lines.
        long_lines = [line for line in lines if len(line) > MAX_WRAPPED_WIDTH]
        if any(line.count(" ") > 20 or "。" in line for line in long_lines):
            yield from lines
        elif all(line.endswith(tuple(".!?:。！？")) for line in lines):
            yield "\n".join(lines)
        else:
            yield _unwrapped(lines, width=lengths[len(lengths) * 3 // 4])


def _unwrapped(lines: list[str], width: int) -> str:
    """Joins each line to the one before, if its first word would not have fitted there."""
    pieces = [lines[0]]
    for before, line in zip(lines, lines[1:], strict=False):
        reach = len(before) + 1 + len(line.split()[0])
        is_full = len(before) >= MIN_WRAPPED_WIDTH and reach > 0.85 * width
        is_code = before.endswith((";", "{", "}", "\\")) or "   " in before.strip()
        if is_full and not is_code and not LIST_ITEM.match(line) and not _FIELD.match(line):
            pieces += [space_between(before, line.lstrip()), line.lstrip()]
        else:
            pieces += ["\n", line]
    return "".join(pieces)


def space_between(before: str, after: str) -> str:
    """What a line break within a sentence stands for: nothing in Chinese or Japanese, or after
    the hyphen in a word."""
    has_hyphen = before.endswith("-") and before[-2:-1].isalnum()
    return "" if has_hyphen or _UNSPACED.match(before[-1:] + after[:1]) else " "


def table_text(rows: list[list[str]], header_rows: int = 0) -> str:
    """One line for each row, such as "Model: X200; Weight: 3 kg". Where no header is marked, two
    columns are names and values, and more columns have their names in the first row."""
    width = max(map(len, rows), default=0)
    if not header_rows and width > 2:
        header_rows = 1
    if header_rows >= len(rows):
        header_rows = 0
    names = []
    for column in range(width):
        cells = [row[column] for row in rows[:header_rows] if column < len(row)]
        names.append(" ".join(dict.fromkeys(filter(None, cells))))
    lines = []
    used: set[str] = set()
    for row in rows[header_rows:]:
        fields = [(name, cell) for name, cell in zip(names, row, strict=False) if cell]
        used.update(name for name, _ in fields)
        if len(fields) == 2 and width == 2 and not any(names) and row[0] != row[1]:
            fields = [(row[0], row[1])]
        texts = [f"{name.removesuffix(':')}: {cell}" if name else cell for name, cell in fields]
        lines.append("; ".join(texts if any(names) else dict.fromkeys(texts)))
    lines.append("; ".join(name for name in names if name and name not in used))
    return "\n".join(filter(None, lines))
