import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from packaging.version import Version
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import keras_attnmem as ka
from keras_attnmem.backend.keras_compat import exact_products, recorded_calls, without_cudnn
from keras_attnmem.serving import versions
from keras_attnmem.serving.session import run_in_session
from tests.helpers import assert_close, normal, randomize, serve
from tests.layers.cases import SMALL


def dense():
    return keras.Sequential([keras.Input((3,)), layers.Dense(2)])


def sequence(*chain, step=(4,)):
    return keras.Sequential([keras.Input((None, *step)), *chain])


def signatures(version):
    return set(tf.saved_model.load(str(version)).signatures)


@pytest.mark.slow
def test_a_trained_chain_streams_step_by_step(tmp_path):
    x = keras.Input((None, 4))
    y = ka.DNC(3, **SMALL, return_sequences=True)(layers.Dense(5)(x))
    y = layers.RNN(ka.NTMCell(3, **SMALL), return_sequences=True)(y)
    model = keras.Model(x, layers.Dense(2)(layers.LSTM(3, return_sequences=True)(y)))
    randomize(model)
    model(normal(2, 3, 4), training=True)  # Leaves compiled code behind, which must stay out.
    version, sequence = ka.export(model, tmp_path), normal(3, 21, 4)

    step = tf.saved_model.load(str(version)).signatures["step"]
    states, outputs = [tf.zeros([3, step.structured_input_signature[1]["state"].shape[1]])], []
    for t in range(21):
        reply = step(inputs=sequence[:, t], state=states[-1])
        states.append(reply["state"])
        outputs.append(reply["outputs"])
    assert_close(np.stack(outputs, axis=1), model(sequence))
    last = {"inputs": sequence[:, -1], "state": states[-2].numpy()}
    whole, stepped = serve(
        [(version, "serving_default", {"inputs": sequence}), (version, "step", last)], tmp_path
    )
    assert_close([whole["outputs"], stepped["outputs"]], [model(sequence), outputs[-1]])


@pytest.mark.parametrize(
    ("body", "streams"),
    [
        (lambda x: layers.Dense(2)(layers.GRU(3)(x)), True),
        (lambda x: layers.GRU(3, go_backwards=True)(x), False),
        (lambda x: layers.GRU(3)(layers.Conv1D(3, 2)(x)), False),
        (lambda x: layers.GRU(4, return_sequences=True)(x) + x, True),
        (lambda x: (gru := layers.GRU(4, return_sequences=True))(gru(x)), True),
        (lambda x: layers.GRU(4)(layers.Concatenate(1)([x, x])), False),
        (lambda x: layers.GRU(4)(x, mask=x[:, :, 0] > 0), True),
    ],
)
def test_step_is_offered_only_where_it_is_right(tmp_path, body, streams):
    x = keras.Input((None, 4))
    assert ("step" in signatures(ka.export(keras.Model(x, body(x)), tmp_path))) == streams


def test_every_kind_of_per_step_layer_streams_and_a_convolutional_rnn_does_not(tmp_path):
    per_step = [layers.Softmax(), layers.Rescaling(2), layers.BatchNormalization(), layers.ReLU()]
    per_step += [layers.LayerNormalization(), layers.Dropout(0.5), layers.Masking()]
    assert "step" in signatures(ka.export(sequence(*per_step, layers.GRU(2)), tmp_path))
    convolutional = sequence(layers.ConvLSTM1D(2, 2), step=(4, 3))
    assert "step" not in signatures(ka.export(convolutional, tmp_path))


def test_names_and_raw_text(tmp_path):
    text, extra = keras.Input((), dtype="string", name="text"), keras.Input((2,), name="extra")
    ids = layers.TextVectorization(vocabulary=["good", "bad"])(text)
    pooled = ka.AttentionPooling(3)(layers.Embedding(4, 2, mask_zero=True)(ids))
    model = keras.Model([text, extra], {"sum": pooled + extra, "pooled": pooled})
    request = {"text": ["Good, not bad", ""], "extra": normal(2, 2)}
    (reply,) = serve(
        [(ka.export(model, tmp_path, sample=request), "serving_default", request)], tmp_path
    )
    assert reply.keys() == {"sum", "pooled"}
    assert_close(reply, model([tf.constant(request["text"]), tf.constant(request["extra"])]))


def test_versions_count_up_and_appear_only_when_checked(tmp_path, monkeypatch):
    (tmp_path / "9").mkdir(), (tmp_path / "notes").mkdir()
    check = versions.verify

    def watched(draft, signatures):
        assert [p.name for p in tmp_path.iterdir() if p.name.isdecimal()] == ["9"]
        check(draft, signatures)

    monkeypatch.setattr(versions, "verify", watched)
    assert ka.export(dense(), tmp_path) == tmp_path / "10"
    assert {p.name for p in tmp_path.iterdir()} == {"9", "10", "notes"}
    assert (tmp_path / "10").stat().st_mode == (tmp_path / "9").stat().st_mode


class Noisy(keras.Layer):
    def call(self, x):
        return x + tf.random.normal(tf.shape(x))


