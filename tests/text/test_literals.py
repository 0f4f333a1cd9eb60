import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem.data import generate_pairs
from keras_attnmem.tasks.translate import kept, paragraphs
from keras_attnmem.tasks.translate.familiarity import Familiarity
from keras_attnmem.text.casing import lower, upper
from keras_attnmem.text.literals import PATTERNS, Literals
from keras_attnmem.text.subwords import tidy


def literals(*texts):
    return Literals.of(tidy(tf.constant(texts)), list(PATTERNS))


@pytest.mark.parametrize(
    "literal",
    r"""{name} {{user.city}} ${total} %s %(count)d %1$s https://a.org/b?c=1&d=2 kim+1@a.co.uk
    /usr/bin C:\Temp\a.txt résumé.pdf user_id X200 </b> <br/> &amp;
    :count -15 1.5 1,250.75 12:45 $20 -€3.50 5€""".split(),
)
def test_a_literal_is_found_whole(literal):
    assert literals(f"Use {literal}, and (or) {literal}.").found().to_list() == [
        [literal.encode()] * 2
    ]


def test_ordinary_text_has_none():
    texts = "Well-known, e.g. and/or it's a.m.", "他说好。", "Go.Then stop", "a < b > c"
    assert literals(*texts).found().to_list() == [[]] * 4
    assert literals("请打开config.yaml文件").found().to_list() == [[b"config.yaml"]]


@given(st.text("a1{}<>/.%- é猫", max_size=20))
def test_cutting_loses_nothing(text):
    assert literals(text).text().numpy() == tidy(tf.constant([text])).numpy()


def test_a_changed_sign_decimal_or_order_of_tags_is_counted():
    beams = ["-15 1.5 <b>x</b>", "15 1.5 <b>x</b>", "-15 15 <b>x", "-15 1.5 </b>x<b>"]
    source = literals("-15 or 1.5 <b>y</b>")
    numbers, markup = kept.count_changed_literals(source, tf.constant([beams]), list(PATTERNS))
    assert list(numbers[0]) == [0, 1, 1, 0] and list(markup[0] > 0) == [False, False, True, True]


def test_numbers_get_the_marks_of_the_targets():
    marks = kept.number_marks(["It is 9.5 m.", "1,000 cats"], ["Ça fait 9,5 m.", "1 000 chats"])
    written = kept.with_marks(literals("1.5 of 2,500.25 in v1.2 at 10.0.0.1"), marks).text()
    assert written.numpy() == [b"1,5 of 2 500,25 in v1.2 at 10.0.0.1"]
    written = kept.with_marks(literals("$1.50 or 2.5€ for Python 3.10, version 1.2"), marks).text()
    assert written.numpy() == ["$1,50 or 2,5€ for Python 3.10, version 1.2".encode()]


def test_another_language_and_gibberish_are_unlike_the_sources():
    sources, targets = zip(*generate_pairs(600), strict=True)
    model = Familiarity.fit(sources[:500], [])
    assert (
        model.is_unlike(tf.constant([*targets[:20], "xqzv jjkw", "the the the the"])).numpy().all()
    )
    assert not model.is_unlike(tf.constant(sources[500:])).numpy().any()


@given(st.text("IıİiΣσßaÉ é.", max_size=8))
def test_case_changes_as_in_python(text):
    assert upper([text]).numpy()[0].decode() == text.upper()
    if "." not in text:  # Python looks past a full stop for the end of a word.
        assert lower([text]).numpy()[0].decode() == text.lower()


@pytest.mark.parametrize(
    ("text", "texts", "before"),
    [
        ("-Buy milk.\n•Call Tom.", ["Buy milk.", "Call Tom."], ["-", "•"]),
        ("We need:\nmilk\nfresh eggs.", ["We need:", "milk", "fresh eggs."], ["", "", ""]),
        ("-15 is cold.", ["-15 is cold."], [""]),
    ],
)
def test_a_list_keeps_its_lines_and_marks(text, texts, before):
    parts = paragraphs.split(tf.constant([text]), "sentences", list(PATTERNS))
    assert [x.decode() for x in parts.texts.values.numpy()] == texts
    assert [x.decode() for x in parts.before.numpy()] == before
