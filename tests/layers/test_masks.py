"""A padding mask reaches our layers through those of Keras's that drop it."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_attnmem as ka
from tests.helpers import assert_close, randomize
from tests.layers.cases import SMALL

IDS = np.array([[3, 1, 4]])
on_keras_that_drops_masks = pytest.mark.skipif(
    layers.GRU(1).supports_masking, reason="This Keras passes masks through recurrent layers."
)


def both_ways():
    return layers.Bidirectional(layers.LSTM(2, return_sequences=True))


ENCODERS = {
    "bidirectional": lambda x: both_ways()(x),
    "stacked": lambda x: both_ways()(layers.Dense(4)(both_ways()(x))),
    "nested": lambda x: keras.Sequential([both_ways(), layers.Dropout(0.1)])(x),
    "backwards-dnc": lambda x: ka.DNC(4, **SMALL, return_sequences=True, go_backwards=True)(x),
    "residual": lambda x: layers.Add()([x, both_ways()(x)]),
    "cell": lambda x: layers.RNN(ka.DNCCell(4, **SMALL), return_sequences=True)(x),
}
READERS = {
    "pooling": lambda x, query: ka.AttentionPooling(3)(x),
    "attention": lambda x, query: ka.LuongAttention()(query, x),
    "decoder": lambda x, query: ka.AttentionDecoder(layers.GRUCell(2), ka.LuongAttention())(
        query[:, None], x
    ),
    "sentence": lambda x, query: ka.SentenceEncoder()(x),
    "hop": lambda x, query: ka.MemN2NHop()(query, x, x),
    "key-value": lambda x, query: ka.KeyValueMemory()(query, x, x),
    "window": lambda x, query: layers.GlobalAveragePooling1D()(ka.WindowAttention(2)(x)),
    "dnc": lambda x, query: ka.DNC(2, **SMALL)(x),
}


if not layers.GRU(1).supports_masking:  # An older Keras passes this mask on the wrong way round.
    ENCODERS["backwards"] = lambda x: layers.GRU(4, return_sequences=True, go_backwards=True)(x)


@pytest.mark.parametrize(
    ("encoder", "reader"),
    dict.fromkeys([*((e, "pooling") for e in ENCODERS), *(("bidirectional", r) for r in READERS)]),
)
def test_padding_changes_nothing_before_or_after_saving(encoder, reader, tmp_path):
    ids, query = keras.Input((None,), dtype="int32"), keras.Input((4,))
    states = ENCODERS[encoder](layers.Embedding(9, 4, mask_zero=True)(ids))
    model = keras.Model([ids, query], [READERS[reader](states, query), layers.Identity()(query)])
    randomize(model)
    model.save(tmp_path / "model.keras")
    asked = np.ones((1, 4), "float32")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert_close(each([np.pad(IDS, [(0, 0), (0, 4)]), asked]), model([IDS, asked]))


def test_a_model_that_passes_its_masks_itself_is_left_as_it_is():
    ids, encoder = keras.Input((None,), dtype="int32"), both_ways()
    before = encoder.supports_masking
    ka.AttentionPooling(3)(encoder(layers.Embedding(9, 4, mask_zero=True)(ids)), value_mask=ids > 0)
    assert encoder.supports_masking == before


@on_keras_that_drops_masks
@pytest.mark.parametrize(
    "words",
    [
        lambda: [ka.SentenceEncoder()],
        lambda: [both_ways(), ka.AttentionPooling(3)],
        lambda: [ka.WindowAttention(2), ka.AttentionPooling(3)],
    ],
)
def test_words_then_sentences(words):
    def model(shape):
        parts = [layers.Embedding(9, 4, mask_zero=True), *map(layers.TimeDistributed, words())]
        made = keras.Sequential([keras.Input(shape), *parts, both_ways(), ka.AttentionPooling(3)])
        randomize(made)
        return made

    document = np.array([[[3, 1, 4], [1, 5, 0]]])
    padded = np.pad(document, [(0, 0), (0, 2), (0, 3)])
    assert_close(model((4, 6))(padded), model((2, 3))(document))


@pytest.mark.parametrize("go_backwards", [False, True])
def test_a_trace_takes_the_mask_that_its_input_carries(go_backwards):
    ids, layer = np.array([[3, 1, 0, 0]]), ka.DNC(2, **SMALL, go_backwards=go_backwards)
    vectors = layers.Embedding(9, 4, mask_zero=True)(ids)
    assert_close(layer.trace(vectors), layer.trace(vectors.numpy(), mask=ids > 0))


@on_keras_that_drops_masks
def test_sentences_that_a_model_embeds_are_masked_where_they_are_empty():
    embedding = layers.Embedding(9, 4, mask_zero=True)
    sentence = keras.Sequential([keras.Input((3,)), embedding, both_ways(), ka.AttentionPooling(3)])
    documents = keras.Input((3, 3))
    states = both_ways()(layers.TimeDistributed(sentence)(documents))
    model = keras.Model(documents, ka.AttentionPooling(3)(states, return_attention_scores=True)[1])
    assert_close(model(np.array([[[3, 1, 0], [0, 0, 0], [0, 0, 0]]])), np.array([[1.0, 0, 0]]))


@pytest.mark.parametrize(
    ("mix", "name"), [(lambda x: layers.Conv1D(4, 1, name="mixer")(x), "mixer"), (abs, "absolute")]
)
def test_a_mask_that_cannot_be_restored_is_named_with_the_fix(mix, name):
    words = layers.Embedding(9, 4, mask_zero=True)(keras.Input((None,)))
    with pytest.warns(UserWarning, match=f"'{name}.*', before it, drops the mask.*`value_mask="):
        ka.AttentionPooling(3)(layers.Dense(4)(mix(words)))


@on_keras_that_drops_masks
@pytest.mark.parametrize("reader", [lambda: ka.AttentionPooling(3), lambda: ka.DNC(2, **SMALL)])
def test_a_layer_stored_without_restore_mask_gets_its_mask(reader):
    config = reader().get_config()
    del config["restore_mask"]
    stored, ids = type(reader()).from_config(config), keras.Input((None,))
    model = keras.Model(ids, stored(both_ways()(layers.Embedding(9, 4, mask_zero=True)(ids))))
    randomize(model)
    assert_close(model(np.array([[3, 1, 0, 0]])), model(np.array([[3, 1]])))


@pytest.mark.parametrize("reader", READERS)
def test_an_input_that_mixed_precision_casts_is_followed_too(reader):
    keras.config.set_dtype_policy("mixed_float16")
    result = READERS[reader](keras.KerasTensor((None, 5, 4)), keras.KerasTensor((None, 4)))
    assert result.shape[0] is None
