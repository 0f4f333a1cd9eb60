import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import keras_attnmem as ka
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
        (lambda x: layers.GRU(4, return_sequences=True)(x) + x, False),
        (lambda x: (gru := layers.GRU(4, return_sequences=True))(gru(x)), False),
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
    assert 1 < stored / (4 * model.count_params()) < 1.5
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    logged = [PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    requests = {
        request.model_spec.signature_name: {
            k: tf.make_ndarray(x) for k, x in request.inputs.items()
        }
        for request in logged
    }
    assert requests.keys() == signatures(version) == {"serving_default", "step"}
    assert len(requests["serving_default"]["inputs"]) == 2
    reply = run_in_session(version, requests)["serving_default"]
    assert_close(reply["outputs"], model(requests["serving_default"]["inputs"]))


def test_exports_at_the_same_moment_get_different_numbers(tmp_path, monkeypatch):
    newest, both_have_looked, looks = versions.numbered, threading.Barrier(2, timeout=120), []

    def look(directory):
        looks.append(newest(directory))
        if len(looks) <= 2:
            both_have_looked.wait()
            return {}
        return looks[-1]

    monkeypatch.setattr(versions, "numbered", look)
    with ThreadPoolExecutor(2) as pool:
        made = list(pool.map(ka.export, [dense(), dense()], [tmp_path] * 2))
    assert sorted(made) == sorted(tmp_path.iterdir()) == [tmp_path / "1", tmp_path / "2"]
