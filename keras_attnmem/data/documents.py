"""From folders and files to passages: finding the files, naming their sources, and the limit."""

import difflib
import hashlib
import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from keras_attnmem import checks
from keras_attnmem.data.document_formats import file_blocks, string_blocks
from keras_attnmem.data.lines import FilePath, check_encoding
from keras_attnmem.data.passages import Block, Passage, cut_passages
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable

MAX_PASSAGES = 100_000
_SHOWN_REASONS = 20
_SHOWN_SOURCES = 5
"""For each reason."""

DocumentData = FilePath | Iterable[FilePath] | Mapping[str, str]
Origins = Mapping[str, str]
"""For each source, a hash of its file's real path, by which the file is known again under any name.
It is empty for a text that was given in Python."""


class Documents(NamedTuple):
    """The passages that were read, and the reason for each source that was `skipped`."""

    passages: list[Passage]
    skipped: dict[str, str]
    origins: Origins


def read_documents(
    data: DocumentData, *, encoding: str = "utf-8", known: Origins | None = None
) -> Documents:
    """Reads text, Markdown, HTML, PDF and .docx files, and cuts them into passages.

    Args:
        data: A path or a list of paths, of files or folders, or a dict from a name to a text.
        encoding: The encoding of text, Markdown and HTML files. Defaults to `"utf-8"`.
        known: The `origins` of the stored documents, whose files keep their sources.

    Raises:
        InputError: If a path does not exist, or there is no passage, or more than `MAX_PASSAGES`.
    """
    check_encoding(encoding)
    passages: list[Passage] = []
    skipped: dict[str, str] = {}
    origins: dict[str, str] = {}
    for source, origin, blocks in _documents(data, encoding, known or {}):
        room = MAX_PASSAGES - len(passages)
        try:
            found = list(itertools.islice(cut_passages(source, blocks), room + 1))
        except InputError as error:
            skipped[source] = str(error)
            continue
        if len(found) > room:
            raise InputError(
                f"The documents have more than {MAX_PASSAGES:,} passages, which is the limit. It "
                f"was passed in {source}. Give fewer documents."
            )
        if not found:
            skipped[source] = "It has no text. If its text is in pictures, convert them with OCR."
        else:
            origins[source] = origin
        passages += found
    if not passages:
        cause = f"Skipped:{_listed(skipped)}" if skipped else "There are no files to read."
        raise InputError(f"No text was found. Give text, Markdown, HTML, PDF or .docx. {cause}")
    if skipped:
        logging.getLogger(__name__).warning(f"Files skipped: {len(skipped):,}.{_listed(skipped)}")
    return Documents(passages, skipped, origins)


def sources_named(data: DocumentData, known: Origins) -> set[str]:
    """The `known` sources that `data` names: by source, by the path of a file, or by a folder
    above them. The files need not exist. Raises `InputError` for a name that fits none."""
    sources, named = set(known), set()
    for name in _names(data):
        found = {name} if name in sources else _sources_at(Path(name), known)
        if not found:
            near = difflib.get_close_matches(name, sources, n=5, cutoff=0)
            advice = f"The nearest sources are: {', '.join(near)}." if near else "There are none."
            raise InputError(f"No document is named {name!r}, or lies under it. {advice}")
        named |= found
    return named


def _documents(
    data: Any, encoding: str, known: Origins
) -> Iterator[tuple[str, str, Iterator[Block]]]:
    """Each source and its origin, with blocks that are read when they are asked for."""
    if isinstance(data, Mapping):
        for name, text in data.items():
            if not isinstance(name, str) or not name or os.path.isabs(name):
                raise checks.refuse("data", "a dict whose keys are names, not absolute paths", name)
            if not isinstance(text, str):
                raise checks.refuse(f"data[{name!r}]", "a string", type(text))
            yield printable(name), "", string_blocks(name, text)
        return
    names = _names(data)
    for name in names:
        if not os.path.exists(name):
            raise InputError(
                f"There is no file or folder {name!r:.300}. Check the path, or give texts as a "
                "dict from a name to a text."
            )
    for path, source in _sources([Path(name) for name in names], known).items():
        yield source, _origin(path), file_blocks(path, source, encoding)


def _names(data: Any) -> list[str]:
    is_list = isinstance(data, Iterable) and not isinstance(data, str)
    names = list(data) if is_list else [data]
    for name in names:
        if not isinstance(name, str | os.PathLike) or name == "":
            expected = "a path, a list of paths, or a dict from a name to a text"
            raise checks.refuse("data", expected, name)
    return [os.fspath(name) for name in names]


def _sources(given: list[Path], known: Origins) -> dict[Path, str]:
    """The source of each file. A new one's is the last few parts of its absolute path."""
    stored = {origin: source for source, origin in known.items()}
    depths: dict[Path, int] = {}
    seen: set[str] = set()
    for path in given:
        start = Path(os.path.abspath(path))
        typed = 1 if path.anchor or ".." in path.parts else len(path.parts)
        for file in _files(start, seen):
            depth = typed + len(file.parts) - len(start.parts)
            # After a move, /new/manuals/faq.md is still manuals/faq.md.
            longer = (n for n in range(len(file.parts) - 1, depth, -1) if _tail(file, n) in known)
            depths[file] = next(longer, depth)
    kept = {file: stored[origin] for file in depths if (origin := _origin(file)) in stored}
    while True:
        sources = {file: _tail(file, depth) for file, depth in depths.items()} | kept
        counts = Counter(sources.values())
        shared = [file for file in sources if counts[sources[file]] > 1 and file not in kept]
        if all(depths[file] >= len(file.parts) for file in shared):
            return sources
        for file in shared:
            depths[file] += 1


def _origin(file: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:16]


def _files(path: Path, seen: set[str]) -> Iterator[Path]:
    """The files at or under `path`, in order, but for those whose real paths were `seen`."""
    real = os.path.realpath(path)
    if real in seen:
        return
    seen.add(real)
    if not os.path.isdir(path) or not os.access(path, os.R_OK | os.X_OK):
        yield path
        return
    for child in sorted(path.iterdir()):
        leads_up = child.is_symlink() and Path(real).is_relative_to(os.path.realpath(child))
        if not child.name.startswith((".", "~$")) and not leads_up:
            yield from _files(child, seen)


def _tail(path: Path, count: int) -> str:
    return printable("/".join(path.parts[1:][-count:]))


def _sources_at(path: Path, known: Origins) -> set[str]:
    """The known sources that start with `path`, or were read from it or from a file under it."""
    here = {_origin(file) for file in (path, *_files(path, set()))}
    found = set()
    for source, origin in known.items():
        parts = PurePosixPath(source).parts
        deleted = (_origin(path.joinpath(*parts[first:])) for first in range(len(parts)))
        is_named = bool(path.parts) and parts[: len(path.parts)] == path.parts
        if is_named or origin in here or origin in deleted:
            found.add(source)
    return found


def _listed(skipped: dict[str, str]) -> str:
    """One line for each reason, the rarest first, so that many pictures do not hide one scan."""
    by_reason: dict[str, list[str]] = {}
    for source, why in skipped.items():
        by_reason.setdefault(why, []).append(source)
    lines = []
    for why, sources in sorted(by_reason.items(), key=lambda item: len(item[1])):
        others = len(sources) - _SHOWN_SOURCES
        more = f" and {others:,} more" if others > 0 else ""
        lines.append(f"\n  {', '.join(sources[:_SHOWN_SOURCES])}{more}: {why}")
    if len(lines) > _SHOWN_REASONS:
        lines[_SHOWN_REASONS:] = ["\n  …and others."]
    return printable("".join(lines))
