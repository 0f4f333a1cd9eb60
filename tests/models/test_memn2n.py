import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_attnmem import InputError, models
from keras_attnmem.models.story_embedding import MAX_WORDS_TO_COUNT, StoryTimes
from tests.helpers import assert_close, assert_gradients, normal, randomize
from tests.reference import attention as paper

STORY, QUESTION = [[1, 2, 3], [4, 5], [6, 2, 2, 7], [8]], [7, 1]
INPUTS = {
    "story": np.array([[s + [0] * (6 - len(s)) for s in [*STORY, [], []]]]),
    "question": np.array([[*QUESTION, 0]]),
}


@pytest.mark.parametrize(
    ("tying", "encoding", "size", "num_times", "linear", "is_gated"),
    [
        ("adjacent", "position", 9, 7, False, False),
        ("adjacent", "centered", MAX_WORDS_TO_COUNT + 1, 3, False, False),
        ("adjacent", "centered", 9, 7, True, False),
        ("layerwise", "bag", 9, 7, False, False),
        ("adjacent", "centered", 9, 7, False, True),
        ("adjacent", "centered", 9, 7, True, True),
        ("layerwise", "bag", 9, 7, False, True),
    ],
)
def test_follows_the_paper(tying, encoding, size, num_times, linear, is_gated):
    options = {"units": 4, "num_times": num_times, "tying": tying, "encoding": encoding}
    if is_gated:
        options |= {"use_gate": True, "use_order": True, "activation": "tanh"}
    model = models.memn2n(size, 3, use_linear_start=True, **options)
    randomize(model, 0.3)
    for switch in model.non_trainable_weights:
        switch.assign(float(linear))
    owners = {id(w): layer.name for layer in model.layers for w in layer.weights}
    names = [f"{owners[id(w)]}/{w.name}" for w in model.trainable_weights]

    def reference(values):
        p = dict(zip(names, values, strict=True))

        def hop(k):
            return [p[f"embedding_{i}/{part}"] for i in (k, k + 1) for part in ("words", "times")]

        if tying == "adjacent":
            tied = (
                [hop(0), hop(1), hop(2)],
                p["embedding_0/words"],
                p["embedding_3/words"][1:4],
                None,
            )
        else:
            tied = (
                [hop(0)] * 3,
                p["question_embedding/words"],
                p["answer/kernel"].T,
                p["hop_1/query_kernel"],
            )
        parts = "gate_kernel", "gate_bias", "order_kernel", "order_bias"
        layers = (1, 2, 3) if tying == "adjacent" else (1, 1, 1)
        extras = [[p.get(f"hop_{k}/{part}") for part in parts] for k in layers]
        return paper.memn2n(
            STORY, QUESTION, *tied, encoding, linear, num_times, extras if is_gated else None
        )

    with tf.GradientTape() as tape:
        logits = model(INPUTS)[0]
        loss = tf.reduce_sum(logits * normal(3))
    values = [w.numpy() for w in model.trainable_weights]
    assert_close(logits, reference(values))
    assert_gradients(
        tape.gradient(loss, model.trainable_weights), lambda v: reference(v) @ normal(3), values
    )


def test_reloads(tmp_path):
    model = models.memn2n(9, 3, return_attention_scores=True)
    model.save(tmp_path / "model.keras")
    assert model(INPUTS)[1].shape == (1, 3, 6)
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(INPUTS), model(INPUTS), 0)


def test_noise_is_a_sorted_random_choice_of_ages():
    layer, present = StoryTimes(50, 0.1), np.tile(np.arange(14) < 12, (6000, 1))
    assert (layer(present).numpy()[:, :12] == np.arange(12)[::-1]).all()
    ages = layer(present, training=True).numpy()[:, :12]
    assert (np.diff(ages) < 0).all()
    rng = np.random.default_rng(0)
    drawn = [sorted(rng.permutation(12 + rng.integers(3))[:12], reverse=True) for _ in ages]
    assert ages.max() == 13
    np.testing.assert_allclose(ages.mean(axis=0), np.mean(drawn, axis=0), atol=0.05)


def test_linear_start_lasts_its_epochs_and_never_outlives_training():
    model, seen = models.memn2n(9, 3, use_linear_start=True), []
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    def watch(*_):
        seen.append({float(w.numpy()) for w in model.non_trainable_weights})

    for epochs in (3, 1):
        callbacks = [models.LinearStart(2), keras.callbacks.LambdaCallback(on_epoch_end=watch)]
        model.fit(INPUTS, np.array([1]), epochs=epochs, callbacks=callbacks, verbose=0)
    watch()
    assert seen == [{1}, {1}, {0}, {1}, {0}]


def test_linear_start_needs_a_switch():
    callback = models.LinearStart(2)
    callback.set_model(models.memn2n(9, 3))
    with pytest.raises(InputError, match="use_linear_start=True"):
        callback.on_epoch_begin(0)
