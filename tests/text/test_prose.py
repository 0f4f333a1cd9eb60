import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem.text.prose import split_prose
from keras_attnmem.text.story_words import bare, typed_words
from keras_attnmem.text.truecasing import Truecaser, usual_forms


def decoded(ragged):
    return [part.decode() for part in ragged.to_list()[0]]


@pytest.mark.parametrize(
    "text",
    [
        "I saw Tom. |He ran!  |Did he?",
        "Dr. Li met Mrs. J. R. R. Day, e.g. at 3.30 on example.com. |Then she left.",
        "Prof. Li of Acme Inc. came on Jan. 5, vs. No. 10. |DR. LI IS HERE.",
        "a dog runs. |a cat sits.",
        '"Stop!" he said. |« Non ! » |Il part... et revient.',
        "他来了。|她走了！|好",
        "A line that is\nwrapped\n\n|A new paragraph.",
        "To buy\n|- milk\n|- two eggs. |Fresh ones.\n|1. Bread",
        "# A heading\n|and a line.",
        "Good dog! 🎉",
        "",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text):
    assert decoded(split_prose(tf.constant([text.replace("|", "")]))) == text.split("|")


@given(st.text('aB.!? \n"。猫', max_size=30))
def test_splitting_loses_nothing(text):
    assert "".join(decoded(split_prose(tf.constant([text])))) == text.strip()


def test_names_and_numbers_are_one_word_each():
    words = typed_words(
        tf.constant(["(O'Brien's) paid Jean-Luc $1,200.50, at -5% 小明 .5 –3 -$4 5–10"])
    )
    assert decoded(words.with_values(bare(words.values))) == (
        "O'Brien s paid Jean-Luc $ 1,200.50 at -5 % 小 明 .5 –3 -$ 4 5–10".split()
    )


@pytest.mark.parametrize(
    ("sentence", "capitals"),
    [
        ("Ο σκύλος τρέχει.", "Ο ΣΚΥΛΟΣ ΤΡΕΧΕΙ."),
        ("Bir köpek için bir ev.", "BİR KÖPEK İÇİN BİR EV."),
        ("Un élève a été là.", "UN ELEVE A ETE LA."),
        ("The part is AB-12-XL, BOB@X.COM", "THE PART IS AB-12-XL, BOB@X.COM"),
    ],
)
def test_capitals_as_people_type_them(sentence, capitals):
    found = Truecaser(usual_forms([sentence]))([capitals, "NASA", "他有TV"]).numpy()
    assert [text.decode() for text in found] == [sentence, "NASA", "他有TV"]


def test_only_a_sentence_in_capitals_changes():
    truecaser = Truecaser(usual_forms(["The dog is in the Straße in Paris.", "A DJ and I sing."]))
    found = truecaser(['"THE DJ IS IN PARIS, ZOË, IN STRASSE B12."', "The DOG is in.", "I", ""])
    expected = ['"The DJ is in Paris, Zoë, in Straße B12."', "The DOG is in.", "I", ""]
    assert [text.decode() for text in found.numpy()] == expected
