import io
import os
import shutil
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from keras_attnmem.data import document_formats, documents
from keras_attnmem.data.documents import read_documents, sources_named
from keras_attnmem.data.passages import MAX_PASSAGE_LENGTH, Heading, Passage, cut_passages
from keras_attnmem.errors import InputError

MARKDOWN = """---
author: Nobody
---
# Printer

Press **Start**, as [the guide](guide.md)
says. <!-- A comment. -->

## Models

| Model | Weight |
|---|---|
| X200 | 3 kg |

## Setup

3. Unpack the café's printer.
4. Plug it in.

```sh
lp -d x200
  lpq
```

## Notes
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content="Some text."):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def write_pdf(name, pages, bookmarks=(), **options):
    """A page is a list of (height, type size, text), with tabs between cells."""
    canvas = Canvas(name, **options)
    for index, lines in enumerate(pages):
        for height, size, text in lines:
            canvas.setFont("Helvetica", size)
            for column, cell in enumerate(text.split("\t")):
                canvas.drawString(72 + 120 * column, height, cell)
        for page, level, title in bookmarks:
            if page == index:
                canvas.bookmarkPage(title)
                canvas.addOutlineEntry(title, title, level)
        canvas.showPage()
    canvas.save()
    return name


def read(data, **options):
    return [passage[1:] for passage in read_documents(data, **options).passages]


def sources(data, **options):
    return [passage.source for passage in read_documents(data, **options).passages]


def cut(*blocks):
    return [passage.text for passage in cut_passages("a", blocks)]


def test_markdown():
    assert read({"a.md": MARKDOWN}) == [
        ("Printer", "Press Start, as the guide says."),
        ("Printer > Models", "Model: X200; Weight: 3 kg"),
        ("Printer > Setup", "3. Unpack the café's printer.\n4. Plug it in.\nlp -d x200\n  lpq"),
        ("Printer > Notes", "Notes"),
    ]


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it(saved_as):
    write("A.MD", MARKDOWN.replace("\n", "\r\n").encode(saved_as))
    encoding = "cp1252" if saved_as == "cp1252" else "utf-8"
    assert read("A.MD", encoding=encoding) == read({"a.md": MARKDOWN})


def test_html_without_what_is_not_shown():
    html = """<?xml version="1.0" encoding="latin-1"?><title>Tab</title><style>p {}</style>
    <nav>Home</nav><h1>Café<a href="#">¶</a></h1><script>run()</script>Loose <b>te</b>xt
    <p hidden>No.</p><p style="display: none">No.</p><p>A &amp; <del>C</del><ins>B</ins><br>Next
    <ul><li>One<ul><li>Inner</ul><li>Two</ul></body></html>Late."""
    assert read({"a.html": html}) == [("Café", "Loose text\nA & B\nNext\nOne\nInner\nTwo\nLate.")]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>Weight<td>3 kg<tr><th>Colour<td>Red", "Weight: 3 kg\nColour: Red"),
        ("<tr><td>A<td>B<td>C<tr><td>1<td>1<td>", "A: 1; B: 1\nC"),
        ("<tr><th>A<th>B<tr><td rowspan=2>x<td>1<tr><td>2", "A: x; B: 1|A: x; B: 2"),
        (
            "<caption>C</caption><tr><th>A<th>B<tr><td>1<td>2<tr><td>3<td>4",
            "C\nA: 1; B: 2|C\nA: 3; B: 4",
        ),
        ("<tr><th colspan=2>Size<tr><th>W<th>H<tr><td>1<td>2", "Size\nW: 1; H: 2"),
        ("<tr><th>A<th>B<tr><input type=hidden><script></script><td>1<td>2", "A: 1; B: 2"),
        ("<tr><th>A<th>B<tr><form><td>1<td>2</form>", "A: 1; B: 2"),
        ("<tr><th>A<th>B<tr><th>x<td><img alt=yes><tr><th>y<td>2", "A: x; B: yes|A: y; B: 2"),
        ("<tr><th>A<th>B<tr><th>x<td><tr><th>y<td>2", "A: x\nA: y; B: 2"),
        ("<tr><td><p>A note.<p>More.", "A note.\nMore."),
    ],
)
def test_table_rows_are_readable_alone(rows, expected):
    assert read({"a.html": f"<table>{rows}</table>"}) == [("", x) for x in expected.split("|")]


def test_raised_digits_join_no_number_and_struck_out_text_is_gone():
    document = docx.Document()
    paragraph = document.add_paragraph("It lasts 10")
    paragraph.add_run("6").font.superscript = True
    paragraph.add_run(" cycles, for ")
    paragraph.add_run("$20 ").font.strike = True
    paragraph.add_run("$15.")
    document.save("a.docx")
    write("a.md", b"It lasts 10<sup>6</sup> cycles, for ~~$20~~ $15.")
    write("a.html", b"It lasts 10<sup>6 </sup>cycles, for <strike>$20</strike> $15.")
    for name in ("a.docx", "a.md", "a.html"):
        assert read(name) == [("", "It lasts 10⁶ cycles, for $15.")]


def test_plain_text():
    wrapped = "Care\n====\n\nWipe the printer with a dry cloth once\na week.\n- No water\n- No oil"
    expected = "Wipe the printer with a dry cloth once a week.\n- No water\n- No oil"
    assert read({"a": wrapped}) == [("Care", expected)]
    lines = [("word " * 90).strip(), ("other " * 90).strip()]
    assert read({"a": "\n".join(lines)}) == [("", line) for line in lines]


def test_word():
    picture = io.BytesIO()
    Image.new("L", (1, 1)).save(picture, "PNG")
    document = docx.Document()
    document.add_heading("Printer", 0)
    document.styles.add_style("Chapter", 1).base_style = document.styles["Heading 1"]
    document.add_paragraph("Models", "Chapter")
    document.add_picture(picture)
    paragraph = document.add_paragraph("It takes ")
    for xml in (
        "<w:del {}><w:r><w:delText>A3</w:delText></w:r></w:del>",
        "<w:moveFrom {}><w:r><w:t>A5</w:t></w:r></w:moveFrom>",
        "<w:ins {}><w:r><w:t>A4</w:t></w:r></w:ins>",
        "<w:moveTo {}><w:r><w:t>.</w:t></w:r></w:moveTo>",
    ):
        paragraph._p.append(parse_xml(xml.format(nsdecls("w"))))
    paragraph.add_run("Hidden.").font.hidden = True
    table = document.add_table(2, 3)
    for index, text in enumerate(["Model", "Weight", "Ink", "X200", "3 kg", "Black"]):
        table.cell(*divmod(index, 3)).text = text
    document.add_paragraph("Unpack it.", "List Number")
    document.save("a.docx")
    text = "It takes A4.\nModel: X200; Weight: 3 kg; Ink: Black\n1. Unpack it."
    assert read("a.docx") == [("Printer > Models", text)]


def test_pdf_lines_are_joined_and_margins_dropped(caplog):
    bodies = [
        [
            (700, 10, "The built-in tray holds all of the paper and the car-"),
            (688, 10, "tridge, which slides into the holder beside the built-"),
            (676, 10, "in fan."),
        ],
        [(700, 10, "Model\tWeight\tInk"), (688, 10, "X200\t3 kg\tBlack")],
        [(700, 10, "The end.")],
    ]
    pages = [
        [(800, 9, "Acme manual"), *body, (40, 9, f"Acme, page {number} of 4")]
        for number, body in enumerate(bodies, 1)
    ]
    first = (
        "The built-in tray holds all of the paper and the cartridge, which slides into the holder "
        "beside the built-in fan."
    )
    assert read(write_pdf("a.pdf", [*pages, []])) == [
        ("page 1", first),
        ("page 2", "Model: X200; Weight: 3 kg; Ink: Black"),
        ("page 3", "The end."),
    ]
    assert "a.pdf has no text on 1 of its 4 pages: 4." in caplog.text


@pytest.mark.parametrize("has_outline", [False, True])
def test_pdf_headings(has_outline):
    large, medium = (10, 10) if has_outline else (18, 14)
    page = [(700, large, "Printer"), (670, 10, "It prints on both sides.")]
    page += [(640, medium, "1.1 Ink"), (610, 10, "It takes black ink.")]
    bookmarks = [(0, 0, "Printer"), (0, 1, "Ink")] if has_outline else []
    assert read(write_pdf("a.pdf", [page], bookmarks)) == [
        ("Printer", "It prints on both sides."),
        ("Printer > 1.1 Ink", "It takes black ink."),
    ]


def test_skipped_files_are_listed_in_one_warning(caplog, monkeypatch):
    monkeypatch.setattr(document_formats, "MAX_TEXT_BYTES", 100_000)
    write("good.txt")
    docx.Document().save("packed.docx")
    expected = {
        write("photo.png"): "format .png is not read",
        write_pdf("scan.pdf", [[]]): "may be a scan",
        write_pdf("locked.pdf", [[(700, 10, "Text")]], encrypt="word"): "encrypted",
        write("locked.docx", b"\xd0\xcf\x11\xe0"): "encrypted",
        write("broken.pdf"): "damaged",
        write("broken.docx"): "damaged",
        write("old.txt", "café".encode("cp1252")): "--encoding cp1252",
        write("program", b"ELF\0\0"): "not utf-8 text",
        write("empty.html", ""): "no text",
        write("large.txt", "a" * 100_001): "over 100,000 bytes",
        write("deep.html", "<div>" * 3000 + "Text"): "nested too deeply",
        "packed.docx": "Unpacked, it is over",
    }
    passages, skipped, _ = read_documents(".")
    assert passages == [Passage("good.txt", "", "Some text.")]
    assert skipped.keys() == expected.keys()
    (record,) = caplog.records
    for source, why in expected.items():
        assert why in skipped[source] and source in record.message


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("missing", {}, "no file or folder 'missing'"),
        (".", {}, "photo.png: The format"),
        ([], {}, "no files"),
        (3, {}, "must be a path"),
        ({"a": None}, {}, "must be a string"),
        (".", {"encoding": "rot13"}, "must be a text encoding"),
    ],
)
def test_mistakes(data, options, message):
    write("photo.png")
    with pytest.raises(InputError, match=message):
        read_documents(data, **options)


def test_reading_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(documents, "MAX_PASSAGES", 2)
    assert len(read({"a": "A.", "b": "B."})) == 2
    with pytest.raises(InputError, match="more than 2 passages.* in c"):
        read_documents({"a": "A.", "b": "B.", "c": "C.", "never looked at": None})


def test_each_visible_file_is_read_once():
    for name in ["m/b.txt", "m/a/c.txt", "m/.git/d.txt", "m/.e.txt", "m/~$f.docx", "outside.txt"]:
        write(name)
    os.symlink("../..", "m/a/up")
    os.symlink("b.txt", "m/link.txt")
    assert sources(["m", "m/b.txt"]) == ["m/a/c.txt", "m/b.txt"]


def test_sources(tmp_path, monkeypatch):
    for name in ["manuals/printer/setup.md", "old/printer/setup.md"]:
        write(name)
    file = tmp_path / "manuals/printer/setup.md"
    assert sources("./manuals/printer/") == ["manuals/printer/setup.md"]
    assert sources(file.parent) == ["printer/setup.md"]
    assert sources(file) == ["setup.md"]
    both = sources([file, tmp_path / "old/printer/setup.md"])
    assert both == ["manuals/printer/setup.md", "old/printer/setup.md"]
    monkeypatch.chdir("manuals")
    assert sources(".") == sources("../old/printer") == ["printer/setup.md"]


@pytest.mark.parametrize("start", ["manuals", "."])
def test_a_stored_file_is_known_again_under_any_name_and_no_other_is(start, tmp_path, monkeypatch):
    names = ["faq.md", "printer/setup.md"]
    for name in names:
        write(f"manuals/{name}")
        write(f"archive/manuals/{name}")
    monkeypatch.chdir("manuals" if start == "." else ".")
    known = read_documents(start).origins
    faq, setup = known
    monkeypatch.chdir(tmp_path)
    for name in ("manuals", tmp_path / "manuals", ["manuals/faq.md", "archive/../manuals/printer"]):
        assert read_documents(name, known=known).origins == known
        assert sources_named(name, known) == {faq, setup}
    assert not read_documents("archive", known=known).origins.keys() & known.keys()
    both = read_documents([tmp_path / "archive/manuals", "manuals"], known=known).origins
    assert len(both) == 4 and both.items() >= known.items()
    for other in (
        "archive",
        "archive/manuals",
        tmp_path / "archive/manuals/faq.md",
        "manuals/fq.md",
    ):
        with pytest.raises(InputError, match="nearest sources are: .*faq.md"):
            sources_named(other, known)
    shutil.rmtree("manuals")
    assert sources_named(tmp_path / "manuals/printer", known) == {setup}
    assert sources_named([faq, "manuals/faq.md"], known) == {faq}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.md",
            "Set <title> at <host>, <b>now</b>.\n\nNext.",
            "Set <title> at <host>, now.\nNext.",
        ),
        ("a.html", "<button>Why?</button><div hidden>So.</div>", "Why?\nSo."),
        ("a.html", '<div class="navigation"><p>Steer by the stars.</div>', "Steer by the stars."),
    ],
)
def test_text_that_a_reader_can_see_is_kept(name, text, expected):
    assert read({name: text}) == [("", expected)]


def test_short_paragraphs_are_joined():
    short, long = "s" * 300, "l" * 400
    assert cut(short, short, short, long, short) == [f"{short}\n{short}", short, long, short]
    assert cut(long + ":", long, short) == [f"{long}:\n{long}", short]
    assert cut("a" * 1500) == ["a" * 1500]
    assert cut("ﬁne") == ["fine"]


@pytest.mark.parametrize("form", ["Sentence {:03} is here. ", "第{:03}句在这里。"])
def test_parts_overlap_by_a_sentence(form):
    first, second, *_ = cut("".join(map(form.format, range(300))))
    length = len(form.format(0).strip())
    assert 950 < len(first) <= 1000
    assert first[-length:] == second[:length]


ENDS = st.sampled_from([" ", ". ", ":", "\n", "。", ".\n\n", " " * 1200])
RUNS = st.lists(st.tuples(st.integers(1, 400), ENDS), min_size=1, max_size=6)


@given(st.lists(st.tuples(st.integers(0, 6), RUNS), max_size=8))
def test_cutting_loses_no_word(plan):
    blocks, words = [], []
    for level, runs in plan:
        text = ""
        for count, end in runs:
            words += [f"W{len(words) + index}w" for index in range(count)]
            text += " ".join(words[-count:]) + end + " "
        blocks.append(Heading(level, text) if level < 3 else text)
    passages = list(cut_passages("a", blocks))
    found = " ".join(f"{passage.heading} {passage.text}" for passage in passages)
    assert set(words) <= {word.strip(".:。") for word in found.split()}
    assert all(0 < len(passage.text) <= MAX_PASSAGE_LENGTH for passage in passages)


def test_text_without_spaces_is_cut_anywhere():
    assert cut("x" * 2500) == ["x" * 1000, "x" * 1000, "x" * 500]
