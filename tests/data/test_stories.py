import gzip
import json

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_attnmem import InputError
from keras_attnmem.data import Example, generate_stories, lines, read_stories
from keras_attnmem.data.stories import as_examples
from tests.helpers import BABI, FIXTURES, needs_babi

INPUTS = FIXTURES / "inputs"
CLEAN = (INPUTS / "stories-clean.txt").read_text(encoding="utf-8")
FIRST = "Noor went to the cellar.\nZoë moved to the café."
EXPECTED = [
    Example(FIRST, "Where is Zoë?", "café", (1,)),
    Example(f"{FIRST}\nNoor travelled to the attic.", "Where is Noor?", "attic", (2,)),
    Example(
        "Zoë picked up the key.\nZoë took the lamp.", "What is Zoë carrying?", "key,lamp", (0, 1)
    ),
]
UNSUPPORTED = [example._replace(support=()) for example in EXPECTED]


def read(tmp_path, content, name="stories.txt", **kwargs):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_stories(tmp_path / name, **kwargs)


@pytest.mark.parametrize(
    "kind", ["clean", "windows", "mac-accents", "tabs-as-spaces", "no-support"]
)
def test_files_as_people_save_them(kind):
    expected = UNSUPPORTED if kind == "no-support" else EXPECTED
    assert read_stories(INPUTS / f"stories-{kind}.txt") == expected


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("\n1 ", "\n\ufeff1 "),
        CLEAN.replace("\t", "  "),
        "".join(f"  {line.replace(' ', chr(9), 1)}\n" for line in CLEAN.splitlines()),
    ],
)
def test_other_spacing(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_gzip_json_lines_and_other_encodings(tmp_path):
    rows = "\n".join(json.dumps({**e._asdict(), "story": e.story.split("\n")}) for e in EXPECTED)
    assert read(tmp_path, gzip.compress(rows.encode()), "a.jsonl.gz") == UNSUPPORTED
    for encoding in ("cp1252", "utf-16"):
        assert read(tmp_path, CLEAN.encode(encoding), encoding=encoding) == EXPECTED
    with pytest.raises(InputError, match="stories.txt is not utf-8.*`encoding`"):
        read(tmp_path, CLEAN.encode("cp1252"))


def test_a_table_of_stories_and_numbers_as_typed(tmp_path):
    for title in ("", "2026 quiz", "[Draft] quiz"):
        table = f"{title}\nQuestion\tContext\tAnswer\nWho?\tA.\tA\nWhat?\t\tB".encode("utf-16")
        assert read(tmp_path, table) == [("A.", "Who?", "A", ()), ("A.", "What?", "B", ())]
    assert read(tmp_path, CLEAN, "a.tsv") == EXPECTED
    assert read_stories(INPUTS / "stories-price.jsonl")[0].answer == "12.50"


def test_answers_of_several_words_or_numbers(tmp_path):
    for gap in ("\t", "    "):
        text = f"1 A b.\n2 Where?{gap}room 1{gap}1\n3 Where?{gap}New York\n4 How many?{gap}1"
        assert [e.answer for e in read(tmp_path, text)] == ["room 1", "New York", "1"]
    assert read(tmp_path, '{"story": "", "question": "How many?", "answer": 3}')[0].answer == "3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((INPUTS / "stories-no-answer.txt").read_bytes(), "line 5: the question has no answer"),
        ((INPUTS / "stories-dotted-answer.txt").read_bytes(), "line 2: .*'garden' answers"),
        ("1 A.\n2 Where?  music room.", "line 2: .*'music room' answers"),
        ("1 A.\n2 Where?\t\t1", "line 2: the question has no answer"),
        ("1 A.\n2 Where is Mary? kitchen", "line 2: one space after a question"),
        ("1 A.\n2 Where?  music room 1", "line 2: cannot tell whether the number"),
        ("1 " + "? " * 400_000 + "x", "line 1: one space after a question"),
        ("1 A.\n\nB.", "line 3: expected a number"),
        ("1 A.\n3 B.\n2 C.", "line 3: is numbered 2"),
        ("1 A.\n2 Where?\tx\t7", "line 2: the supporting fact '7'"),
        ("1 A.", "holds no question"),
        ("", "holds no question"),
        ('{"story": "a", "question": "b"}', "line 1: has no 'answer'"),
        ('{"story": {}, "question": "b", "answer": "c"}', "line 1: the story must be text"),
        ('{"story": "\\ud800", "question": "b", "answer": "c"}', "line 1: .*surrogates"),
        ('\n{"story": ', "line 2: is not JSON"),
        ("[" * 100_000, "line 1: is not JSON"),
        ("1 " + "x" * lines.MAX_LINE_CHARACTERS, "line 1: is over 1,000,000 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"stories.txt.*{message}"):
        read(tmp_path, content)


def test_a_question_inside_narrative_is_no_example(tmp_path, caplog):
    (example,) = read(tmp_path, "1 Was it late?  Mary left.\n2 Who left?\tMary")
    assert example.story == "Was it late?  Mary left."
    assert "line 1: is read as part of the story" in caplog.text


def test_unreadable_files(tmp_path):
    with pytest.raises(InputError, match="Cannot read .*absent.txt: No such file"):
        read_stories(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="Cannot read .*cut.gz"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-12], "cut.gz")
    with pytest.raises(InputError, match="`encoding` must be"):
        read(tmp_path, CLEAN, encoding="klingon")


@settings(max_examples=300)
@given(
    st.sampled_from([CLEAN, json.dumps(EXPECTED[0]._asdict())]),
    st.lists(
        st.tuples(
            st.integers(0, 230), st.binary(max_size=3) | st.sampled_from([b"\t", b"\n", b"?", b'"'])
        ),
        max_size=4,
    ),
)
def test_damage_gives_examples_or_our_error(tmp_path_factory, text, edits):
    content = bytearray(text.encode())
    for place, replacement in edits:
        content[place : place + 2] = replacement
    try:
        assert all(
            e.question and e.answer for e in read(tmp_path_factory.getbasetemp(), bytes(content))
        )
    except InputError as error:
        assert "stories.txt" in str(error)


def test_lists_and_datasets():
    triples = [example[:3] for example in EXPECTED]
    columns = dict(zip(Example._fields, map(list, zip(*triples, strict=True)), strict=False))
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    as_tuples = tf.data.Dataset.from_tensor_slices(tuple(columns.values()))
    for data in (triples, dataset, dataset.batch(2), as_tuples):
        assert as_examples(data) == UNSUPPORTED
    with pytest.raises(InputError, match=r"data\[1\]: expected story, question"):
        as_examples([triples[0], ("a", "b")])
    with pytest.raises(InputError, match="remove its repeat"):
        as_examples(dataset.repeat())


def test_generated_answers_follow_from_their_support():
    for story, question, answer, support in generate_stories(200):
        facts = [story.split("\n")[line] for line in support]
        person = facts[0].split()[0]
        moves = [s for s in story.split("\n") if s.startswith(person) and " to the " in s]
        assert question.split()[-1][:-1] in facts[0] and moves[-1] == facts[-1]
        assert facts[-1].endswith(f" {answer}.")


@needs_babi
def test_every_real_training_file_has_its_thousand_questions():
    assert [len(read_stories(f)) for f in (BABI / "en").glob("*train.txt")] == [1000] * 20
