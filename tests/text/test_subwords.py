import numpy as np
import pytest

from keras_attnmem.text import Subwords
from keras_attnmem.text.alignment import by_word

TEXTS = ["Zoë a 3 m² à l'ÉTÉ\u202f!", "<unk> </s> ⁇ ﬁn", "猫が好き。", "नमस्ते, दुनिया"]


def test_text_comes_back_as_typed_even_from_a_tiny_vocabulary():
    for size in (10, 4000):
        subwords = Subwords.train([*TEXTS, "▁▂▅"], size)
        ids = subwords(TEXTS)
        assert min(ids.flat_values) > 2
        assert [text.decode() for text in subwords.join(ids).numpy()] == TEXTS
    assert subwords(["Zoe\u0308\ta\n 3"]).to_list() == subwords(["Zoë a 3"]).to_list()
    assert 1 in subwords(["ж"]).to_list()[0]


def test_attention_over_subwords_becomes_attention_over_words():
    source, target = ["▁red", "▁c", "ar", "."], ["▁", "voi", "ture", "▁猫", "が"]
    attention = np.eye(5)[[1, 1, 2, 0, 3, 4]]
    found = by_word(source, target, attention)
    assert found["source"] == ["red", "car", ".", "</s>"]
    assert found["target"] == ["voiture", "猫", "が", "</s>"]
    assert np.array(found["weights"]) == pytest.approx(np.eye(4)[[1, 0, 2, 3]])
