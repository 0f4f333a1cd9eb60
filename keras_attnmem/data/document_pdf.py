"""The headings and paragraphs of a PDF, from the place and the type size of each line."""

import ctypes
import itertools
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from keras_attnmem.data.document_text import (
    LIST_ITEM,
    MIN_WRAPPED_WIDTH,
    space_between,
    table_text,
)
from keras_attnmem.data.passages import Block, Heading
from keras_attnmem.errors import InputError

HEADING_SIZE = 1.15
"""The least type size of a heading, relative to that of the body."""
CELL_GAP = 1.5
"""The least gap between the cells of a table, in type sizes."""
MARGIN_LINES = 3
"""The most lines in a page's header or footer."""

_HYPHEN = "\x02"
"""PDFium's mark for a hyphen at the end of a line."""
_PAGE_NUMBER = re.compile(r"\W*([Pp]age )?(\d{1,4}|[ivx]{1,5})( ?(of|/) ?\d+)?\W*")
_LEADER = re.compile(r"\s?(\.\s?){5,}\s*")
"""The dots that lead the eye to a page number or a value."""
_PAGE_LEVEL = 1000
"""Below all real headings, so that any of them ends "page N"."""


class Line(NamedTuple):
    """A line of a page, with tabs between cells. Lengths are in points from the bottom left."""

    page: int
    text: str
    size: float
    left: float
    right: float
    baseline: float


def pdf_blocks(path: Path, source: str) -> Iterator[Block]:
    """The headings and paragraphs. Raises `InputError` for a scan or an encrypted file."""
    try:
        document = pypdfium2.PdfDocument(path.read_bytes())
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise InputError("It is encrypted. Save a copy without a password.") from error
        raise
    with document:
        pages = [_rejoined(_lines(document, index)) for index in range(len(document))]
        outline = list(_outline(document))
    if not any(pages):
        raise InputError("It has no text, and may be a scan. Add text with OCR, as ocrmypdf does.")
    if empty := [str(number) for number, lines in enumerate(pages, 1) if not lines]:
        logging.getLogger(__name__).warning(
            f"{source} has no text on {len(empty):,} of its {len(pages):,} pages: "
            f"{', '.join(empty[:10])}{', …' if len(empty) > 10 else ''}. If they are scans, add "
            "text with OCR, as ocrmypdf does."
        )
    sizes: Counter[float] = Counter()
    for line in itertools.chain(*pages):
        sizes[line.size] += len(line.text)
    body_size = sizes.most_common(1)[0][0]
    pages = _without_margins(pages, body_size)
    if len(outline) > 1:
        yield from _blocks(_with_outline(pages, outline))
    else:
        yield from _blocks(_with_large_headings(list(itertools.chain(*pages)), body_size))


def _lines(document: pypdfium2.PdfDocument, index: int) -> Iterator[Line]:
    page = document[index]
    characters = page.get_textpage()
    # One at a time, since the text of a whole page may leave some out and so shift the indices.
    codes = (pdfium.FPDFText_GetUnicode(characters, i) for i in range(characters.count_chars()))
    text = "".join(chr(code) if code <= 0x10FFFF else " " for code in codes)
    for match in re.finditer(f"[^\n{_HYPHEN}]+{_HYPHEN}?", text):
        words = list(re.compile(r"\S+").finditer(text, *match.span()))
        if not words:
            continue
        longest = max(words, key=lambda word: len(word[0]))
        size, baseline = _size_and_baseline(characters, longest.start())
        lefts = [characters.get_charbox(word.start(), loose=True)[0] for word in words]
        rights = [characters.get_charbox(word.end() - 1, loose=True)[2] for word in words]
        line = words[0][0]
        for word, left, right_before in zip(words[1:], lefts[1:], rights, strict=False):
            is_cell = left - right_before > CELL_GAP * size and not LIST_ITEM.fullmatch(line + " ")
            line += ("\t" if is_cell and len(line) > 1 else " ") + word[0]
        line = line.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
        line = _LEADER.sub(" … ", line).strip()
        if line:
            yield Line(index + 1, line, size, lefts[0], rights[-1], baseline)
    page.close()


def _rejoined(pieces: Iterator[Line]) -> list[Line]:
    """The lines, of which PDFium starts a new one at a superscript or a subscript."""
    lines: list[Line] = []
    for piece in pieces:
        last = lines[-1] if lines else None
        if last and abs(_step(last, piece)) < 0.6 and abs(piece.left - last.right) < last.size:
            longer = max(last, piece, key=lambda line: len(line.text))
            space = " " if piece.left - last.right > 0.15 * last.size else ""
            text = last.text + space + piece.text
            lines[-1] = longer._replace(text=text, left=last.left, right=piece.right)
        else:
            lines.append(piece)
    return lines


