"""The headings and paragraphs of HTML, to which Markdown and Word files are first converted."""

import re
from collections.abc import Iterator

import lxml.etree
import lxml.html
from lxml.html import HtmlElement

from keras_attnmem.data.document_text import space_between, table_text
from keras_attnmem.data.passages import Block, Heading

MAX_TABLE_COLUMNS = 100
"""The most columns that one cell may span."""

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_LISTS = ("ul", "ol", "dl")
_BLOCKS = set(
    "address article aside blockquote body caption center dd details div dt fieldset figcaption "
    "figure footer form header hr legend li main option p section summary table td th tr".split()
).union(_LISTS)
_UNSEEN_TAGS = set("del iframe nav noscript s script strike style svg template title".split())
_UNSEEN_ROLES = {"navigation", "search", "contentinfo", "doc-backlink"}
_UNSEEN_CLASSES = set(
    "breadcrumb breadcrumbs footnote-backref headerlink nav nav-panel navbar navfooter navheader "
    "navigation skip-link".split()
)
_UNSEEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_LINE_BREAK = "\u2028"
"""Stands for `<br>`, while the line breaks of the source are still in the text."""


def html_blocks(html: str) -> Iterator[Block]:
    """The headings and paragraphs that a browser would show, without navigation."""
    # A browser also shows what follows these tags.
    html = re.sub(r"</(body|html)\s*>", "", html, flags=re.IGNORECASE)
    parser = lxml.html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    root = lxml.etree.fromstring(html.encode(errors="replace"), parser)
    if root is None:
        return
    if root.find(".//h1") is None:
        yield Heading(0, root.findtext("head/title", ""))
    for element in list(root.iterfind("*//*")):
        if _is_unseen(element):
            element.clear(keep_tail=True)
            element.tag = "span"
    for form in root.xpath("//tr/form"):  # It would stand between a row and its cells.
        form.drop_tag()
    yield from _blocks(root)


def _is_unseen(element: HtmlElement) -> bool:
    is_hidden = "hidden" in element.attrib or _UNSEEN_STYLE.search(element.get("style", ""))
    has_unseen_class = not _UNSEEN_CLASSES.isdisjoint(element.get("class", "").split())
    return (
        element.tag in _UNSEEN_TAGS
        or (bool(is_hidden) and not _unfolds(element))
        or element.get("role") in _UNSEEN_ROLES
        or (has_unseen_class and not element.xpath(".//p[not(.//a)]"))
        or (element.tag == "a" and element.text_content().strip() in ("¶", "#", "§", "↑"))
    )


def _unfolds(element: HtmlElement) -> bool:
    """Whether a click would show it, as it does a tab, or the answer under a question."""
    opener = element.getprevious()
    has_opener = opener is not None and any(
        x is not None for x in opener.iter("button", *_HEADINGS)
    )
    is_panel = element.get("role") == "tabpanel" or element.get("hidden") == "until-found"
    return has_opener or is_panel


def _blocks(element: HtmlElement) -> Iterator[Block]:
    """The blocks within an element. Text between blocks is a paragraph."""
    pieces: list[str] = []
    for item in _contents(element):
        if isinstance(item, str):
            pieces.append(item)
            continue
        yield from _paragraphs(pieces)
        pieces = []
        if item.tag in _HEADINGS:
            yield Heading(int(item.tag[1]), _one_line(item))
        elif item.tag == "pre":
            yield "".join(_code(item)).replace(_LINE_BREAK, "\n").strip("\n")
        elif item.tag in _LISTS and not _has_headings(item):
            yield "\n".join(_list_lines(item))
        elif item.tag == "table" and _is_data_table(item):
            yield _table(item)
        else:
            yield from _blocks(item)
    yield from _paragraphs(pieces)


def _contents(element: HtmlElement) -> Iterator[str | HtmlElement]:
    """The texts and the block elements within an element, through any inline elements."""
    yield element.text or ""
    for child in element:
        if child.tag in _BLOCKS or child.tag in (*_HEADINGS, "pre"):
            yield child
        elif child.tag == "br":
            yield _LINE_BREAK
        elif child.tag == "sup":  # 10⁶ is not 106, nor is $500¹ $5001.
            yield child.text_content().translate(_RAISED)
        elif child.tag == "img" and element.tag in ("td", "th"):  # Such as a tick.
            yield f" {child.get('alt', '')} "
        else:
            yield from _contents(child)
        yield child.tail or ""


