"""A pretrained reader's tokens, logits and spans."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

import keras_attnmem as ka
from keras_attnmem.pretrained.loading import read_reader
from keras_attnmem.pretrained.reader import network_inputs
from tests.helpers import FIXTURES, assert_close
from tests.pretrained import tiny_models
from tests.reference import bert, byte_pairs

REFERENCE = json.loads((FIXTURES / "reader-logits.json").read_text())
TEXTS = st.lists(st.text("aathe s'.,1\n\t\0\xa0é\u0301İ你😀", max_size=30), max_size=4)
STRINGS = tf.TensorSpec([None], tf.string)


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    found = {}
    for kind in ("bert", "distilbert", "roberta"):
        weights = tiny_models.write_reader(folder := tmp_path_factory.mktemp(kind), kind)
        reader = read_reader(str(folder))
        found[kind] = reader, weights, tf.function(reader.tokenizer.with_offsets, [STRINGS])
    return found


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_logits_follow_the_paper_whatever_the_padding(readers, kind):
    reader, weights, _ = readers[kind]
    windows = reader.cut(tf.constant(["the cafe is opening", "a"]), tf.constant(["is it?", ""]))[0]
    logits = reader.network(*network_inputs(windows.tokens.ids, windows.story_starts))
    if kind == "distilbert":
        weights = weights | {"embeddings.token_type_embeddings.weight": np.zeros((1, 1))}
    for row, ids in enumerate(windows.tokens.ids.to_list()):
        end = ids[-1]
        assert ids.count(end) == (3 if kind == "roberta" else 2)
        segments = np.int32(np.arange(len(ids)) > ids.index(end)) if kind == "bert" else 0
        states = bert.states(ids, weights, 2, tiny_models.HEADS, segments, 2 * (kind == "roberta"))
        expected = states @ weights["qa_outputs.weight"].T + weights["qa_outputs.bias"]
        assert_close(logits[row, : len(ids)], expected)


@given(TEXTS)
def test_byte_pairs_are_merged_as_in_the_paper(readers, texts):
    found = readers["roberta"][2](texts)
    for text, ids, starts, ends in zip(texts, *(x.to_list() for x in found[:3]), strict=True):
        expected = byte_pairs.pieces(text, tiny_models.BYTES, tiny_models.MERGES)
        assert [tiny_models.BPE_PIECES[i] for i in ids] == expected
        for piece, start, end in zip(expected, starts, ends, strict=True):
            spelled = bytes(map(tiny_models.BYTES.index, piece)).strip(b" ")
            assert spelled in text[start:end].encode() and (end - start <= len(piece))


@given(TEXTS)
def test_the_offsets_of_a_word_are_those_of_its_typed_form(readers, texts):
    reader, _, with_offsets = readers["bert"]
    for text, *columns in zip(texts, *(x.numpy() for x in with_offsets(texts)), strict=True):
        ids, starts, ends, opens, closes = columns
        words = [text[a:b] for a, b in zip(starts[opens], ends[closes], strict=True)]
        assert all(word == word.strip() for word in words)
        assert list(reader.tokenizer(tf.constant(words, tf.string)).values) == list(ids)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_best_span_of_overlapping_windows_is_found(readers, kind):
    reader = readers[kind][0]
    rng, words = np.random.default_rng(0), ["the", "cafe", "Zoë,", "opening", "at", "a\n"]
    stories = [" ".join(rng.choice(words, n)) for n in (3, 90, 25)]
    read = tf.function(reader.read, [STRINGS] * 2)
    spans, windows, *_ = read(stories, ["open?", "a " * 50, ""])
    logits = reader.network(*network_inputs(windows.tokens.ids, windows.story_starts)).numpy()
    for row, story in enumerate(stories):
        best, seen = [], set()
        for window in np.flatnonzero(windows.rows == row):
            _, starts, ends, opens, closes = (x[int(window)].numpy() for x in windows.tokens)
            assert len(starts) <= reader.window_tokens
            seen |= {place for a, b in zip(starts, ends, strict=True) for place in range(a, b)}
            pairs = [(i, j) for i in np.flatnonzero(opens) for j in np.flatnonzero(closes)]
            pairs = [(i, j) for i, j in pairs if 0 <= j - i < 30]
            scores = np.array([logits[window, i, 0] + logits[window, j, 1] for i, j in pairs])
            first, last = pairs[scores.argmax()]
            share = softmax(scores)[[i <= last and first <= j for i, j in pairs]].sum()
            null = max(logits[window, 0].sum(), reader.description.get("least_null", -np.inf))
            best.append(((scores.max() - null) / 2, story[starts[first] : ends[last]], share))
        assert seen >= {place for place, letter in enumerate(story) if not letter.isspace()}
        margin, text, share = max(best)
        assert spans.text[row].numpy().decode() == text == story[spans.start[row] : spans.end[row]]
        assert_close(spans.margin[row], margin, 1e-3)
        if len(best) == 1:
            assert_close(spans.chance[row], expit(margin) * share, 1e-3)


@pytest.mark.integration
@pytest.mark.parametrize("name", REFERENCE["readers"])
def test_real_readers_give_the_tokens_and_logits_of_transformers(name):
    try:
        reader = read_reader(name)
    except ka.InputError as error:
        if "cannot be had" not in str(error):
            raise
        pytest.skip(f"{name} cannot be downloaded.")
    expected, texts = REFERENCE["readers"][name], REFERENCE["texts"]
    ids, starts, ends, *_ = reader.tokenizer.with_offsets(tf.constant(texts))
    assert ids.to_list() == expected["ids"]
    assert tf.stack([starts, ends], axis=2).to_list() == expected["offsets"]
    windows = reader.cut(tf.constant([texts[3] + texts[4]]), tf.constant([REFERENCE["question"]]))[
        0
    ]
    assert windows.tokens.ids.to_list() == [expected["pair"]]
    logits = reader.network(*network_inputs(windows.tokens.ids, windows.story_starts))
    assert np.abs(logits[0] - np.array(expected["logits"])).max() < 1e-3
    assert reader.can_decline == ("squad2" in name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["RobertaForMaskedLM"]}, "no layer that points to an answer"),
        ({"model_type": "deberta-v2"}, "its model_type is 'deberta-v2'"),
        ({"hidden_act": "relu"}, "its hidden_act is 'relu'"),
    ],
)
def test_another_kind_of_model_is_refused(changes, message, tmp_path):
    tiny_models.write_reader(tmp_path, **changes)
    with pytest.raises(ka.InputError, match=f"{message}.*such as deepset/"):
        read_reader(str(tmp_path))
