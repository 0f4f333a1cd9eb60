"""exported/compare_with_server.py, on a loopback mock of the server and a stand-in for `docker`."""

import json
import re
import runpy
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.serving.releases import NEWEST
from keras_attnmem.serving.versions import WARM_UP_FILE
from tests.helpers import ROOT

main = runpy.run_path(str(ROOT / "exported" / "compare_with_server.py"))["main"]
COMPOSE = ROOT / "exported" / "compose.yaml"
DOCKER = """#!/bin/sh
echo "$@" >> "$CALLS"
case $1 in
  "$FAILING") echo "no daemon" >&2; exit 1;;
  create) echo "Pulling" >&2; echo c0ffee;;
  inspect) echo "$RUNNING";;
  port) echo "127.0.0.1:$PORT";;
  logs) echo "Op type not registered" >&2;;
esac
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    signatures = {
        "serving_default": lambda text: {"echo": text, "size": tf.strings.length(text)},
        "halve": lambda x: x / 2,
    }
    sample = {"serving_default": tf.constant(["a", "bc"]), "halve": np.ones((2, 3), "float32")}
    ka.export(signatures, folder / "tiny", sample=sample)
    shutil.copy(COMPOSE, folder)
    (folder / "models.config").write_text('config { name: "tiny" base_path: "/models/tiny" }')
    return folder


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server that answers rightly, until `edit` changes the text of its replies."""
    mock = SimpleNamespace(edit=str, status=200, state="AVAILABLE", calls=tmp_path / "calls")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, json.dumps({"model_version_status": [{"state": mock.state}]}))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = {
                "serving_default": lambda text: {"echo": text, "size": len(text.encode())},
                "halve": lambda x: [value / 2 + 1e-6 for value in x],
            }[body["signature_name"]]
            rows = [answer(**row) for row in body["instances"]]
            self.send(mock.status, mock.edit(json.dumps({"predictions": rows}, ensure_ascii=False)))

        def send(self, status, text):
            self.send_response(status if self.path.startswith("/v1/models/tiny") else 404)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    (tmp_path / "docker").write_text(DOCKER)
    (tmp_path / "docker").chmod(0o755)
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        # With this PATH, the real Docker is out of reach.
        settings = {"PATH": tmp_path, "CALLS": mock.calls, "PORT": http.server_port}
        for name, value in {**settings, "RUNNING": "true", "FAILING": ""}.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        http.shutdown()


def removals(server):
    return re.findall(r"^(?:rm|stop|kill) .*", server.calls.read_text(), re.MULTILINE)


def test_every_signature_is_compared_on_the_pinned_image(folder, server, capsys):
    assert main(folder) is None
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:] == ["tiny halve: same", "tiny serving_default: same"]
    assert server.calls.read_text().startswith(
        f"create --publish 127.0.0.1::8501 --volume {folder}:/models:ro "
        f"tensorflow/serving:{NEWEST}.0 --model_config_file=/models/models.config\n"
    )
    assert removals(server) == ["rm --force c0ffee"]


def test_the_docs_name_the_same_image():
    text = COMPOSE.read_text() + (ROOT / "docs" / "serving.md").read_text("utf-8")
    assert set(re.findall(r"tensorflow/serving[:.\d]*", text)) == {f"tensorflow/serving:{NEWEST}.0"}


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("0.500001", "0.51", "halve: reply.predictions[0][0] is 0.51, and in Python 0.5"),
        ("0.500001", "NaN", "halve: reply.predictions[0][0] is nan"),
        (", 0.500001]", "]", "halve: reply.predictions[0] is [0.500001, 0.500001], and"),
        ('"size": 2', '"size": 3', "serving_default: reply.predictions[1].size is 3"),
        ('"size"', '"other"', "serving_default: reply.predictions[0] is {"),
        ("ß", "ss", "serving_default: reply.predictions[0].echo is"),
        ('"bc"', "<html>", "serving_default: the server gave no JSON reply"),
    ],
)
def test_each_kind_of_difference_is_found(folder, server, capsys, old, new, line):
    server.edit = lambda text: text.replace(old, new)
    assert main(folder) == "Signatures that differ from Python: 1."
    assert line in capsys.readouterr().out


def test_the_servers_error_is_shown(folder, server, capsys):
    server.status, server.edit = 400, lambda _: '{"error": "U_FILE_ACCESS_ERROR"}'
    assert main(folder) == "Signatures that differ from Python: 2."
    assert 'replied 400: {"error": "U_FILE_ACCESS_ERROR"}' in capsys.readouterr().out


def test_a_signature_with_no_request_does_not_pass(folder, server, tmp_path, capsys):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "tiny" / "1" / WARM_UP_FILE).write_bytes(b"")
    assert main(copy) and "halve: it has no warm-up request" in capsys.readouterr().out


@pytest.mark.parametrize(("running", "problem"), [("false", "stopped"), ("true", "did not load")])
def test_a_server_that_does_not_load_shows_its_log(folder, server, monkeypatch, running, problem):
    server.state = "LOADING"
    monkeypatch.setenv("RUNNING", running)
    monkeypatch.setitem(main.__globals__, "LOAD_SECONDS", 0)
    assert re.match(f"The server {problem}.*\nOp type not registered", main(folder))
    assert removals(server) == ["rm --force c0ffee"]


def test_without_docker_there_is_one_message(folder, server, tmp_path, monkeypatch):
    monkeypatch.setenv("FAILING", "create")
    assert main(folder).endswith("Check that Docker runs. It said: no daemon")
    assert removals(server) == []
    (tmp_path / "docker").unlink()
    assert main(folder).endswith("`docker` is not on the PATH. Install Docker.")
