import sys
import unicodedata

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem import InputError
from keras_attnmem.text import Vocabulary, normalize, split_sentences, split_words
from keras_attnmem.text.status import status_of
from keras_attnmem.text.story_tokens import MAX_CHARACTERS, MAX_SENTENCE_WORDS, tokenize_story
from keras_attnmem.text.words import tensorflow_text


def run(split, text):
    return [part.decode() for part in split(tf.constant([text])).to_list()[0]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ZOË, at the Café!", "zoë at the café"),
        ("api_call «Oui»\u202f; ¿qué?", "api_call oui qué"),
        ("ΟΔΟΣ οδος Straße ＡＢ", "οδοσ οδοσ strasse ab"),
        ("राम रसोई में गया।", "राम रसोई में गया"),
        ("أين ذهبت، مريم؟", "أين ذهبت مريم"),
        ("小明去了厨房。ok", "小 明 去 了 厨 房 ok"),
        ("ที่นี่", "ที่ นี่"),
        ("a\x00b\u2028c\u00a0d", "a b c d"),
        (" ?! ", ""),
    ],
)
def test_words(text, words):
    assert run(split_words, text) == words.split()


@pytest.mark.parametrize(
    "sentences",
    [
        ["Ada left.", "It cost 3.5 euros!", 'She said "Go."', "Why?!", "End"],
        ["小明去了厨房。", "他在哪里？"],
        ["राम गया।", "सीता आई।"],
        ["ཀ།", "Why‼", "Πού\u037e", "ᠮ᠃"],
        ["Room 1.", "2 people came."],
    ],
)
@pytest.mark.parametrize("joint", [" ", "\n", "\r\n\r\n"])
def test_sentences(sentences, joint):
    assert run(split_sentences, joint.join(sentences)) == sentences


@given(st.text(st.characters(max_codepoint=0x2FFF, exclude_categories=["Cs", "Cn"])))
def test_composition_does_not_matter_and_sentences_keep_every_word(text):
    words = run(split_words, text)
    assert run(split_words, unicodedata.normalize("NFD", text)) == words
    assert "".join(run(split_words, " ".join(run(split_sentences, text)))) == "".join(words)


def test_vocabulary_ranks_by_count_and_skips_unknown_words():
    vocabulary = Vocabulary.from_tokens([split_words(["b a b", "c\nb c"])], first=["x\ny", "a"])
    assert vocabulary.words == ["x\ny", "a", "b", "c"] and len(vocabulary) == 5
    assert vocabulary(split_words(["C zebra a"])).to_list() == [[4, 0, 2]]


def test_each_cut_is_reported_in_its_own_row():
    stories = [b"a. b.", b"", b"a. b. c.", b"w " * 101, b"a\xff", b"x " * MAX_CHARACTERS + b". end"]
    tokens, notes = tokenize_story(tf.constant(stories), tf.constant(["q"] * 6), max_sentences=2)
    status = [s.decode() for s in status_of(notes).numpy()]
    assert status[:3] == ["ok", "ok", "story cut to its last 2 sentences"]
    assert "100 words" in status[3] and "UTF-8" in status[4] and "100000 characters" in status[5]
    assert tokens.story[2].to_list() == [[b"b"], [b"c"]]
    assert len(tokens.story[3, 0]) == MAX_SENTENCE_WORDS and tokens.story[5].to_list()[-1] == [
        b"end"
    ]


def test_without_tensorflow_text_the_error_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    with pytest.raises(InputError, match="tensorflow-text.*Windows"):
        tensorflow_text()


def test_folding_without_icus_data_equals_that_with_it():
    every = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    rng = np.random.default_rng(0)
    marked = list("aAİßΣᾼǅＡｶﾞ각ﬁ\u00ad\u0301\u0323\u0345\u0344\u0f73\u1100\u1161\u11a8\u200d ")
    texts = ["".join(every[i : i + 16]) for i in range(0, len(every), 16)]
    texts += ["".join(rng.choice(marked, 6)) for _ in range(5000)]
    expected = tensorflow_text().case_fold_utf8(texts)
    assert np.array_equal(normalize(tf.constant(texts)), expected)
