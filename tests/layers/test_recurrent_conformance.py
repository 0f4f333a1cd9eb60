"""The further checklist of cells and their sequence layers."""

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from tests.helpers import arrays, assert_close, normal, randomize
from tests.layers.cases import RECURRENT, D

pytestmark = pytest.mark.parametrize("case", RECURRENT.values(), ids=RECURRENT)
X = normal(2, 6, D)
MASK = np.array([[0, 1, 1, 0, 1, 0], [1, 1, 1, 1, 1, 1]], bool)


def built(case, **flags):
    layer = case.layer(**flags)
    layer.build(X.shape)
    randomize(layer)
    return layer


def test_masked_steps_are_skipped(case):
    layer = built(case, return_sequences=True, return_state=True)
    outputs, *states = arrays(layer(X, mask=MASK))
    kept, *kept_states = arrays(layer(X[:1, MASK[0]]))
    assert_close([s[:1] for s in states], kept_states)
    assert_close(outputs[0, 1:], kept[0, [0, 1, 1, 2, 2]])
    assert not outputs[0, 0].any()


def test_returned_state_starts_a_second_rnn(case):
    layer = built(case, return_sequences=True, return_state=True)
    first, second = keras.Input((None, D)), keras.Input((None, D))
    _, *states = layer(first)
    assert [s.shape for s in states] == [(None, size) for size in layer.cell.state_size]
    model = keras.Model([first, second], built(case)(second, initial_state=states))
    assert_close(model([X[:, :2], X[:, 2:]]), layer(X)[0][:, -1])


def test_wrong_initial_state_is_named(case):
    layer = built(case)
    with pytest.raises(ValueError, match=r"`initial_state` must be a list .* Received.*\(2, 9\)"):
        layer(X, initial_state=[normal(2, 9)])


def test_stateful_carries_on_until_reset(case):
    whole = arrays(built(case, return_sequences=True)(X))[0]
    layer = built(case, return_sequences=True, stateful=True)
    for _ in range(2):
        assert_close([layer(X[:, :2]), layer(X[:, 2:])], [whole[:, :2], whole[:, 2:]])
        layer.reset_state()


def test_bidirectional(case):
    both = keras.layers.Bidirectional(case.layer(return_sequences=True))
    both.build(X.shape)
    randomize(both.forward_layer)
    randomize(both.backward_layer)
    one = built(case, return_sequences=True)
    forward, backward = arrays([one(X, mask=MASK), one(X[:, ::-1], mask=MASK[:, ::-1])])
    expected = np.concatenate([forward, backward[:, ::-1]], axis=-1) * MASK[..., None]
    assert_close(both(X, mask=MASK), expected)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_stacks_with_keras_cells(case, policy):
    keras.config.set_dtype_policy(policy)
    cells = [keras.layers.GRUCell(5), case.layer().cell, keras.layers.LSTMCell(2)]
    stacked = keras.Sequential([keras.Input((None, D)), keras.layers.RNN(cells)])
    expected = X
    for cell in cells:
        expected = keras.layers.RNN(cell, return_sequences=True)(expected)
    assert_close(
        stacked.predict(X, verbose=0), expected[:, -1], 1e-4 if policy == "float32" else 0.02
    )


def test_implicit_mask_is_honoured_and_passed_on(case):
    ids = keras.Input((None,), dtype="int32")
    x = keras.layers.Embedding(9, D, "normal", mask_zero=True)(ids)
    if case.is_cell:  # Keras's own RNN drops the mask after using it.
        y = case.layer()(x)
    else:
        _, *states = case.layer(return_state=True)(x)
        y = ka.AttentionPooling(3)(case.layer(return_sequences=True)(x, initial_state=states))
    model = keras.Model(ids, y)
    randomize(model)
    assert_close(model(np.array([[3, 1, 4, 0, 0]])), model(np.array([[3, 1, 4]])))
