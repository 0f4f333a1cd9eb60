"""A responder with a pretrained sentence encoder."""

import json
import pickle
import shutil
import socket

import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.pretrained.loading import read_encoder
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.respond import look_up
from keras_attnmem.tasks.respond.encodings import Reader
from tests.helpers import FIXTURES, INPUTS, ROOT, assert_close, python, serve, skip_without_hub
from tests.pretrained import tiny_models
from tests.reference import bert

REFERENCE = json.loads((FIXTURES / "sentence-vectors.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The encoder's folder is gone by the time that the run is used."""
    folder = tmp_path_factory.mktemp("encoder")
    tiny_models.write_encoder(folder / "tiny")
    responder = ka.Responder(encoder=folder / "tiny")
    responder.fit([INPUTS / "faq-clean.csv", INPUTS / "faq-symbols.csv"], run_folder=folder / "run")
    shutil.rmtree(folder / "tiny")
    return folder / "run"


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_vectors_follow_the_paper_whatever_the_padding(pooling, tmp_path):
    weights = tiny_models.write_encoder(tmp_path, pooling)
    encoder = read_encoder(str(tmp_path))
    ids, is_cut = encoder.tokenize(tf.constant(["OPENING Café?你好", "", "a " * 60]))
    spelled = [tiny_models.PIECES[i] for i in ids[0]]
    assert spelled == ["[CLS]", "open", "##ing", "cafe", "?", "你", "[UNK]", "[SEP]"]
    assert list(is_cut) == [False, False, True] and list(ids.row_lengths()) == [8, 2, 48]
    states = [bert.states(row, weights, 2, tiny_models.HEADS) for row in ids.to_list()]
    expected = [x[0] if pooling == "cls_token" else x.mean(axis=0) for x in states]
    assert_close(encoder(ids), np.array(expected), 1e-4)


@pytest.mark.integration
@pytest.mark.parametrize("name", REFERENCE["vectors"])
def test_real_encoders_give_the_vectors_of_sentence_transformers(name):
    with skip_without_hub():
        encoder = read_encoder(name)
    vectors = encoder(encoder.tokenize(tf.constant(REFERENCE["texts"]))[0]).numpy()
    assert np.abs(vectors[:, :8] - REFERENCE["vectors"][name]).max() < 1e-4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "its model_type is 'mpnet'"),
        ({"pooling": "max_tokens"}, "pools by 'max_tokens'"),
        ({"modules": ("Transformer", "Pooling", "Dense")}, "the module Dense"),
        ({"num_hidden_layers": 3}, "lacks 'encoder.layer.2"),
        ({}, "has no model.safetensors"),
    ],
)
def test_an_encoder_that_cannot_be_used_is_refused_before_any_work(changes, message, tmp_path):
    tiny_models.write_encoder(tmp_path, **changes)
    if not changes:
        (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ka.InputError, match=message):
        ka.Responder(encoder=tmp_path).fit([("a", "b")], run_folder=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_default_prompt_and_the_truncation_are_honoured(tmp_path):
    tiny_models.write_encoder(tmp_path)
    plain = read_encoder(str(tmp_path))
    usage = {"prompts": {"q": "open: ", "d": "x"}, "default_prompt_name": "q", "truncate_dim": 6}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(usage))
    encoder = read_encoder(str(tmp_path))
    expected = plain(plain.tokenize(tf.constant(["open: cafe"]))[0])[:, :6]
    assert_close(encoder(encoder.tokenize(tf.constant(["cafe"]))[0]), expected)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("added_tokens.json", {"covid19": 62}),
        ("tokenizer_config.json", {"added_tokens_decoder": {"62": {"content": "covid19"}}}),
        ("tokenizer.json", {"added_tokens": [{"content": "[CLS]"}, {"content": "covid19"}]}),
    ],
)
def test_added_tokens_are_refused(file, content, tmp_path):
    tiny_models.write_encoder(tmp_path)
    (tmp_path / file).write_text(json.dumps(content))
    with pytest.raises(ka.InputError, match="added tokens, such as 'covid19'"):
        read_encoder(str(tmp_path))


def test_info_names_no_path(run):
    info = ka.load(run).info()
    assert info["settings"]["encoder"] == "tiny" and run.parent.name not in json.dumps(info)