def _size_and_baseline(characters: Any, index: int) -> tuple[float, float]:
    matrix, x, y = pdfium.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    pdfium.FPDFText_GetMatrix(characters, index, matrix)
    pdfium.FPDFText_GetCharOrigin(characters, index, x, y)
    size = pdfium.FPDFText_GetFontSize(characters, index) * math.hypot(matrix.c, matrix.d)
    return max(round(abs(size), 1), 1), y.value


def _outline(document: pypdfium2.PdfDocument) -> Iterator[tuple[int, Heading]]:
    """The bookmarks, each after the index of its page."""
    for bookmark in document.get_toc():
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        if index is not None and index < len(document):
            yield index, Heading(bookmark.level, bookmark.get_title())


def _without_margins(pages: list[list[Line]], body_size: float) -> list[list[Line]]:
    """The pages without page numbers, and without headers and footers that recur."""
    margins = [line for lines in pages for line in _margin_lines(lines)]
    margins = [line for line in margins if line.size < HEADING_SIZE * body_size]
    counts = Counter(key for line in margins for key in _margin_keys(line))
    repeats = 2 if len(pages) <= 3 else 3
    dropped = {
        line
        for line in margins
        if _PAGE_NUMBER.fullmatch(line.text)
        or any(counts[key] >= repeats for key in _margin_keys(line))
    }
    kept = [[line for line in lines if line not in dropped] for lines in pages]
    return kept if any(kept) else pages


def _margin_lines(lines: list[Line]) -> set[Line]:
    """The few lines at the top and at the bottom that a gap sets apart from the rest."""
    found: set[Line] = set()
    upwards = sorted(lines, key=lambda line: line.baseline)
    for inwards in (upwards, upwards[::-1]):
        for count, (outer, inner) in enumerate(itertools.pairwise(inwards[: MARGIN_LINES + 1]), 1):
            if abs(outer.baseline - inner.baseline) > 2 * outer.size:
                found.update(inwards[:count])
                break
    return found


def _margin_keys(line: Line) -> set[tuple[object, ...]]:
    """What a header has in common with those of other pages: its height, and either its text
    or a number that counts the pages."""
    height = round(line.baseline)
    keys: set[tuple[object, ...]] = {(height, line.text)}
    for number in re.finditer(r"\b\d{1,4}\b", line.text):
        before, after = line.text[: number.start()], line.text[number.end() :]
        offset = int(number[0]) - line.page
        keys.add((height, offset, before, after))
        if (not before and after.startswith("\t")) or (not after and before.endswith("\t")):
            keys.add((height, offset))  # Beside a title that changes with the chapter.
    return keys


def _with_outline(
    pages: list[list[Line]], outline: list[tuple[int, Heading]]
) -> list[Line | Heading]:
    """The lines, with each bookmark in place of the lines that spell it, or else after the
    bookmark before it on its page."""
    bookmarks = defaultdict(list)
    for index, heading in outline:
        bookmarks[index].append(heading)
    items: list[Line | Heading] = []
    for index, lines in enumerate(pages):
        for heading in bookmarks[index]:
            start, end = _find_title(lines, heading.text)
            title = " ".join(line.text for line in lines[start:end]) or heading.text
            items += [*lines[:start], Heading(heading.level, title)]
            lines = lines[end:]
        items += lines
    return items


def _find_title(lines: list[Line], title: str) -> tuple[int, int]:
    """The range of up to three lines that spell `title`, with or without a section's number."""
    wanted = _letters(title)
    for start, count in itertools.product(range(len(lines)), (1, 2, 3)):
        text = " ".join(line.text for line in lines[start : start + count])
        if wanted and _letters(text) == wanted:
            return start, start + count
    return 0, 0


def _letters(title: str) -> str:
    title = re.sub(r"^((Chapter|Appendix|Part) \w+|[A-Z]?[\d.]+)[.:]?\s", "", title)
    return "".join(filter(str.isalnum, title.casefold()))


