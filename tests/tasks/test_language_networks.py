import math

import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data import generate_pairs
from keras_attnmem.models import LanguageNetwork
from keras_attnmem.models.language_network import DESIGNS
from keras_attnmem.serving.signature import as_rows
from tests.helpers import assert_close, randomize, serve

TRAIN, TEST = ([pair.target for pair in generate_pairs(n, seed=n)] for n in (600, 60))
SMALL = {"units": 24, "embedding_size": 12, "batch_size": 8, "unroll": 10, "dropout": 0}


@pytest.mark.parametrize("design", DESIGNS)
def test_no_design_sees_the_future_and_chunks_equal_the_whole(design):
    network = LanguageNetwork(9, design, units=7, embedding_size=4, num_layers=2, window=3)
    randomize(network)
    ids = np.random.default_rng(0).integers(9, size=(2, 7), dtype="int32")
    whole, state, pieces = network.features(ids)[:2], None, []
    for piece in np.split(ids, [1, 5], axis=1):
        *found, state = network.features(piece, state)
        pieces.append(found)
    assert_close([tf.concat(column, axis=1) for column in zip(*pieces, strict=True)], whole)
    changed = network.features((ids + np.eye(7, dtype="int32")[4]) % 9)[0]
    assert list(np.abs(changed - whole[0]).max(axis=(0, 2)) > 1e-6) == [False] * 4 + [True] * 3


@pytest.fixture(scope="module")
def model():
    model = ka.LanguageModel(model="key-value", cache=20, order=2, learning_rate=0.02, **SMALL)
    model.fit(TRAIN, epochs=8, verbose=False)
    return model


def test_it_learns_and_a_stream_scores_the_same_in_any_chunks(model, monkeypatch):
    scores = model.evaluate(TEST)
    assert scores["perplexity"] < 5 and scores["network_perplexity"] < 5
    monkeypatch.setattr("keras_attnmem.tasks.language_mixture.CHUNK_STEPS", 13)
    assert model.evaluate(TEST) == pytest.approx(scores, rel=1e-4)
    whole = model.predict("\n".join(TEST))
    assert math.exp(-whole["log_prob"] / whole["num_tokens"]) == pytest.approx(
        scores["perplexity"], rel=1e-4
    )


def test_next_words_are_the_distribution_that_scores(model, tmp_path):
    model = ka.load(model.save(tmp_path / "lm.keras"))
    model._stored().shares.assign([0.5, 0.3, 0.2])
    text = "Le chat voit le chat rouge."
    found = model.explain(text)
    assert np.shape(found["attention"]) == (7, 5) and found["tokens"] == [*text.split(), "</s>"]
    for end, word in enumerate(found["tokens"]):
        chances = model.next_words(" ".join(text.split()[:end]))
        assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
        assert math.log(chances[word]) == pytest.approx(found["token_log_probs"][end], abs=1e-3)
    surprise, looks = ka.plots.explain(model, [text]).views[0].panels
    assert looks.weights[3].tolist() == [*found["attention"][3][2::-1], 0, 0, 0, 0]
    assert_close(surprise.weights[0] * -math.log(2), np.array(found["token_log_probs"]))
    assert model.generate("La", seed=1) == model.generate("La", seed=1) != ""


@pytest.mark.slow
def test_the_export_starts_each_row_afresh(model, tmp_path):
    texts = [*TEST[:4], "", "inconnu"]
    request = model.export(tmp_path), "serving_default", {"text": [t.encode() for t in texts]}
    assert as_rows(*serve([request], tmp_path)) == [
        pytest.approx(model.predict(t), abs=1e-3) for t in texts
    ]


def test_options_of_another_model_are_refused():
    for settings, message in [
        ({"model": "ngram", "cache": 9}, "`cache` belongs to the neural"),
        ({"smoothing": "mle"}, "belongs to n-grams"),
        ({"model": "ngram", "k": 2}, "add-k"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            ka.LanguageModel(**settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "zaremba-small", "batch_size": 2},
        *({"model": name, "learning_rate": 0.02, **SMALL} for name in ("ngram-rnn", "memn2n")),
    ],
)
def test_the_other_recipes_learn(settings):
    model = ka.LanguageModel(**settings)
    assert model.fit(TRAIN, epochs=6, verbose=False)["best"]["val_perplexity"] < 6