@pytest.mark.slow
def test_no_network_gives_one_message(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        command = "train", "respond", "--train", INPUTS / "faq-clean.csv", "--encoder", "a/b"
        result = python("-m", "keras_attnmem", *command, "--out", tmp_path / "run", check=False)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "Check the name and the network" in result.stderr


def test_the_look_up_is_kernel_ridge_regression(run):
    graph, method = ka.load(run)._graph(0), look_up.WITH_ENCODER
    memory, message = graph.memory, tf.constant(["is the door open"])

    def read(texts):
        found = memory.read(texts)
        bags = np.zeros((len(texts), 2**16))
        np.add.at(bags, (found.buckets.value_rowids(), found.buckets.values), found.weights.values)
        return found.meanings.numpy().astype(float), bags

    def kernel(a, b):
        share = method.meaning_share
        cosines = share * a[0] @ b[0].T + (1 - share) * a[1] @ b[1].T
        return np.expm1(method.sharpness * cosines) / np.expm1(method.sharpness)

    asked, stored, said = map(read, (message, memory.messages.texts[:], memory.responses.texts[:]))
    gram = kernel(stored, stored) + method.ridge * np.eye(10)
    w = np.linalg.solve(gram, kernel(stored, asked))[:, 0]
    scores = w + method.response_words * said[1] @ asked[1][0]  # Each pair has its own response.
    scores += method.response_meaning * said[0] @ (asked[0][0] - w @ stored[0])
    found = graph._decide(message).found
    assert_close(found.scores[0], scores[found.pairs[0]], 1e-4)


def test_stored_texts_are_never_encoded_again(run, tmp_path, monkeypatch):
    seen, traced = [], Reader.traced.func

    def counting(reader):
        return lambda text: seen.extend(text.numpy()) or traced(reader)(text)

    monkeypatch.setattr(Reader, "traced", property(counting))
    responder = ka.load(run)
    responder.add([("Can I park?", "Behind us."), ("Any charges?", "None")])
    loaded = ka.load(responder.save(tmp_path / "added.keras"))
    assert loaded.predict("can i park")["response"] == "Behind us."
    assert sorted(seen) == [b"Any charges?", b"Behind us.", b"Can I park?"]


@pytest.mark.slow
def test_the_export_answers_as_python_does_and_holds_the_encoder_once(run, tmp_path):
    responder = ka.load(run)
    messages = ["Do you teach C#?", "is the cafe open", "", "a " * 60]
    version = responder.export(tmp_path)
    request = {"message": [*(text.encode() for text in messages), b"\xff"]}
    rows = as_rows(*serve([(version, "candidates", request)], tmp_path))
    for row, expected in zip(rows, responder.predict(messages, top=10), strict=False):
        assert list(row["candidates"]) == expected["candidates"]
        assert row["confidence"] == pytest.approx(expected["confidence"], abs=1e-4)
    assert rows[0]["response"] == "On Fridays." and rows[2]["confidence"] == 0
    assert "tokens that the encoder reads" in rows[3]["status"] and "invalid" in rows[4]["status"]
    graph = (version / "saved_model.pb").read_bytes()
    assert b"CaseFoldUTF8" not in graph and b"NFK" not in graph
    shapes = [shape for _, shape in tf.train.list_variables(str(version / "variables/variables"))]
    assert shapes.count([len(tiny_models.PIECES), tiny_models.WIDTH]) == 1
    empty = run_in_session(version, {"candidates": {"message": np.array([], object)}})
    assert empty["candidates"]["response"].shape == (0,)


@pytest.mark.slow
def test_it_is_copied_and_goes_on_without_the_encoders_files(run):
    responder = pickle.loads(pickle.dumps(ka.load(run)))
    assert responder.predict("any fee") == pytest.approx(ka.load(run).predict("any fee"), abs=1e-5)
    other = ka.Responder()
    other.fit([("Hello", "Hi."), ("Bye", "See you.")], start_from=run)
    assert other.settings.encoder and other.predict("bye")["response"] == "See you."


def test_text_that_the_encoder_cannot_read_is_not_all_alike(run, caplog):
    responder = ka.Responder()
    responder.fit([("Сколько стоит доставка", "Пять."), ("👍", "Glad.")], start_from=run)
    assert "does not know their language" in caplog.text
    liked, *others = responder.predict(["👍", "👎", "Сколько лет Луне"])
    assert liked["confidence"] > 0.9 and all(row["confidence"] < 0.2 for row in others)


@pytest.mark.slow
def test_minilm_understands_other_wordings_and_doubts_unrelated_ones():
    responder = ka.Responder(encoder="sentence-transformers/all-MiniLM-L6-v2")
    with skip_without_hub():
        responder.fit(ROOT / "benchmarks/data/gym-train.csv")
    found = responder.evaluate(ROOT / "benchmarks/data/gym-dev.csv", empty_responses="decline")
    assert found["accuracy_without_threshold"] > 0.55 and found["auroc"] > 0.8
    responder.add([("How do I delete my account?", "Under Privacy.")])
    polite = "Hi, how do I delete my account? Thanks"
    replies = responder.predict(["thanks, bye", "I'm out", polite])
    assert "small talk" not in responder.predict("Hi, delete my account, thanks")["status"]
    assert [reply["response"] for reply in replies] == ["", "", "Under Privacy."]
