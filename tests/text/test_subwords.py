import numpy as np
import pytest

from keras_attnmem.text import Subwords
from keras_attnmem.text.alignment import by_word
from keras_attnmem.text.more_subwords import extended, parts_of_new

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


def test_added_subwords_change_no_id_and_are_spelled_by_their_parts():
    old = Subwords.train(["the cat sat", "a rat has tea"], 20)
    new = extended(old, ["that theatre é"] * 100 + ["rare ж"], 60)
    assert new.pieces[: len(old)] == old.pieces and "ж" not in new.pieces
    assert new.spell(new(["theatre é"]))[0].numpy().tolist() == ["▁theatre".encode(), "▁é".encode()]
    for piece, ids in zip(new.pieces[len(old) :], parts_of_new(old, new), strict=True):
        assert "".join(old.pieces[i] for i in ids) == piece.replace("é", "\ufffd")
    assert extended(old, ["that theatre é"], 60) is old
