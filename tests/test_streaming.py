"""Stepping through a causal model gives what the whole sequence gives."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_attnmem as ka
from keras_attnmem.models import causal_blocks, streaming_model, streaming_obstacles
from keras_attnmem.models.graphs import named_outputs
from keras_attnmem.serving.saved_export import SavedExport
from keras_attnmem.serving.streaming import streaming_signatures
from tests.helpers import arrays, assert_close, integration, normal, randomize, serve, slow

STEPS = 9
SMALL = {"key_size": 4, "value_size": 3}
IDS = np.array([[3, 1, 0, 0, 0, 4, 2, 0, 5], [0, 0, 2, 2, 1, 5, 0, 0, 0]], "int32")


class RunningSum(keras.Layer):
    def build(self, shape):
        self.stream_state_size = shape[-1]

    def call(self, x):
        return ops.cumsum(x, axis=1)

    def stream(self, sequences, state, mask=None):
        outputs = state[:, None] + ops.cumsum(sequences, axis=1)
        return outputs, outputs[:, -1]


class Squared(keras.Layer):
    stream_state_size = 0

    def call(self, x):
        return x * x


def chain(*parts, steps=None):
    return keras.Sequential([keras.Input((steps, 4)), *parts])


def embedded(*parts):
    start = keras.Input((None,), dtype="int32"), layers.Embedding(6, 4, mask_zero=True)
    return keras.Sequential([*start, *parts])


def body(function):
    x = keras.Input((None, 4))
    return keras.Model(x, function(x))


def several():
    ids, readings = keras.Input((None,), dtype="int32"), keras.Input((None, 4))
    user = keras.Input((3,))
    x = layers.Concatenate()([layers.Embedding(6, 2)(ids), readings[..., :3]])
    x = layers.Conv1D(4, 2, padding="causal")(x) + layers.Dense(4)(user)[:, None]
    x = ka.DeltaNet(4, **SMALL, return_sequences=True)(x, mask=ids > 0)
    summary = layers.Concatenate()([layers.GRU(2)(x), user, x[:, -1]])
    outputs = {"level": layers.Dense(1)(x), "alarm": layers.Dense(2, "softmax")(summary)}
    return keras.Model({"readings": readings, "ids": ids, "user": user}, outputs)


def scaled(x):
    return layers.Normalization(axis=None, mean=1.0, variance=2.0)(x)


def two_masks():
    ids = keras.Input((None,), dtype="int32")
    x = layers.Embedding(6, 4, mask_zero=True)(ids)
    windows = ka.SlidingWindowAttention(3), ka.WindowAttention(3)
    return keras.Model(ids, [window(x, mask=ids > 1) for window in windows])


def stack(**flags):
    return layers.RNN([layers.GRUCell(2), layers.LSTMCell(3)], **flags)


def convolutions():
    dilated = layers.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="tanh")
    return dilated, layers.ZeroPadding1D((2, 0)), layers.DepthwiseConv1D(3), layers.Conv1D(4, 1)


def memories():
    sizes = {"memory_size": 4, "word_size": 3, "controller_units": 4, "return_sequences": True}
    return ka.DNC(4, **sizes), ka.NTM(4, **sizes)


MODELS = {
    "convolutions": lambda: chain(*convolutions()),
    "fixed length": lambda: chain(layers.LSTM(3, return_sequences=True), steps=STEPS),
    "windows": lambda: embedded(
        ka.SlidingWindowAttention(3, 2), ka.WindowAttention(2, "key-value")
    ),
    "memories": lambda: embedded(*memories()),
    "nested": lambda: embedded(causal_blocks(4, kind="both", window=3, **SMALL), layers.GRU(2)),
    "nested in turn": lambda: embedded(chain(layers.Dense(4)), layers.GRU(2)),
    "masked stack": lambda: embedded(stack(return_sequences=True), *convolutions()),
    "masked last": lambda: embedded(layers.GRU(3)),
    "states": lambda: body(lambda x: layers.LSTM(2, return_sequences=True, return_state=True)(x)),
    "unrolled": lambda: chain(layers.LSTM(3, unroll=True), steps=STEPS),
    "summary as steps": lambda: chain(layers.GRU(3), layers.RepeatVector(2), layers.GRU(2)),
    "keywords": lambda: body(lambda x: layers.GRU(2)(sequences=layers.Dense(3)(inputs=x))),
    "per step": lambda: body(lambda x: gru(ops.matmul(scaled(x), normal(4, 3)))),
    "two masks": two_masks,
    "own layers": lambda: chain(Squared(), RunningSum()),
    "several": several,
}


def case(name):
    """A model, a batch by the names of `step`, and for each output all that it gives on the way."""
    model = MODELS[name]()
    randomize(model)
    batch = {"inputs": IDS if len(model.inputs[0].shape) == 2 else normal(2, STEPS, 4)}
    if name == "several":
        batch = {"ids": IDS, "readings": normal(2, STEPS, 4), "user": normal(2, 3)}
    return model, batch, named_outputs(model(batch.get("inputs", batch)))


def part_of(batch, part):
    return {name: x if name == "user" else x[:, part] for name, x in batch.items()}


def assert_continues(reply, whole, part):
    for name, y in whole.items():
        if len(y.shape) == 3:
            assert_close(reply[name], y[:, part])
        elif np.max(np.arange(STEPS)[part]) == STEPS - 1:
            assert_close(reply[name], y)


@pytest.mark.parametrize("name", MODELS)
def test_steps_and_chunks_in_turn_equal_the_whole_sequence(name):
    model, batch, whole = case(name)
    assert streaming_obstacles(model) == []
    step, chunk = streaming_model(model), streaming_model(model, one_step=False)
    state = np.zeros((2, step.input["state"].shape[1]), "float32")
    for part in (0, slice(1, 3), 3, slice(4, 7), slice(7, 8), 8):
        reply = (step if isinstance(part, int) else chunk)(part_of(batch, part) | {"state": state})
        assert_continues(reply, whole, part)
        (state,) = arrays(reply["next_state"])


@pytest.mark.parametrize("name", [integration("several"), *map(slow, list(MODELS)[:-1])])
def test_an_export_takes_a_history_and_then_steps(name, tmp_path):
    model, batch, whole = case(name)
    version, chunk = ka.export(model, tmp_path / "m"), streaming_model(model, one_step=False)
    first = part_of(batch, slice(8)) | {"state": np.zeros((2, chunk.input["state"].shape[1]), "f")}
    last = part_of(batch, 8) | {"state": np.array(chunk(first)["next_state"])}
    history, stepped = serve([(version, "steps", first), (version, "step", last)], tmp_path)
    assert_close(history["state"], last["state"])
    assert_continues(history, whole, slice(8))
    assert_continues(stepped, whole, 8)


@pytest.mark.parametrize(
    "name", [integration("several"), *map(slow, ["convolutions", "memories", "nested", "windows"])]
)
def test_onnx_runtime_steps(name, tmp_path):
    import onnxruntime

    model, batch, whole = case(name)
    step = streaming_model(model)
    state = np.zeros((2, step.input["state"].shape[1]), "float32")
    step(part_of(batch, 0) | {"state": state})
    step.export(file := str(tmp_path / "step.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(file)
    names = [output.name for output in session.get_outputs()]
    for t in range(STEPS):
        reply = dict(
            zip(names, session.run(None, part_of(batch, t) | {"state": state}), strict=True)
        )
        assert_continues(reply, whole, t)
        state = reply["next_state"]


def test_it_shares_the_weights_and_can_be_saved(tmp_path):
    model, batch, _ = case("nested")
    step = streaming_model(model)
    randomize(model, 0.3)
    step.save(tmp_path / "step.keras")
    request = {"inputs": IDS[:1, 0], "state": np.zeros((1, step.input["state"].shape[1]))}
    reply = keras.saving.load_model(tmp_path / "step.keras")(request)
    assert_close(reply["outputs"], model(IDS[:1, :1]))


def test_mixed_precision_streams():
    keras.config.set_dtype_policy("mixed_float16")
    model = chain(convolutions()[0], causal_blocks(4, kind="both", **SMALL), layers.GRU(2))
    step, x = streaming_model(model), normal(2, 3, 4)
    reply = {"next_state": np.zeros((2, step.input["state"].shape[1]), "float32")}
    for t in range(3):
        reply = step({"inputs": x[:, t], "state": np.array(reply["next_state"])})
    assert_close(reply["outputs"], model(x), 0.03)


class Positions(layers.Dense):
    def call(self, x):
        return super().call(x) + ops.arange(ops.shape(x)[1], dtype="float32")[:, None]


class Residual(ka.SlidingWindowAttention):
    def call(self, sequences):
        return sequences + super().call(sequences)

    def compute_output_spec(self, sequences):
        return keras.KerasTensor(sequences.shape)


class Summed(Squared):
    def call(self, x):
        return ops.cumsum(x, axis=1)


class Reversing(keras.Sequential):
    def call(self, inputs, training=None, mask=None):
        return super().call(inputs)[:, ::-1]


def by_name(x):
    b, a = keras.Input((None, 4), name="b"), keras.Input((None, 4), name="a")
    return keras.Model([b, a], a - b)({"a": x, "b": 2 * x})


def padded_twice(x):
    x = layers.Conv1D(3, 3, padding="causal")(layers.ZeroPadding1D((1, 0))(x))
    return layers.Conv1D(3, 2)(x)


def gru(x, **kwargs):
    return layers.GRU(4, return_sequences=True)(x, **kwargs)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (layers.Conv1D(2, 3, padding="same"), "sees later steps"),
        (layers.Conv1D(2, 3), "sees later steps"),
        (layers.Conv1D(2, 3, strides=2, padding="causal"), "has strides"),
        (lambda x: layers.Conv1D(2, 3)(layers.ZeroPadding1D(1)(x)), "must pad the start alone"),
        (layers.ZeroPadding1D((1, 0)), "keeps the steps"),
        (layers.GRU(2, go_backwards=True), "reads backwards"),
        (layers.GlobalAveragePooling1D(), "not known"),
        (layers.Softmax(axis=1), "not known"),
        (Positions(4), "not known"),
        (Summed(), "not known"),
        (Residual(2), "overrides `call`"),
        (Reversing([keras.Input((None, 4)), layers.Dense(2)]), "not known"),
        (by_name, "not known"),
        (padded_twice, "follows a `ZeroPadding1D`"),
        (lambda x: layers.BatchNormalization()(x, training=True), "`training=True`"),
        (layers.Dense(2, activation=layers.Softmax(axis=1)), "activation of its own"),
        (lambda x: ops.mean(x), "not known"),
        (lambda x: x[:, ::-1], "not known"),
        (lambda x: x[:, 0], "not known"),
        (lambda x: x[..., 0][..., 1:], "not known"),
        (lambda x: layers.Activation("softmax")(x[..., 0]), "not known"),
        (lambda x: x - ops.mean(x, axis=1, keepdims=True), "not known"),
        (lambda x: x + x[:, -1][:, None], "depends on the later ones"),
        (lambda x: gru(x, initial_state=layers.GRU(4)(x)), "depends on the later ones"),
        (lambda x: x + np.ones((5, 4), "float32"), "differs from step to step"),
        (lambda x: x[..., 0] * np.ones(5, "float32"), "differs from step to step"),
        (lambda x: ka.WindowAttention(2)(x, past=x), "is given `past`"),
    ],
)
def test_what_is_not_causal_is_refused(function, reason):
    model = body(lambda x: function(gru(x)))
    assert reason in " ".join(streaming_obstacles(model))
    with pytest.raises(ka.InputError, match="cannot stream"):
        streaming_model(model)


def test_all_the_obstacles_are_named_at_once():
    inner = chain(layers.Conv1D(4, 3, padding="same", name="wide"))
    model = chain(inner, layers.Bidirectional(layers.GRU(2, return_sequences=True), name="both"))
    assert [text.split()[0] for text in streaming_obstacles(model)] == ["'wide'", "'both'"]
    assert "remembers" in streaming_obstacles(chain(layers.Dense(2)))[0]


@pytest.mark.parametrize("first", [layers.MaxPooling1D(2), layers.Reshape((6, 8))])
def test_a_fixed_length_that_changes_before_the_memory_is_an_obstacle(first):
    model = chain(first, layers.LSTM(3), steps=12)
    assert streaming_obstacles(model) == [
        f"{first.name!r} is not known to treat each step by itself"
    ]


def test_a_sequence_of_one_step_streams():
    model = chain(layers.LSTM(3), steps=1)
    assert streaming_signatures(model, [normal(2, 1, 4)]).keys() == {"step", "steps"}


def test_a_wrong_stream_costs_an_export_only_its_step(tmp_path, caplog):
    class Forgetful(RunningSum):
        def stream(self, sequences, state, mask=None):
            return sequences, state

    version = ka.export(chain(Forgetful()), tmp_path)
    assert SavedExport(version).warm_up_requests().keys() == {"serving_default"}
    assert "differs from that of a whole sequence" in caplog.text
