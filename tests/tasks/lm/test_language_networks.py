import math

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.constants import LANGUAGE_DESIGNS, SENTENCE_END
from keras_attnmem.data import generate_pairs
from keras_attnmem.models import LanguageNetwork
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.lm.mixture import LanguageMixture
from keras_attnmem.tasks.lm.settings import RECIPES, Recipe
from keras_attnmem.tasks.lm.training import LanguageModule
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.schedules import Position
from tests.helpers import assert_close, integration, randomize, serve, slow

TRAIN, TEST = ([pair.target for pair in generate_pairs(n, seed=n)] for n in (600, 60))
SMALL = {"units": 24, "embedding_size": 12, "batch_size": 8, "unroll": 10, "dropout": 0}


@pytest.mark.parametrize("design", LANGUAGE_DESIGNS)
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


def test_blocks_train_from_a_state_as_they_do_on_a_whole_sequence():
    network, ids = tiny("delta-window"), np.random.default_rng(0).integers(9, size=(2, 7))
    weights = network.blocks.trainable_weights
    assert len(network.trainable_weights) == len(weights) + 2
    with tf.GradientTape(persistent=True) as tape:
        streamed = network.features(ids, training=True)[0] ** 3
        whole = network.blocks(tf.gather(network.vectors, ids), training=True) ** 3
    assert_close(tape.gradient(streamed, weights), tape.gradient(whole, weights), 1e-3)


def test_blocks_drop_out_in_training_alone_and_are_stored_under_their_own_name(tmp_path):
    network = LanguageNetwork(9, "delta-window", units=6, embedding_size=4, dropout=0.5)
    network.dropout.rate, ids = 0, np.arange(9)[None]
    assert np.abs(network.features(ids, None, True)[0] - network.features(ids)[0]).max() > 0.01
    network.save(tmp_path / "network.keras")
    assert_close(keras.saving.load_model(tmp_path / "network.keras")(ids), network(ids), 0)
    network.save_weights(tmp_path / "network.weights.h5")
    with h5py.File(tmp_path / "network.weights.h5") as file:
        names = []
        file.visit(names.append)
    assert "blocks/layers/delta_net" in names and not any("streamed" in name for name in names)


def tiny(design="lstm"):
    network = LanguageNetwork(9, design, units=6, embedding_size=4, window=3)
    randomize(network)
    return network


def test_the_cache_is_that_of_grave_et_al():
    network, size, ids = tiny(), 4, np.random.default_rng(0).integers(3, 6, 12, dtype="int32")
    mixture = LanguageMixture(network, None, size)
    mixture.shares.assign([0.6, 0.4, 0])
    mixture.sharpness.assign(2.0)
    before = np.array([[SENTENCE_END, *ids[:-1]]])
    hidden, own = network.features(before)[0][0].numpy(), tf.nn.softmax(network(before))[0].numpy()
    expected = []
    for t, word in enumerate(ids):
        seen = np.arange(max(t - size, 0), t)
        weights, share = np.exp(2 * hidden[seen] @ hidden[t]), 0.4 * len(seen) / size
        cached = weights[ids[seen] == word].sum() / weights.sum() if t else 0
        expected.append((1 - share) * own[t, word] + share * cached)
    assert_close(mixture(ids[None])["log_probs"][0], np.log(expected))


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_tuning_trusts_the_cache_only_where_words_return(policy):
    keras.config.set_dtype_policy(policy)
    mixture, shares = LanguageMixture(tiny(), None, 4), []
    for ids in (np.full(60, 5, "int32"), np.arange(60, dtype="int32") % 9):
        mixture.tune(ids)
        shares.append(float(mixture.shares[1]))
        assert np.isfinite(mixture(ids[None])["log_probs"]).all()
    assert shares[0] > 0.9 and shares[1] < 0.1
    mixture.tune(None)
    assert_close(mixture.shares.value, np.array([7 / 8, 1 / 8, 0]))


def test_training_carries_state_and_window_from_batch_to_batch_and_not_across_passes():
    network, ids = tiny("key-value"), np.random.default_rng(0).integers(9, size=40, dtype="int32")
    module = LanguageModule(network, ids, ids, Recipe(batch_size=2, unroll=8), 0)
    before = np.array([SENTENCE_END, *ids[:-1]]).reshape(2, 20)
    whole = keras.losses.sparse_categorical_crossentropy(ids.reshape(2, 20), network(before), True)
    for _ in range(2):
        batches = (module.collate(tf.constant(rows)) for rows in module.sample(None))
        found = [tf.reshape(module.losses(network, batch), [2, -1]) for batch in batches]
        assert_close(tf.concat(found, axis=1), whole)


