"""From a file in each format to its headings and paragraphs.

An `InputError` here is the reason why one file is skipped. Each library loads on first use.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from keras_attnmem.data.document_text import text_blocks
from keras_attnmem.data.lines import marked_encoding, wrong_encoding
from keras_attnmem.data.passages import Block
from keras_attnmem.errors import InputError, reason

MAX_DOCUMENT_BYTES = 500_000_000
"""Of a PDF or a .docx, which may be mostly pictures."""
MAX_TEXT_BYTES = 50_000_000
"""Of a text, Markdown or HTML file, and of a .docx unpacked without its pictures."""

PLAIN_TEXT = (".txt", ".text", ".rst", "")
MARKDOWN = (".md", ".markdown")
HTML = (".html", ".htm", ".xhtml")
_INLINE_TAG = re.compile(
    r"<!--|</?(a|abbr|b|br|code|del|em|font|i|img|ins|kbd|li|mark|ol|p|small|span|strong|sub|sup"
    r"|u|ul)[\s/>]",
    re.IGNORECASE,
)


def file_blocks(path: Path, source: str, encoding: str) -> Iterator[Block]:
    """The headings and paragraphs of a file, in the format that its suffix names."""
    suffix = path.suffix.lower()
    if suffix not in (*PLAIN_TEXT, *MARKDOWN, *HTML, ".pdf", ".docx"):
        raise InputError(
            f"The format {suffix} is not read. Save it as .txt, .md, .html, .pdf or .docx."
        )
    try:
        limit = MAX_DOCUMENT_BYTES if suffix in (".pdf", ".docx") else MAX_TEXT_BYTES
        if path.stat().st_size > limit:
            raise InputError(f"It is over {limit:,} bytes. Split it into smaller files.")
        if not path.is_file():
            raise InputError("It is not a regular file. Save its text to one.")
        if suffix == ".pdf":
            from keras_attnmem.data.document_pdf import pdf_blocks

            yield from pdf_blocks(path, source)
        elif suffix == ".docx":
            from keras_attnmem.data.document_word import word_to_html

            yield from _html_blocks(word_to_html(path, MAX_TEXT_BYTES))
        else:
            yield from string_blocks(path.name, _decoded(path.read_bytes(), encoding))
    except (InputError, ImportError):
        raise
    except OSError as error:
        raise InputError(f"It cannot be read: {reason(error)}.") from error
    except Exception as error:  # The parsers raise errors of all kinds on a damaged file.
        raise InputError(
            f"It is damaged, or not a {suffix} file. Open it and save it again."
        ) from error


def string_blocks(name: str, text: str) -> Iterator[Block]:
    """The headings and paragraphs of a text: Markdown or HTML if its `name` says so."""
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    suffix = PurePath(name).suffix.lower()
    if suffix in MARKDOWN:
        return _html_blocks(_markdown_to_html(text))
    return _html_blocks(text) if suffix in HTML else text_blocks(text)


def _decoded(content: bytes, encoding: str) -> str:
    try:
        text = content.decode(marked_encoding(content, encoding))
    except UnicodeError as error:
        raise wrong_encoding("It", encoding) from error
    if "\0" in text:
        raise InputError(f"It has a NUL character, so it is not {encoding} text. Save it as UTF-8.")
    return text


def _html_blocks(page: str) -> Iterator[Block]:
    from keras_attnmem.data.document_html import html_blocks

    try:
        yield from html_blocks(page)
    except RecursionError as error:
        raise InputError("Its elements are nested too deeply. Close its open tags.") from error


def _markdown_to_html(text: str) -> str:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.admon import admon_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin

    parser = MarkdownIt("js-default", {"html": True})
    parser.add_render_rule("html_inline", _tag_or_text)
    return parser.use(front_matter_plugin).use(admon_plugin).render(text)


def _tag_or_text(_: Any, tokens: list[Any], index: int, *others: Any) -> str:
    """Within a paragraph, `<hostname>` or `<title>` is a word, and hides nothing."""
    tag = tokens[index].content
    return tag if _INLINE_TAG.match(tag) else html.escape(tag)
