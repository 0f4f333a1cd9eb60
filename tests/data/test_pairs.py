import contextlib
import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem import InputError
from keras_attnmem.data import read_pairs
from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.data.pairs import as_pairs
from tests.helpers import INPUTS


def texts(pairs):
    return [(source, target) for source, target, *_ in pairs]


def test_quotes_and_null_words_are_text_and_a_third_column_is_ignored():
    pairs = texts(read_pairs(INPUTS / "pairs-quotes.tsv"))
    assert len(pairs) == 4 and pairs[0][0] == '"Wait, he said.' and pairs[3] == ("NA", "null")
    assert texts(read_pairs(INPUTS / "pairs-third-column.tsv")) == [
        ("Go.", "Va !"),
        ("Run.", "Cours !"),
    ]


def test_aligned_files_stay_aligned_and_say_what_was_skipped(caplog):
    pairs = read_pairs(INPUTS / "aligned.en", INPUTS / "aligned.fr")
    assert [pair.target for pair in pairs] == ["Une ligne.", "Une tabulation.", "La dernière."]
    assert pairs[1].source == "A tab\there." and "Skipped 1 " in caplog.text
    with pytest.raises(InputError, match=r"aligned.en has 4 lines and .*aligned-short.fr has 3"):
        read_pairs(INPUTS / "aligned.en", INPUTS / "aligned-short.fr")


def test_every_way_to_give_pairs_gives_the_same(tmp_path):
    pairs, saved = (
        [("Tea?", "Thé ?"), ("No.", "Non.")],
        "\ufeffTea?\tThe\u0301 ?\r\nNo.\tNon.\r\n\r\n",
    )
    (tmp_path / "p.gz").write_bytes(gzip.compress(saved.encode()))
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.writestr("_about.txt", "Credits")
        archive.writestr("fra.txt", saved)
    (tmp_path / "en").write_text("Tea?\nNo.")
    (tmp_path / "fr").write_text("Thé ?\nNon.\n\n", encoding="utf-8")
    dataset = tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*pairs, strict=True))))
    whole = tf.data.Dataset.from_tensor_slices(pairs)
    dicts = [{"source": a, "target": b} for a, b in pairs]
    files = tmp_path / "p.gz", tmp_path / "p.zip", [tmp_path / "en", tmp_path / "fr"]
    for data in (
        *files,
        pairs,
        dicts,
        dataset,
        dataset.batch(2),
        np.array(pairs),
        whole,
        whole.batch(2),
    ):
        assert texts(as_pairs(data)) == pairs


THREE = [
    ("Good morning.", "Bonjour."),
    ("I am late.", "Je suis en retard."),
    ("It rains.", "Il pleut."),
]


@pytest.fixture
def read(tmp_path):
    def read(name, text, source=None, target=None):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_pairs(tmp_path / name, source_column=source, target_column=target)

    return read


def test_headings_an_index_and_a_carriage_return_are_no_text():
    for names in (
        ["pairs-headings.tsv"],
        ["pairs-index.tsv"],
        ["aligned-cr.en", "aligned-cr.fr"],
    ):
        assert read_pairs(*(INPUTS / name for name in names)) == THREE
    for columns in (("en", "FR"), ("2", "3")):
        assert texts(as_pairs(INPUTS / "pairs-index.tsv", columns=columns)) == THREE


def test_ids_are_refused_but_numbers_may_be_sources(read):
    with pytest.raises(InputError, match="column 1 holds .*--source-column 2 --target-column 4"):
        read_pairs(INPUTS / "pairs-ids.tsv")
    assert read_pairs(INPUTS / "pairs-ids.tsv", source_column="2", target_column="4") == THREE
    for name, text in [("a.tsv", "id\ten\tfr\n1\ta\tb\n2\tc\td"), ("a.csv", "n,en,fr\n1,a,b")]:
        with pytest.raises(InputError, match="column 1 holds numbers"):
            read(name, text)
    for note in ("", "\tCC-BY #1", "\t5"):
        text = f"17\tseventeen{note}\n2\ttwo{note}\n"
        assert read("a.tsv", text) == [("17", "seventeen"), ("2", "two")]
        assert read("a.tsv", f"{text}3\tthree{note}")[2] == ("3", "three")


def test_words_that_are_headings_may_be_in_a_sentence_or_a_pair(read):
    text = "Hi\tSalut\nThe name, source, target, and date.\tLe nom\nYes, sir, we can, now\tOui"
    assert len(read("a.tsv", text)) == 3
    assert len(read("a.tsv", "dog\tchien\nsource\ttarget\ncat\tchat", "1", "2")) == 3
    assert len(read("a.tsv", "source\ttarget\nsources\ttargets\ncat\tchat")) == 2
    assert read("a.jsonl", '{"source": "tgt", "target": "src"}') == [("tgt", "src")]