def _code(element: HtmlElement) -> Iterator[str]:
    for item in _contents(element):
        yield item if isinstance(item, str) else "".join(_code(item)) + "\n"


def _paragraphs(pieces: list[str]) -> Iterator[str]:
    """Inline text with its spaces collapsed. Two `<br>` in a row end a paragraph."""
    text = re.sub(r"(?<=(.))\n(?=(.))", _for_line_end, "".join(pieces))
    lines = [" ".join(line.split()) for line in text.split(_LINE_BREAK)]
    for paragraph in "\n".join(lines).split("\n\n"):
        if paragraph.strip():
            yield paragraph.strip()


def _for_line_end(match: re.Match[str]) -> str:
    return space_between(match[1], match[2])


def _texts(element: HtmlElement) -> list[str]:
    return [block if isinstance(block, str) else block.text for block in _blocks(element)]


def _one_line(element: HtmlElement) -> str:
    return " ".join(" ".join(_texts(element)).split())


def _has_headings(element: HtmlElement) -> bool:
    return next(element.iter(*_HEADINGS), None) is not None


def _list_lines(element: HtmlElement) -> list[str]:
    """The lines of a list. Those of an ordered list keep their numbers."""
    start = element.get("start", "1")
    number = int(start) if start.isdecimal() else 1
    lines: list[str] = []
    for item in _contents(element):
        if isinstance(item, str):
            lines += _paragraphs([item])
            continue
        text = "\n".join(filter(None, _texts(item)))
        if element.tag == "ol" and item.tag == "li" and text:
            text = f"{number}. {text}"
            number += 1
        lines.append(text)
    return list(filter(None, lines))


def _is_data_table(table: HtmlElement) -> bool:
    """False of a table that lays out a page, or frames a note."""
    has_columns = table.xpath("(tr|*/tr)/*[2]")
    is_nested = table.find(".//table") is not None and not table.xpath("(tr|*/tr)/th")
    has_stray_text = table.xpath("(.|tr|tbody|tbody/tr)/text()[normalize-space()]")
    return bool(has_columns) and not (is_nested or has_stray_text or _has_headings(table))


def _table(table: HtmlElement) -> str:
    """The caption and the rows. A cell that spans rows or columns is repeated in each."""
    lines = [_one_line(caption) for caption in table.findall("caption")]
    elements = table.xpath("tr|*/tr")
    grid: list[dict[int, str]] = [{} for _ in elements]
    for index, element in enumerate(elements):
        column = 0
        for cell in element.xpath("td|th"):
            while column in grid[index]:
                column += 1
            text, width = _one_line(cell), min(_span(cell, "colspan"), MAX_TABLE_COLUMNS)
            for row in grid[index : index + _span(cell, "rowspan")]:
                row.update(dict.fromkeys(range(column, column + width), text))
    rows: list[list[str]] = []
    header_rows = 0
    for element, row in zip(elements, grid, strict=True):
        cells = [row.get(column, "") for column in range(max(row, default=-1) + 1)]
        if not any(cells):
            continue
        if len(element.xpath("td|th")) == 1 and len(set(cells)) == 1:  # A title across the table.
            if rows:
                rows.append(cells[:1])
            else:
                lines.append(cells[0])
            continue
        if header_rows == len(rows) and _is_header(element, is_first=not rows):
            header_rows += 1
        rows.append(cells)
    return "\n".join([*lines, table_text(rows, header_rows)]).strip()


def _span(cell: HtmlElement, name: str) -> int:
    value = cell.get(name, "1")
    return max(int(value), 1) if value.isdecimal() else 1


def _is_header(row: HtmlElement, is_first: bool) -> bool:
    """Whether a row is marked as a header, or is the first and all in bold."""
    if row.getparent().tag == "thead":
        return True
    if not is_first and row.xpath("count(th) = 1 and th/following-sibling::td"):
        return False  # A row's own heading, with nothing beside it.
    plain = "td//text()[normalize-space()]"
    return not row.xpath(plain + "[not(ancestor::b or ancestor::strong)]" if is_first else plain)