def test_zaremba_rates_and_clipping_are_the_papers_for_a_loss_summed_over_20_steps():
    ids = np.zeros(12_000, "int32")
    module = LanguageModule(tiny(), ids, ids, RECIPES["zaremba-small"], 0)
    optimizer, rates = module.model.optimizer, []
    for step in range(module.epochs * module.steps_per_epoch):
        rates.append(module.schedule(Position(step, step / module.steps_per_epoch)) / 20)
    by_epoch = [1, 1, 1, 1, *0.5 ** np.arange(1, 10)]
    assert rates == pytest.approx(np.repeat(by_epoch, 30)) and optimizer.global_clipnorm * 20 == 5


@pytest.mark.parametrize("recipe", ["quick", "default"])
def test_only_the_quick_recipe_starts_from_the_counts_of_words(recipe):
    counts = np.array([0, 0, 7, 90, 3, 0, 20, 1, 0])
    ids = np.repeat(np.arange(9, dtype="int32"), counts)
    trainer = LanguageModule(tiny(), ids, ids, RECIPES[recipe], 0).new_model()
    expected = counts + 1 if recipe == "quick" else np.ones(9)
    for network in (trainer.learner, trainer.average):
        assert_close(tf.nn.softmax(network.output_bias), expected / expected.sum())


@pytest.mark.parametrize(("num_unknown", "share"), [(0, 0.5), (1, 0.5), (3, 0)])
def test_a_word_seen_once_is_trained_as_itself_and_as_a_scarce_unknown_word(num_unknown, share):
    ids = np.array([3, 3, 4, 5, 6, SENTENCE_END, *[0] * num_unknown], "int32")
    module, is_hidden = LanguageModule(tiny(), ids, ids, Recipe(), 0), []
    for step in range(200):
        module.model.optimizer.iterations.assign(step)
        is_hidden.append(module._with_unknowns(tf.constant(ids)).numpy() != ids)
    assert np.mean(is_hidden, 0) == pytest.approx(share * np.isin(ids, [4, 5, 6]), abs=0.15)


@pytest.mark.parametrize("policy", [integration("float32"), slow("mixed_bfloat16")])
def test_a_run_cut_within_an_epoch_resumes_exactly(policy, tmp_path):
    keras.config.set_dtype_policy(policy)

    def weights(**options):
        model = ka.LanguageModel(model="key-value", **SMALL)
        model.fit([*TRAIN[:50], "seen once", *TRAIN[50:]], epochs=1, verbose=False, **options)
        return model.model.get_weights()

    weights(run_folder=tmp_path, max_minutes=1e-6)
    assert_close(weights(run_folder=tmp_path), weights(), 0)


def test_the_cache_and_the_counts_have_their_say_before_they_are_tuned():
    model = ka.LanguageModel(cache=20, order=2, **SMALL)
    model._prepare(FitArguments(TRAIN, epochs=1), None)
    assert_close(model._stored().shares.value, np.array([0.7, 0.1, 0.2]))


@pytest.mark.parametrize(
    ("name", "value"), [("unused_id", 9), ("unused_id", -1), ("uniform_init", "x")]
)
def test_a_wrong_argument_of_the_network_is_named(name, value):
    with pytest.raises(ka.InputError, match=f"`{name}` must be"):
        LanguageNetwork(9, **{name: value})


@pytest.fixture(scope="module")
def model():
    model = ka.LanguageModel(model="key-value", cache=20, order=2, learning_rate=0.02, **SMALL)
    model.fit(TRAIN, epochs=8, verbose=False)
    return model


def test_it_learns_and_a_stream_scores_the_same_in_any_chunks(model, monkeypatch):
    scores = model.evaluate(TEST)
    assert scores["perplexity"] < 5 and scores["network_perplexity"] < 5
    monkeypatch.setattr("keras_attnmem.tasks.lm.mixture.CHUNK_STEPS", 13)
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


@pytest.mark.parametrize(
    "design", [integration(d) if d == "key-value" else slow(d) for d in LANGUAGE_DESIGNS]
)
def test_the_export_starts_each_row_afresh(design, tmp_path):
    model = ka.LanguageModel(model=design, cache=20, order=2, embedding_size=12)
    model.fit(TRAIN[:40], epochs=1, verbose=False)
    assert_close(model._stored().shares.value, np.array([0.7, 0.1, 0.2]))  # None was held out.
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
        ({"window": 4}, "'lstm' has no `window`"),
        ({"model": "memn2n", "units": 4}, "'memn2n' has no `units`"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            ka.LanguageModel(**settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "zaremba-small", "batch_size": 2},
        {"recipe": "quick", "batch_size": 8},
        {"model": "ngram-rnn", "learning_rate": 0.02, **SMALL},
        {"model": "delta-window", "learning_rate": 0.02, **SMALL},
        {"model": "memn2n", "learning_rate": 0.02, **SMALL, "units": None},
    ],
)
def test_the_other_recipes_learn(settings):
    model = ka.LanguageModel(**settings)
    assert model.fit(TRAIN, epochs=6, verbose=False)["best"]["val_perplexity"] < 6