def test_tables_of_every_format(read, tmp_path, caplog):
    assert read_pairs(INPUTS / "pairs.csv")[1] == ('Say "yes".', "Dis « oui ».")
    book = openpyxl.Workbook()
    for row in [("id", "Target", "Source"), *((7, b, a) for a, b in THREE)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_pairs(tmp_path / "a.xlsx") == THREE
    objects = "\n".join(json.dumps({"fr": b, "en": a}) for a, b in THREE)
    assert read("a.jsonl", objects, "en", "fr") == THREE
    assert read("a.txt", "Source;Target\na, b;c\n") == [("a, b", "c")]
    assert read("a.csv", '1,"a, b",c\n2,d,e\n', "3", "2") == [("c", "a, b"), ("e", "d")]
    assert read("a.csv", "en,fr\na,b\n") == [("a", "b")]
    assert "--source-column 1 --target-column 2" in caplog.text


def test_quotation_marks_between_tabs_are_text_unless_a_table_is_quoted(read):
    row = '"Say ""a""."\t"b"\n'
    assert read("a.tsv", 'Go.\tVa !\n"Hi."\t"Salut."\n')[1] == ('"Hi."', '"Salut."')
    with pytest.raises(InputError, match="is quoted as a spreadsheet"):
        read("a.tsv", row + '5" disk\td')
    assert read("a.tsv", row + 'A "c" or "d".\t"e" f')[0] == ('"Say ""a""."', '"b"')
    assert read("a.tsv", row, "1", "2") == [('Say "a".', "b")]
    with pytest.raises(InputError, match="--source-column, --target-column.*--source-column 1"):
        read_pairs(INPUTS / "pairs-excel-tabs.txt")
    named = read_pairs(INPUTS / "pairs-excel-tabs.txt", source_column="English")
    assert named == [("Hello, friend.", "Bonjour, ami."), ('He said "no".', 'Il a dit "non".')]
    assert read("a.tsv", "source\ttarget\n" + row) == [('Say "a".', "b")]
    typed = (INPUTS / "pairs-quotes.tsv").read_text(encoding="utf-8")
    assert read("a.tsv", "source\ttarget\n" + typed) == read("a.tsv", typed)


@pytest.mark.parametrize(
    ("name", "text", "columns", "message"),
    [
        ("a.tsv", "a\tb", ("en", "fr"), "line 1: no column is headed 'en'"),
        ("a.tsv", "a\tb", ("1", "3"), "none has the number 3"),
        ("a.tsv", "a\tb", ("2", None), "two different numbers"),
        ("a.tsv", "a\tb", ("0", "1"), "numbers from 1"),
        ("a.tsv", "a\tb", ("en", "2"), "two headings"),
        ("a.tsv", "a\tb", (1, 2), "`source_column`"),
        ("a.tsv", "source\ttarget\na\tb\ntgt\tsrc\nc\td", (), "in row 1 and in row 3"),
        ("a.csv", "source,target\na, b,c", (), "line 2: has 3 cells"),
        ("a.jsonl", '{"fr": "b", "en": "a"}', (), "--source-column"),
    ],
)
def test_columns_that_cannot_be_picked(read, name, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(name, text, *columns)


def test_mistakes_are_named(tmp_path):
    (tmp_path / "a").write_text("Go.\tVa !\nNo tab\n")
    (tmp_path / "b.zip").write_text("not a zip")
    pairs = INPUTS / "pairs-quotes.tsv"
    for data, message in [
        (tmp_path / "a", "line 2: has no tab"),
        (tmp_path / "b.zip", "Cannot read"),
        ([INPUTS / "strings.en.json", INPUTS / "strings.fr.json"], "is JSON, not aligned lines"),
        ([pairs, pairs], "Join files of pairs"),
        ([("a", "b"), ("c",)], r"data\[1\]: expected source and target"),
        ([("a", 3)], "the target must be text"),
        ([], "no pair"),
    ]:
        with pytest.raises(InputError, match=message):
            as_pairs(data)


@given(content=st.binary(max_size=40) | st.text("ab\t\n\r ").map(str.encode))
def test_any_file_gives_pairs_or_our_own_error(content, tmp_path_factory):
    file = tmp_path_factory.mktemp("fuzz") / "pairs"
    file.write_bytes(content)
    with contextlib.suppress(InputError):
        assert all(pair.source and pair.target for pair in read_pairs(file))


@given(st.integers(0, 99), st.integers(1, 40))
def test_length_batches_hold_each_row_once_within_the_budget(seed, batch_size):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 30, (2, 200))
    sampler = LengthBatches(lengths, batch_size)
    batches = sampler.sample(rng)
    assert len(batches) == len(sampler) and sorted(np.concatenate(batches)) == list(range(200))
    for rows in batches:
        work = len(rows) * lengths[:, rows].max(axis=1).sum()
        assert len(rows) == 1 or work <= 1.1 * batch_size * lengths.mean(axis=1).sum()
