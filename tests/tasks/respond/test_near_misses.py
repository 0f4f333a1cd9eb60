"""Messages that look like a stored one and ask something else."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data import read_table
from keras_attnmem.tasks.respond.codes import StoredCodes
from keras_attnmem.tasks.respond.opposites import is_opposite, with_negations
from keras_attnmem.tasks.respond.small_talk import SmallTalk
from keras_attnmem.tasks.respond.word_attention import Alignment
from keras_attnmem.text.ngram_features import NgramFeatures, plain, words_of
from tests.helpers import INPUTS, assert_close

TABLES = [INPUTS / f"faq-{name}.csv" for name in ("codes", "opposites", "persian", "curly-quotes")]
FEATURES = NgramFeatures([], [], 10)


@pytest.fixture(scope="module")
def responder():
    task = ka.Responder(units=8)
    task.fit(TABLES, epochs=1, verbose=False)
    return task


def sentences(*texts):
    words = plain(words_of(tf.constant(texts)))
    return with_negations(tf.strings.reduce_join(words, axis=1, separator=" "))[None]


def test_by_default_it_answers_what_is_stored_and_declines_the_rest(responder):
    asked = [INPUTS / f"faq-{name}-asked.csv" for name in ("opposites", "persian")]
    assert responder.mistakes([*TABLES, *asked], empty_responses="decline") == []
    others = (INPUTS / "faq-codes-asked.txt").read_text().splitlines()
    others += ["thanks, bye", "xqzv jjk", "", "When do you close?"]
    assert [row["response"] for row in responder.predict(others)] == [""] * 10


def test_the_slightest_difference_between_stored_messages_decides():
    pairs = [(text, str(i)) for i, text in enumerate(["1,500", "1.500", "10²", "102", ":)", ":("])]
    pairs += [("a " * 1000 + end, end) for end in "xy"]
    other = ka.Responder(units=8)
    other.fit([*pairs, *read_table(TABLES[0])], epochs=1, verbose=False)
    assert other.mistakes(pairs) == []


@pytest.mark.parametrize(
    ("stored", "message", "conflicts"),
    [
        (["Is 12V safe?"], "Is 240V safe?", True),
        (["Is 12V safe?"], "is 12 v safe", False),
        (["Is 12V safe?"], "Is 12A safe?", True),
        (["Is 12V safe?"], "is it safe", False),
        (["Is 12V safe?"], "are 2 of the 12V ones safe", False),
        (["Is 12V safe?"], "Is 9V safe?", False),  # The response names it.
        (["Version 2.1 fails"], "Version 2.10 fails", True),
        (["Is 1,500 too much?"], "Is 1500 too much?", False),
        (["X200 leaks", "my X200 drips", "water everywhere"], "X300 leaks", True),
        (["Where is order 123?", "order 456 is late"], "Where is order 789?", False),
        (["Does it work at -20?"], "Does it work at 20 degrees?", True),
        (["Can it lift 20 kg?"], "Can it lift 20 lbs?", True),
        (["Can it lift 20 kg?"], "will it lift 20kgs", False),
        (["Is it under $20?"], "Is it under 20 €?", True),
        (["Is it under $20?"], "is it under twenty dollars", False),
        (["A table for two"], "A table for six", True),
        (["Is it USB-C?"], "is it usb a", True),
        (["Is it USB-C?"], "has it got usb c", False),
        (["Does it fit the 15 Pro?"], "Does it fit the 15 Pro Max?", True),
        (["Do you have XL?"], "Do you have XS?", True),
        (["Are you open on Sundays?"], "open on Monday?", True),
        (["Are you open on Sundays?"], "open this sunday?", False),
        (["Where is my order?"], "Where is order 789?", False),
    ],
)
def test_another_code_conflicts(stored, message, conflicts):
    codes = StoredCodes(stored, [0] * len(stored), ["Yes, and so is 9V."])
    assert codes.conflict(tf.constant([message]), tf.constant([0])).numpy() == [conflicts]


@pytest.mark.parametrize(
    ("one", "other", "are_opposite"),
    [
        ("I want to renew my pass", "I don’t want to renew my pass", True),
        ("How do I cancel my pass?", "I do not want to cancel my pass", True),
        ("My parcel has arrived", "My parcel hasn't arrived", True),
        ("Send me the newsletter", "Stop sending me the newsletter", True),
        ("Turn on alerts", "Turn off alerts on my phone", True),
        ("How do I lock my card?", "How do I unlock my card?", True),
        ("Raise my limit", "Reduce my limit", True),
        ("Can people over 16 come?", "Can people under 16 come?", True),
        ("Are dogs allowed?", "Are dogs banned?", True),
        ("How do I get the newsletter?", "How do I opt out of the newsletter?", True),
        ("Move it from savings to checking", "move it from checking to my savings", True),
        ("Mein Paket ist angekommen", "Mein Paket ist nicht angekommen", True),
        ("How do I log in?", "I can't log in", False),
        ("My code never arrived", "Still waiting, has my code arrived", False),
        ("I no longer want my pass", "Cancel my pass", False),
        ("Reset my password", "I don't know how to reset my password", False),
        ("My room is cold", "My room isn't warm", False),
        ("", "not", False),
    ],
)
def test_opposites_are_told_from_other_wordings(one, other, are_opposite):
    for pair in ((one, other), (other, one)):
        texts = sentences(*pair, "A response.")
        assert is_opposite(texts, Alignment.of(texts, FEATURES)).numpy() == [are_opposite]


def test_a_swapped_word_counts_and_a_slip_or_a_word_of_the_response_does_not():
    def evidence(message):
        aligned = Alignment.of(sentences(message, "ship to canada", "Also to Mexico."), FEATURES)
        return np.ravel(aligned.evidence(0.5))

    assert_close(evidence("ship to brazil"), np.array([1, 6 / 12, 0.5]))
    assert_close(evidence("ship to mexico"), np.array([0, 6 / 12, 0]))
    assert_close(evidence("ship to cannada"), np.zeros(3))


def test_small_talk_conflicts_unless_the_stored_message_is_small_talk_or_nearer():
    small_talk = SmallTalk(lambda texts: SimpleNamespace(meanings=[[1.0, 0.0, 0.0]]))
    bye, ciao, delete, close = [0.8, 0.6, 0], [0.8, 0, 0.6], [0, 0.6, 0.8], [0.5, 0.866, 0]
    asked, stored = tf.constant([bye, bye, bye, delete]), tf.constant([delete, ciao, close, close])
    assert list(small_talk.conflict(asked, stored)) == [True, False, False, False]