def _with_large_headings(lines: list[Line], body_size: float) -> list[Line | Heading]:
    """The lines, with each short run in larger type as a heading: the larger, the higher."""
    items: list[Line | Heading] = []
    for (_, size), group in itertools.groupby(lines, key=lambda line: (line.page, line.size)):
        run = list(group)
        text = " ".join(line.text for line in run)
        if size >= HEADING_SIZE * body_size and len(run) <= 3 and re.search(r"[^\W\d]{2}", text):
            items.append(Heading(-round(size), text))
        else:
            items += run
    return items


def _blocks(items: list[Line | Heading]) -> Iterator[Block]:
    """Joins the lines between headings into paragraphs."""
    lines = [item for item in items if isinstance(item, Line)]
    steps = Counter(round(_step(*pair), 1) for pair in itertools.pairwise(lines))
    spacing = next((step for step, _ in steps.most_common() if 1 <= step <= 2.4), 1.2)
    compounds = set(re.findall(r"\b\w+-\w+", " ".join(line.text for line in lines).lower()))
    has_heading, page = False, 0
    for is_heading, group in itertools.groupby(items, key=lambda item: isinstance(item, Heading)):
        run: list[Any] = list(group)
        if is_heading:
            has_heading = True
            yield from run
            continue
        for paragraph in _paragraphs(run, spacing):
            if not has_heading and paragraph[0].page != page:
                page = paragraph[0].page
                yield Heading(_PAGE_LEVEL, f"page {page}")
            yield _paragraph_text(paragraph, compounds)


def _step(before: Line, line: Line) -> float:
    """How far `line` is below the one `before`, in type sizes."""
    return (before.baseline - line.baseline) / max(before.size, line.size)


def _paragraphs(lines: list[Line], spacing: float) -> Iterator[list[Line]]:
    """Groups lines. A gap ends a paragraph, and so does an indent after a sentence. A new page
    or column ends it too, unless a sentence goes on."""
    paragraph = [lines[0]]
    for before, line in itertools.pairwise(lines):
        if "\t" in before.text and "\t" in line.text:
            goes_on = line.page == before.page or line.text.count("\t") == before.text.count("\t")
        elif line.page != before.page or _step(before, line) < -1:
            is_open = before.text[-1].islower() and len(before.text) > 2 * MIN_WRAPPED_WIDTH
            goes_on = is_open or (line.text[0].islower() and not before.text.endswith("."))
        else:
            is_indented = line.left > before.left + line.size and before.text.endswith(".")
            starts_anew = is_indented and not LIST_ITEM.match(before.text)
            goes_on = _step(before, line) < 1.2 * spacing and not starts_anew
        if not goes_on:
            yield paragraph
            paragraph = []
        paragraph.append(line)
    yield paragraph


def _paragraph_text(lines: list[Line], compounds: set[str]) -> str:
    """Writes runs of lines with equally many cells as tables, and unwraps the others."""
    texts = []
    headers: dict[int, list[str]] = {}
    for tabs, group in itertools.groupby(lines, key=lambda line: line.text.count("\t")):
        run = list(group)
        rows = [line.text.split("\t") for line in run]
        if tabs > 1 and (len(run) > 1 or tabs in headers):
            # The header outlasts a wrapped cell, and may be repeated on a new page.
            header = headers.setdefault(tabs, rows[0])
            texts.append(table_text([header, *(row for row in rows if row != header)]))
        elif tabs and len(run) > 1:
            texts.append(table_text(rows))
        else:
            texts.append(_unwrapped(run, compounds))
    return "\n".join(texts).replace("\t", " ").replace(_HYPHEN, "-")


def _unwrapped(lines: list[Line], compounds: set[str]) -> str:
    """Joins each line to a full one before it. A word keeps its hyphen if it is among the
    `compounds`, which the document hyphenates within a line."""
    width = max(line.right - line.left for line in lines)
    text = lines[0].text
    for before, line in itertools.pairwise(lines):
        word = re.split(r"\W", line.text)[0]
        word_width = (line.right - line.left) * (len(line.text.split()[0]) + 1) / len(line.text)
        is_full = before.right - before.left + word_width > 0.85 * width
        is_long = len(before.text) >= MIN_WRAPPED_WIDTH or word.islower()
        is_entry = " … " in before.text or LIST_ITEM.match(line.text)
        if broken := re.search(rf"\b([^\W\d]+)[-\xad{_HYPHEN}]$", before.text):
            is_compound = f"{broken[1]}-{word}".lower() in compounds or not word.islower()
            text = text[:-1] + ("-" if is_compound else "")
        elif is_full and is_long and not is_entry:
            text += space_between(before.text, line.text)
        else:
            text += "\n"
        text += line.text
    return text
