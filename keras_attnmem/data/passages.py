"""Cutting a document's headings and paragraphs into passages."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# All in characters.
MAX_PASSAGE_LENGTH = 1500
STANDALONE_LENGTH = 400
"""A paragraph of this length is a passage of its own."""
JOINED_LENGTH = 800
"""Shorter paragraphs are joined up to this length."""
PART_LENGTH = 1000
"""A paragraph that is too long for one passage is cut into parts of this length."""
MAX_HEADING_LENGTH = 200
"""Anything longer is a paragraph in a heading's type."""

_SENTENCE_END = re.compile(
    r"""(?<!^\d)(?<!^\d\d) [.!?؟।] ["'”’»)\]]* \s+ (?![\sa-z])  # But for a list's numbers.
      | [。！？] [”’」』）]* \s*
      | \n \s*""",
    re.VERBOSE | re.MULTILINE,
)
_TABLE_ROW = re.compile(r"^[^;\n]{1,200}; [^:;\n]{1,200}: ", re.MULTILINE)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ud800-\udfff\ufffe\uffff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class Passage(NamedTuple):
    """A piece of a document, with the chain of headings above it, joined by " > "."""

    source: str
    heading: str
    text: str


class Heading(NamedTuple):
    """A heading, which lasts until the next one whose `level` is no greater."""

    level: int
    text: str


Block = Heading | str
"""A heading or a paragraph. A list, a table or a piece of code is one paragraph of many lines."""


def cut_passages(source: str, blocks: Iterable[Block]) -> Iterator[Passage]:
    """The passages of one document, in order."""
    for heading, section in itertools.groupby(_under_headings(blocks), key=lambda pair: pair[0]):
        for text in _passage_texts(paragraph for _, paragraph in section):
            yield Passage(source, heading, text)


def _under_headings(blocks: Iterable[Block]) -> Iterator[tuple[str, str]]:
    """Each paragraph after its chain of headings. A heading with nothing under it is its own
    paragraph."""
    above: list[Heading] = []
    chain, is_empty = "", False
    for block in blocks:
        text = _cleaned(block.text if isinstance(block, Heading) else block)
        if not text:
            continue
        if isinstance(block, str) or len(text) > MAX_HEADING_LENGTH:
            yield chain, text
            is_empty = False
            continue
        if is_empty and block.level <= above[-1].level:
            yield chain, above[-1].text
        above = [heading for heading in above if heading.level < block.level]
        above.append(Heading(block.level, " ".join(text.split())))
        chain, is_empty = " > ".join(heading.text for heading in above), True
    if is_empty:
        yield chain, above[-1].text


def _cleaned(text: str) -> str:
    text = _INVISIBLE.sub("", text).replace("\xa0", " ")
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", text).strip()


def _passage_texts(paragraphs: Iterable[str]) -> Iterator[str]:
    """Each row of a table stands alone, under its caption, or a reader would mix the rows up."""
    for is_table, group in itertools.groupby(paragraphs, _is_table):
        if not is_table:
            yield from _fitted(group)
            continue
        for first, *rows in (table.split("\n") for table in group):
            is_caption = not _TABLE_ROW.match(first) and len(first) <= MAX_HEADING_LENGTH
            for row in [f"{first}\n{row}" for row in rows] if is_caption else [first, *rows]:
                yield from _fitted([row])


def _is_table(paragraph: str) -> bool:
    """Whether most lines are rows, such as `Model: X200; Weight: 3 kg`."""
    return 2 * len(_TABLE_ROW.findall(paragraph)) > paragraph.count("\n") + 1 > 1


def _fitted(paragraphs: Iterable[str]) -> Iterator[str]:
    """Joins short paragraphs and cuts long ones. One that ends in a colon stays with the next."""
    text, room = "", 0
    for paragraph in paragraphs:
        introduces = paragraph.endswith((":", "："))
        stands_alone = len(paragraph) >= STANDALONE_LENGTH and not introduces
        is_introduced = text.endswith((":", "："))
        if text and len(paragraph) < room and (is_introduced or not stands_alone):
            text += "\n" + paragraph
        elif is_introduced and len(paragraph) > MAX_PASSAGE_LENGTH:
            yield from _parts(text + "\n" + paragraph)
            text = ""
        else:
            if text:
                yield text
            text = paragraph
        if len(text) > MAX_PASSAGE_LENGTH:
            yield from _parts(text)
            text = ""
        if introduces:
            room = MAX_PASSAGE_LENGTH - len(text)
        else:
            room = 0 if stands_alone else JOINED_LENGTH - len(text)
    if text:
        yield text


def _parts(paragraph: str) -> Iterator[str]:
    """Parts that each start with the last sentence of the one before, unless that is long."""
    part, last = "", ""
    for sentence in _sentences(paragraph):
        if len(part) + len(sentence) > PART_LENGTH and len(part) >= STANDALONE_LENGTH:
            yield part.strip()
            part = last if len(last) < STANDALONE_LENGTH else ""
        part = (part + sentence).lstrip()
        last = sentence
    if part:
        yield part.strip()


def _sentences(paragraph: str) -> Iterator[str]:
    """The sentences and lines, with the spaces after them. Those longer than a part are cut at a
    space, or else anywhere."""
    start = 0
    ends = (match.end() for match in _SENTENCE_END.finditer(paragraph))
    for end in itertools.chain(ends, [len(paragraph)]):
        while end - start > PART_LENGTH:
            up_to_space = re.match(r".*\s", paragraph[start : start + PART_LENGTH], re.DOTALL)
            cut = start + (up_to_space.end() if up_to_space else PART_LENGTH)
            yield paragraph[start:cut]
            start = cut
        if end > start:
            yield paragraph[start:end]
        start = end
