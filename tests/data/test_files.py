"""What holds for every reader."""

import logging
import os
import tarfile

import pytest

from keras_attnmem import InputError
from keras_attnmem.constants import CORPUS_SYMBOLS
from keras_attnmem.data import lines, read_dialogs, read_pairs, read_stories, read_table
from keras_attnmem.data.corpus import as_lines
from keras_attnmem.data.dialogs import as_candidates, as_facts
from keras_attnmem.models.arpa import arpa_file, read_arpa
from tests.helpers import INPUTS


def read_words(path):
    return read_arpa(path, CORPUS_SYMBOLS, "utf-8")[1]


READERS = [
    (read_stories, "1 A.\n2 Who?\tA\n", "1. The first: 'A.' → 'Who?' → 'A'"),
    (read_pairs, "a\tb\nc\td\n", "2. The first: 'a' → 'b'"),
    (read_table, "message,response\na,b\n", "1. The first: 'a' → 'b'"),
    (read_dialogs, "1 hi\thello\n2 bye\tbye\n", "2. The first: 'hi' → 'hello'"),
    (as_candidates, "yes\nno\n", "2. The first: 'yes'"),
    (as_facts, "a b c\n", "1. The first: 'a' → 'b' → 'c'"),
    (as_lines, "\x1b" + "茶" * 500 + "\n\nb\n", f"2. The first: '\\x1b{'茶' * 99}…'"),
    (read_words, (INPUTS / "model-no-unk.arpa").read_text(), "6. The first: '<s>'"),
]
every_reader = pytest.mark.parametrize(
    ("read", "text", "summary"), READERS, ids=[read.__name__ for read, *_ in READERS]
)


@every_reader
def test_one_line_says_what_was_read(read, text, summary, tmp_path, caplog):
    caplog.set_level(logging.INFO, "keras_attnmem")
    (file := tmp_path / "file").write_text(text, encoding="utf-8")
    read(file)
    (message,) = caplog.messages
    assert message.endswith(f"{file}: {summary}")


@every_reader
def test_compression_and_line_ends_change_nothing(read, text, summary, tmp_path):
    (tmp_path / "file").write_text(text, encoding="utf-8")
    for (suffix, opener), end in zip(lines.OPENERS.items(), ("\n", "\r\n", "\r"), strict=True):
        with opener(packed := tmp_path / f"file{suffix}", "wb") as file:
            file.write(text.replace("\n", end).encode())
        assert read(packed) == read(tmp_path / "file")
        packed.write_text(text, encoding="utf-8")
        with pytest.raises(InputError, match="Cannot read"):
            read(packed)


@every_reader
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_needs_no_option(read, text, summary, encoding, tmp_path):
    (tmp_path / "file").write_text(text, encoding="utf-8")
    (tmp_path / "wide").write_text("\ufeff" + text, encoding=encoding)
    assert read(tmp_path / "wide") == read(tmp_path / "file")


@every_reader
def test_a_format_that_is_not_read_is_named(read, text, summary, tmp_path):
    for name, kind in [("a.yaml", "YAML"), ("a.XML", "XML"), ("a.pdf.gz", "PDF")]:
        (tmp_path / name).write_text("- question: a\n  answer: b\n")
        with pytest.raises(InputError, match=f"{name} is {kind}, "):
            read(tmp_path / name)


@every_reader
def test_a_file_over_the_limit_is_refused_before_it_is_read(read, text, summary, tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.truncate(lines.MAX_FILE_BYTES + 1)  # Its NULs would be refused if they were read.
    with pytest.raises(InputError, match="is over 1,000,000,000 bytes"):
        read(tmp_path / "file")


@every_reader
def test_nuls_and_tar_archives_are_refused(read, text, summary, tmp_path):
    (file := tmp_path / "file").write_bytes(text.replace("茶", "").encode("utf-16-le"))
    with pytest.raises(InputError, match="file, line 1: has a NUL.*--encoding utf-16"):
        read(file)
    for name, message in [("a.tar.gz", "tar archive"), ("a.tgz", "tar archive"), ("a.gz", "NUL")]:
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            archive.add(file, "file")
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("limit", range(5, 12))
def test_lines_keep_their_numbers_across_blocks(limit, end, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", limit)
    texts = ["a", "", "bcdef", "x" * limit, "", "", "gh", "i"] * 3
    (file := tmp_path / "file").write_bytes(end.join(texts).encode())
    assert list(lines.read_lines(file)) == list(enumerate(texts, 1))
    assert lines.read_sentences(file) == texts
    file.write_bytes(end.join([*texts, "x" * (limit + 1), "y"]).encode())
    with pytest.raises(InputError, match="line 25: is over"):
        list(lines.read_lines(file))


def test_a_lone_carriage_return_does_not_end_a_sentence():
    assert as_lines(INPUTS / "aligned-cr.en")[0] == "Good morning."
    assert len(as_candidates(INPUTS / "aligned-cr.fr")) == 3


def test_json_is_no_corpus(tmp_path):
    for name, text in [("a.txt", '{"text": "a"}\n' * 2), ("a.json", '[\n "a",\n "b"\n]')]:
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match=f"{name} is JSON"):
            as_lines(tmp_path / name)
    (tmp_path / "a.txt").write_text("{}\n{ a b }\n17\n")
    assert len(as_lines(tmp_path / "a.txt")) == 3


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs pipes with names")
@pytest.mark.parametrize(("read", "count"), [(as_lines, 2), (read_pairs, 1)])
def test_a_pipe_is_read_once(read, count):
    reading, writing = os.pipe()
    with open(writing, "w") as file:
        file.write("source\ttarget\na\tb\n")
    with open(reading):
        assert not arpa_file(f"/dev/fd/{reading}") and len(read(f"/dev/fd/{reading}")) == count


def test_a_cell_may_be_as_long_as_a_line(tmp_path):
    (file := tmp_path / "a.csv").write_text("message,response\na," + "b" * 900_000)
    assert len(read_table(file)[0].response) == 900_000
    file.write_text('message,response\na,"' + ("b" * 900_000 + "\n") * 2 + '"')
    with pytest.raises(InputError, match="line 2: .*1000000"):
        read_table(file)
