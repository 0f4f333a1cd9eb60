"""The models and the configuration in exported/."""

import json
import re
import runpy
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text  # noqa: F401
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import keras_attnmem as ka
from keras_attnmem.data.algorithm_batches import copy
from keras_attnmem.serving.client import Client
from keras_attnmem.serving.session import open_session
from keras_attnmem.serving.signature import as_rows
from tests.helpers import ROOT, serve

EXPORTED = ROOT / "exported"
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "serving.py"))
CURLS = {
    name: json.loads(body)["instances"][0]
    for name, body in re.findall(
        r"curl \S+/models/(\w+):predict -d '(.*)'", (ROOT / "docs/serving.md").read_text("utf-8")
    )
}
ANSWERS = {
    "qa": ("answer", "café"),
    "translate": ("translation", "Le chat rouge voit la vache."),
    "respond": ("response", "Your orders are under Account."),
    "dialog": ("response", "Booked to Lima."),
    "lm": ("num_tokens", 6),
}
AWKWARD = [
    b"",
    b" \n\t",
    b"\xff\xfe caf\xc3",
    b"\x00",
    b"word. " * 300_000,
    "長".encode() * 500_000,
]


def test_the_configuration_serves_every_model_and_all_are_small():
    config = text_format.Parse((EXPORTED / "models.config").read_text(), ModelServerConfig())
    paths = {model.name: model.base_path for model in config.model_config_list.config}
    assert paths == {p.parent.name: f"/models/{p.parent.name}" for p in EXPORTED.glob("*/1")}
    assert paths.keys() == CURLS.keys() == {*ANSWERS, "copy"}
    assert not any(ka.check_export(EXPORTED / name) for name in paths)
    assert sum(file.stat().st_size for file in EXPORTED.rglob("*") if file.is_file()) <= 5e6
    flags = re.findall(r"- (--\S+)", (EXPORTED / "compose.yaml").read_text())
    assert flags == ["--model_config_file=/models/models.config"]  # Batching can stop the server.


@pytest.mark.parametrize("name", [*ANSWERS, "copy"])
def test_each_loads_in_python_and_stores_its_weights_once(name):
    assert "serving_default" in tf.saved_model.load(str(EXPORTED / name / "1")).signatures
    reader = tf.train.load_checkpoint(str(EXPORTED / name / "1" / "variables" / "variables"))
    arrays = [np.asarray(reader.get_tensor(key)) for key in reader.get_variable_to_shape_map()]
    stored = [x.tobytes() for x in arrays if x.dtype == "float32" and len(np.unique(x)) > 100]
    graph = (EXPORTED / name / "1" / "saved_model.pb").read_bytes()
    assert len({*stored}) == len(stored) > 0 and not any(weights in graph for weights in stored)


@pytest.mark.integration
def test_they_answer_the_docs_requests_and_no_bad_row_fails_its_batch(tmp_path):
    requests = [
        (EXPORTED / name / "1", signature, {k: [v.encode(), *more] for k, v in CURLS[name].items()})
        for name in ANSWERS
        for signature, more in (("serving_default", []), ("explain", AWKWARD))
    ]
    inputs, targets, _ = copy(np.random.default_rng(0), 4, 15)
    *replies, copied = serve(
        [*requests, (EXPORTED / "copy" / "1", "serving_default", {"inputs": inputs})], tmp_path
    )
    assert (copied["outputs"].round() == targets)[:, 16:].all()
    for (key, answer), alone, mixed in zip(
        ANSWERS.values(), replies[::2], replies[1::2], strict=True
    ):
        (row,), rows = as_rows(alone), as_rows(mixed)  # This decodes all text as UTF-8.
        assert row[key] == answer and row["status"] == "ok"
        assert {name: rows[0][name] for name in row} == pytest.approx(row, abs=1e-4)
        assert [rows[i]["status"] != "ok" for i in (3, 5, 6)] == [True] * 3
        json.dumps(rows, allow_nan=False, default=np.ndarray.tolist)


@pytest.mark.parametrize("name", ["qa", *(pytest.param(n, marks=pytest.mark.slow) for n in CURLS)])
def test_threads_get_the_answers_of_one(name):
    with open_session(version := EXPORTED / name / "1") as run:
        calls = list(BENCHMARK["mixed_calls"](run, BENCHMARK["requests"](version)))
        assert {signature for _, signature, _ in calls} >= {"serving_default", "explain"}
        assert BENCHMARK["under_threads"](calls, 200)[0] == 0


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs TF Serving's binary")
def test_the_real_server_gives_the_same_answers(tmp_path):
    config = (EXPORTED / "models.config").read_text().replace("/models", str(EXPORTED))
    (tmp_path / "models.config").write_text(config)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        grpc, rest = (s.getsockname()[1] for s in (a, b))
    options = {
        "port": grpc,
        "rest_api_port": rest,
        "model_config_file": tmp_path / "models.config",
    }
    command = ["tensorflow_model_server", *(f"--{k}={v}" for k, v in options.items())]
    with subprocess.Popen(command) as server:
        try:
            for _ in range(1200):  # The port opens once every model has loaded.
                with socket.socket() as probe:
                    if server.poll() is not None or probe.connect_ex(("127.0.0.1", rest)) == 0:
                        break
                time.sleep(0.1)
            for name, (key, answer) in ANSWERS.items():
                client = Client(f"http://127.0.0.1:{rest}/v1/models/{name}", 30)
                assert client.predict(CURLS[name])[key] == answer
        finally:
            server.kill()