def test_an_export_that_disagrees_is_not_published(tmp_path):
    broken = dense()
    broken.set_weights([np.nan * w for w in broken.get_weights()])
    for model in (keras.Sequential([keras.Input((3,)), Noisy()]), broken):
        with pytest.raises(ka.InputError, match="not published"):
            ka.export(model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_refusals(tmp_path):
    (tmp_path / "file").touch()
    stateful = keras.Sequential([keras.Input((None, 3), 2), ka.DNC(2, stateful=True)])
    for arguments, message in [
        ((layers.Dense(2), tmp_path), "`model` must be"),
        ((keras.Sequential([layers.Dense(2)]), tmp_path), "`model` must be"),
        ((stateful, tmp_path), "stateful=False"),
        ((sequence(layers.TimeDistributed(layers.Dense(2))), tmp_path), "TimeDistributed"),
        ((sequence(layers.Conv1D(2, 9)), tmp_path), "Pass a batch .* as `sample`"),
        ((dense(), tmp_path / "file"), "Cannot write"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            ka.export(*arguments)
    with pytest.raises(ka.InputError, match="`sample` must be"):
        ka.export(dense(), tmp_path, sample=normal(2, 4))


def test_an_export_has_warm_up_requests_and_its_weights_once(tmp_path):
    model = sequence(layers.Dense(300), layers.GRU(100))
    version = ka.export(model, tmp_path, sample=normal(40, 3, 4))
    stored = sum(file.stat().st_size for file in version.rglob("*") if file.is_file())
    copies = 1 if Version(keras.__version__) >= Version("3.16") else 2
    assert 1 < stored / (4 * model.count_params()) < copies + 0.5
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    logged = [PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    requests = {
        request.model_spec.signature_name: {
            k: tf.make_ndarray(x) for k, x in request.inputs.items()
        }
        for request in logged
    }
    assert requests.keys() == signatures(version) == {"serving_default", "step", "steps"}
    assert len(requests["serving_default"]["inputs"]) == 2
    reply = run_in_session(version, requests)["serving_default"]
    assert_close(reply["outputs"], model(requests["serving_default"]["inputs"]))


def test_exports_at_the_same_moment_get_different_numbers(tmp_path, monkeypatch):
    # Both see an empty folder at first, as two processes might.
    looks = iter([{}, {}, {1: tmp_path / "1"}])
    monkeypatch.setattr(versions, "numbered", lambda _: next(looks))
    with ThreadPoolExecutor(2) as pool:
        made = list(pool.map(ka.export, [dense(), dense()], [tmp_path] * 2))
    assert sorted(made) == sorted(tmp_path.iterdir()) == [tmp_path / "1", tmp_path / "2"]


@pytest.mark.parametrize(
    "change",
    [lambda _: recorded_calls(), lambda _: exact_products(), without_cudnn],
    ids=["recorded_calls", "exact_products", "without_cudnn"],
)
def test_what_an_export_changes_is_put_back_when_threads_overlap(change):
    lstm, call, second_has_started = layers.LSTM(2), keras.Layer.__call__, threading.Event()
    first_has_ended = threading.Event()

    def second():
        with change([lstm]):
            second_has_started.set()
            first_has_ended.wait()

    with ThreadPoolExecutor(1) as pool:
        with change([lstm]):
            running = pool.submit(second)
            second_has_started.wait(0.3)
        first_has_ended.set()
        running.result()
    assert keras.Layer.__call__ is call and not tf.config.functions_run_eagerly()
    assert lstm.use_cudnn == "auto" and tf.config.experimental.tensor_float_32_execution_enabled()


def test_an_export_is_traced_and_checked_without_tensor_float_32(tmp_path):
    seen = set()

    def note(x):
        seen.add(tf.config.experimental.tensor_float_32_execution_enabled())
        return x

    model = sequence(layers.Masking(), layers.Lambda(note, mask=lambda _, m: m), layers.GRU(2))
    seen.clear()
    ka.export(model, tmp_path)
    assert seen == {False}


def test_an_export_leaves_out_the_layers_that_other_threads_call():
    own, other = layers.Dense(2), layers.Dense(2)
    with ThreadPoolExecutor(1) as pool, recorded_calls() as calls:
        pool.submit(other, normal(1, 3)).result()
        own(normal(1, 3))
    assert [layer for layer, _ in calls] == [own]


def test_a_model_without_step_is_told_why(tmp_path, caplog):
    ka.export(sequence(layers.Conv1D(3, 2, name="mixer"), layers.GRU(3)), tmp_path)
    assert "cannot stream: 'mixer' sees later steps" in caplog.text


@pytest.mark.slow
class Scorer(keras.Model):
    def __init__(self):
        super().__init__()
        self.vectors, self.pooling = layers.Embedding(9, 3, mask_zero=True), ka.AttentionPooling(3)

    def call(self, ids):
        return self.pooling(self.vectors(ids))


def test_a_subclassed_model_and_functions_as_named_signatures(tmp_path):
    model, vocabulary, scale = Scorer(), ka.text.Vocabulary(["a", "b"]), tf.Variable(3.0)

    def embed(text):
        return {"vector": scale * model(vocabulary(tf.strings.split(text)).to_tensor())}

    @tf.function(input_signature=[tf.TensorSpec([None, 2])] * 2)
    def add(left, right):
        return left + right

    sample = {"serving_default": np.array([[1, 2]]), "embed": ["a b"]}
    version = ka.export(
        {"serving_default": model, "embed": embed, "add": add}, tmp_path, sample=sample
    )
    ids, x = np.array([[2, 1, 1], [2, 0, 0]]), normal(3, 2)
    requests = {
        "serving_default": {"inputs": ids},
        "embed": {"text": ["b a a", "b"]},
        "add": {"left": x, "right": x},
    }
    replies = serve([(version, *request) for request in requests.items()], tmp_path)
    assert_close(replies, [model(ids), 3 * model(ids), 2 * x])


def test_a_function_that_is_no_graph_is_refused(tmp_path):
    with pytest.raises(ka.InputError, match="cannot be made a graph"):
        ka.export(lambda x: tf.constant(x.numpy()), tmp_path, sample=normal(2, 3))


def masked(kind, *chain):
    start = [keras.Input((None,), dtype="int32")]
    if kind == "text":
        start = [keras.Input((), dtype="string"), layers.TextVectorization(vocabulary=["a", "b"])]
    model = keras.Sequential([*start, layers.Embedding(9, 4, mask_zero=True), *chain])
    randomize(model)
    return model


@pytest.mark.parametrize("kind", ["ids", "text"])
def test_a_model_whose_result_depends_on_padding_is_refused(kind, tmp_path):
    model = masked(kind, layers.Conv1D(2, 1), ka.AttentionPooling(3))
    with pytest.raises(ka.InputError, match="Padding the input 'inputs' changes the output"):
        ka.export(model, tmp_path)
    assert ka.export(model, tmp_path, check_padding=False).name == "1"


@pytest.mark.parametrize(("kind", "empty"), [("ids", np.zeros((2, 0))), ("text", ["", "?"])])
def test_a_batch_of_no_steps_gets_the_reply_to_padding_alone(kind, empty, tmp_path):
    both_ways = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
    model = masked(kind, both_ways, ka.AttentionPooling(3), layers.Dense(2))
    reply = run_in_session(ka.export(model, tmp_path), {"serving_default": {"inputs": empty}})
    assert_close(reply["serving_default"]["outputs"], np.tile(model.layers[-1].bias, (2, 1)))


@pytest.mark.integration
@pytest.mark.parametrize("slots", [5, 200], ids=["comparing", "sorting"])
def test_a_model_of_fixed_shapes_converts_to_litert(slots, tmp_path):
    sizes = {**SMALL, "memory_size": slots}
    chain = ka.DNC(4, **sizes, return_sequences=True), ka.AttentionPooling(3)
    model, x = keras.Sequential([keras.Input((6, 3), batch_size=1), *chain]), normal(1, 6, 3)
    randomize(model)
    model.export(tmp_path, input_signature=[tf.TensorSpec(x.shape)], verbose=False)
    converted = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()
    run = tf.lite.Interpreter(model_content=converted).get_signature_runner("serving_default")
    assert_close(run(**dict.fromkeys(run.get_input_details(), x)), model(x), 1e-3)


class WithExtra(keras.Model):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def call(self, inputs):
        return self.encoder(inputs["ids"]) + inputs["extra"]


def test_padding_is_checked_with_several_inputs_too(tmp_path):
    encoder = masked("ids", layers.Conv1D(2, 1), ka.AttentionPooling(3))
    left, right = (keras.Input((None,), dtype="int32", name=name) for name in ("ids", "others"))
    twins = keras.Model([left, right], encoder(left) - encoder(right))
    sample = {"ids": np.array([[1, 2]]), "extra": normal(1, 2)}
    for model, given in ((twins, None), (WithExtra(encoder), sample)):
        with pytest.raises(ka.InputError, match="Padding the input 'ids' changes the output"):
            ka.export(model, tmp_path, sample=given)


def test_models_that_cannot_stream_are_still_exported(tmp_path):
    class Wrapped(keras.Layer):
        def __init__(self):
            super().__init__()
            self.inner = layers.TimeDistributed(layers.Dense(2))

        def call(self, x):
            return self.inner(x)

    x = keras.Input((5, 3))
    deep = keras.Sequential([x, *(layers.ReLU() for _ in range(300))])
    positioned = keras.Model(x, layers.GRU(2)(x + normal(5, 3)))
    for model in (deep, positioned, keras.Model(x, Wrapped()(x))):
        assert signatures(ka.export(model, tmp_path)) == {"serving_default"}


def test_an_unmasked_recurrent_model_takes_a_batch_of_no_steps(tmp_path):
    model = sequence(layers.GRU(2))
    request = {"serving_default": {"inputs": np.zeros((2, 0, 4))}}
    reply = run_in_session(ka.export(model, tmp_path), request)["serving_default"]
    assert_close(reply["outputs"], model(np.zeros((2, 1, 4))))
