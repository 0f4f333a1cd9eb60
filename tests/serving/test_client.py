"""`predict --server`, against a loopback mock of the predict API in TF Serving's api_rest.md."""

import json
import re
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
import tensorflow as tf
import tensorflow_text  # noqa: F401
from tensorflow_serving.apis import prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from keras_attnmem.serving.session import open_session
from keras_attnmem.serving.signature import as_rows
from tests.helpers import ROOT

ASKED = {"story": "Zoë went to the café.", "question": "Where is Zoë?"}


@pytest.fixture(scope="module")
def models():
    """The base URL of a server of the model `qa`, and of a few that misbehave."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            name = re.fullmatch(r"/v1/models/(\w+)(/versions/1)?:predict", self.path)[1]
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
            if name == "qa" and all(row.keys() == ASKED.keys() for row in rows):
                outputs = run("serving_default", {k: [row[k] for row in rows] for k in ASKED})
                status, reply = 200, {"predictions": as_rows(outputs)}
            else:
                status, reply = {
                    "qa": (400, {"error": "JSON object: does not have named input: x"}),
                    "sole": (200, {"predictions": [[0.5, float("nan")]]}),
                    "other": (200, "<html>"),
                    "proxy": (502, "\x1b[2JBad gateway"),
                }.get(name, (404, {"error": f"Servable not found for request: Latest({name})"}))
            self.send_response(status), self.end_headers()
            self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

        def log_message(self, *_):
            pass

    with (
        open_session(ROOT / "exported" / "qa" / "1") as run,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/models"
        server.shutdown()


@pytest.mark.parametrize("end", ["qa", "qa/", "qa:predict", "qa/versions/1"])
def test_lines_are_answered_by_the_server(command, models, end):
    lines = f"{json.dumps(ASKED)}\n\n{json.dumps({**ASKED, 'story': [ASKED['story']]})}\n"
    status, out, _ = command("predict", "--server", f"{models}/{end}", stdin=lines)
    assert status == 0 and [json.loads(line)["answer"] for line in out.splitlines()] == ["café"] * 2


def test_replies_before_a_failure_are_written(command, models):
    status, out, _ = command(
        "predict", "--server", f"{models}/qa", stdin=f'{json.dumps(ASKED)}\n{{"x": 1}}\n'
    )
    assert status == 1 and json.loads(out)["answer"] == "café"


def test_a_sole_output_gets_its_name(command, models):
    out = command("predict", "--server", f"{models}/sole", stdin='{"inputs": [1]}')[1]
    assert json.loads(out) == {"outputs": [0.5, None]}


def test_each_failure_is_one_clear_message(command, models):
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mute, absent = (
            f"http://127.0.0.1:{s.getsockname()[1]}/v1/models/x" for s in (silent, closed)
        )
        for url, timeout, message in [
            (f"{models}/nope", 30, "replied 404: Servable not found for request: Latest(nope)"),
            (f"{models}/qa", 30, "replied 400: JSON object: does not have named input: x"),
            (f"{models}/other", 30, "is not TF Serving's REST port"),
            (f"{models}/proxy", 30, "replied 502: \\x1b[2JBad gateway"),
            (mute, 0.2, "within 0.2 seconds"),
            (absent, 30, "Check that the server runs"),
            ("127.0.0.1:8501", 30, "`server` must be a URL such as"),
            (f"{models}/qa", 0, "`timeout` must be"),
        ]:
            status, out, err = command(
                "predict", "--server", url, "--timeout", timeout, stdin='{"x": 1}'
            )
            assert (status, out, err.count("\n")) == (1, "", 1) and message in err


def test_the_grpc_example():
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            with open_session(ROOT / "exported" / request.model_spec.name / "1") as run:
                inputs = {key: tf.make_ndarray(x) for key, x in request.inputs.items()}
                outputs = run(request.model_spec.signature_name, inputs)
            return PredictResponse(outputs={k: tf.make_tensor_proto(x) for k, x in outputs.items()})

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    translate = runpy.run_path(str(ROOT / "examples" / "grpc_client.py"))["translate"]
    try:
        assert translate(address, ["The red cat sees the cow."]) == ["Le chat rouge voit la vache."]
    finally:
        server.stop(0)
