import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem import InputError
from keras_attnmem.data import read_dialogs
from keras_attnmem.data.dialogs import as_candidates, as_facts, as_turns
from keras_attnmem.storage.spreadsheet import write_table
from tests.helpers import INPUTS


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return saved


def test_turns_hold_their_history_with_its_api_results(saved):
    text = "1 hi\t hello\n2 inn R_price low\n3 book it\tdone\n\n1 inn R_price low\n2 hi\thello\n"
    expected = [
        ("", "hi", "hello", True),
        ("hi\thello\ninn R_price low", "book it", "done", False),
        ("inn R_price low", "hi", "hello", True),
    ]
    assert read_dialogs(saved(text)) == expected
    assert read_dialogs(saved("\ufeff" + text.replace("\n", "\r\n"))) == expected
    assert as_turns([(["hi\thello", "inn R_price low"], "book it", "done")]) == expected[1:2]


def test_candidates_and_facts_with_or_without_their_numbers(saved):
    assert as_candidates(saved("1 yes\n1 1 more\n")) == as_candidates(saved("yes\n1 more\n"))
    for text in ("1 inn R_price\tvery low\n", "inn R_price very low\n", "inn\tR_price\tvery low"):
        assert as_facts(saved(text)) == [("inn", "R_price", "very low")]


def test_turns_without_their_tab_are_not_lost_in_silence(saved, caplog):
    with pytest.raises(InputError, match="dialog-spaces.txt, line 1: .*with a tab"):
        read_dialogs(INPUTS / "dialog-spaces.txt")
    assert len(read_dialogs(saved("1 hi\thello\n2 for two    when\n"))) == 1
    assert "line 2: has spaces where a turn has a tab" in caplog.text


def test_mistakes_are_named(saved):
    for read, text, message in [
        (read_dialogs, "hi\thello", "line 1: expected a number"),
        (read_dialogs, "1 hi\thello\n2 bye\t", "line 2: expected the user's words"),
        (read_dialogs, "2 hi\thello", "starts at 1"),
        (read_dialogs, "1 hi hello", "holds no turn"),
        (as_facts, "a b c\na b", "line 2: expected a subject"),
        (as_candidates, "\n", "is empty"),
    ]:
        with pytest.raises(InputError, match=message):
            read(saved(text))


@given(text=st.text("12 a\t\n") | st.text(max_size=30))
def test_any_file_gives_rows_or_our_own_error(text, tmp_path_factory):
    file = tmp_path_factory.mktemp("fuzz") / "file"
    file.write_text(text, encoding="utf-8")
    for read in (read_dialogs, as_facts, as_candidates):
        with contextlib.suppress(InputError):
            assert read(file)


CHAT = [
    ("assistant", "Welcome."),
    ("user", "Hi."),
    ("user", "A table\nfor two."),
    ("tool", "free at 8"),
    ("assistant", "At 8?"),
    ("assistant", "Or later?"),
    ("user", "Bye."),
]


def test_chats_in_json_lines_and_tables_are_the_same_turns(tmp_path):
    messages = [{"role": role, "content": text} for role, text in CHAT]
    messages[1]["content"] = [{"type": "text", "text": "Hi."}]
    messages[0]["content"] = ["Welcome."]
    messages[3:3] = [{"role": "assistant", "content": None}, {"role": "system", "content": "Rules"}]
    (tmp_path / "a.jsonl").write_text((json.dumps({"messages": messages}) + "\n") * 2)
    rows = [(name, role.title(), text) for role, text in CHAT for name in ("x", "y")]
    headings = "Conversation", "Speaker", "Text"
    for name in ("a.csv", "a.xlsx"):
        write_table(tmp_path / name, headings, rows)
    objects = (json.dumps(dict(zip(headings, row, strict=True))) for row in rows)
    (tmp_path / "b.jsonl").write_text("\n".join(objects).replace("Assistant", "SYSTEM"))
    turns = [
        ("", "", "Welcome.", True),
        ("\tWelcome.\nfree at 8", "Hi. A table for two.", "At 8? Or later?", False),
    ]
    for name in ("a.jsonl", "a.csv", "a.xlsx", "b.jsonl"):
        assert read_dialogs(tmp_path / name) == turns * 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "conversation,speaker,text\n1,Ada,Hi\n", "line 2: cannot tell who 'Ada' is"),
        ("a.csv", "conversation,speaker,text\n1,user,Hi\n", "assistant never speaks"),
        ("a.csv", "who,what\nuser,Hi\n", "line 1: expected the headings conversation, speaker"),
        ("a.jsonl", '{"messages": [{"role": "user", "text": "Hi"}]}', "its `content`"),
        ("a.jsonl", '{"messages": ["Hi"]}', "line 1: expected `messages`"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": {}}]}', "a text as its `content`"),
    ],
)
def test_a_chat_that_cannot_be_read_is_named(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_dialogs(tmp_path / name)
