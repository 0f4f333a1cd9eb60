"""Fetching a model's files, from a stand-in for the hub on this machine."""

import contextlib
import functools
import hashlib
import http.server
import json
import threading

import huggingface_hub
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.pretrained.loading import read_encoder, read_reader
from keras_attnmem.pretrained.names import shown_name
from tests.pretrained import tiny_models

COMMIT = "c" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves `server.folder` as any model. Like some mirrors, it gives a 404 no reason."""

    def do_HEAD(self):
        self.server.paths.append(self.path)
        file = self.server.folder / self.path.split("/", 5)[5]
        self.content = file.read_bytes() if file.exists() else b""
        is_gated = self.path.startswith("/gated/")
        self.send_response(401 if is_gated else 200 if file.exists() else 404)
        if is_gated:
            self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(self.content).hexdigest())
        self.send_header("Content-Length", str(len(self.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        is_dropped = self.path.startswith("/dropped/") and self.path.endswith("safetensors")
        self.wfile.write(b"" if is_dropped else self.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.paths = tmp_path / "model", []
    tiny_models.write_reader(server.folder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    download = functools.partial(huggingface_hub.hf_hub_download, endpoint=endpoint, token=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("time.sleep", lambda _: None)  # The client's, between its tries.
    with contextlib.closing(server.socket):
        yield server
        server.shutdown()


def test_a_revision_is_pinned_and_a_cached_model_loads_offline(hub, monkeypatch):
    online = read_reader("some/model@v1")
    assert all("/resolve/v1/" in path or COMMIT in path for path in hub.paths)
    hub.paths.clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert read_reader("some/model@v1").description == online.description and not hub.paths
    with pytest.raises(ka.InputError, match="config.json cannot be had"):
        read_reader("some/model@v2")
    assert shown_name("some/model@v1") == "some/model@v1" and shown_name("/home/ada/m") == "m"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dropped/model", "model.safetensors cannot be had.*try again"),
        ("gated/model", "log in with"),
    ],
)
def test_a_failed_download_says_what_to_do(hub, name, message):
    with pytest.raises(ka.InputError, match=message):
        read_reader(name)


def test_a_sequence_of_normalizers_is_read_if_the_others_only_drop_spaces(tmp_path):
    def tokens(*steps):
        normalizer = {"type": "Sequence", "normalizers": [{"type": "BertNormalizer"}, *steps]}
        model = {"vocab": {piece: i for i, piece in enumerate(tiny_models.PIECES)}}
        (tmp_path / "tokenizer.json").write_text(
            json.dumps({"model": model, "normalizer": normalizer})
        )
        return read_encoder(str(tmp_path)).tokenizer(tf.constant([" Café   opening"])).to_list()

    tiny_models.write_encoder(tmp_path)
    spaces = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
    assert tokens(spaces, {"type": "Strip"}) == [[5, 4, 6]]
    with pytest.raises(ka.InputError, match=r"BertNormalizer \+ Replace"):
        tokens(spaces | {"pattern": {"String": "a"}})
