"""The commands in pipes, on exports, and when the system says no."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

import keras_attnmem as ka
from keras_attnmem.cli import predict
from keras_attnmem.cli.main import main
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import as_rows
from tests.helpers import FIXTURES, ROOT

pytestmark = pytest.mark.integration

STORED, EXPORTED = FIXTURES / "format-1", ROOT / "exported"
NGRAMS, RESPONDER = STORED / "lm-ngram.keras", STORED / "respond.keras"


def rows_of(out):
    return list(map(json.loads, out.splitlines()))


@pytest.mark.parametrize("model", [NGRAMS, EXPORTED / "lm", EXPORTED / "lm" / "1"])
def test_a_bad_line_gets_an_error_row_and_other_fields_pass_through(command, model):
    asked = [
        {"id": 1, "text": "", "status": "mine"},
        {"id": 2, "text": 5},
        {"id": 3},
        {"text": ""},
    ]
    status, out, err = command("predict", model, stdin="{\n" + "\n".join(map(json.dumps, asked)))
    rows = rows_of(out)
    assert [row["status"] for row in rows] == ["error", "ok", "error", "error", "ok"]
    assert [row.get("id") for row in rows] == [None, 1, 2, 3, None]
    assert status == 1 and err.count("\n") == 3 and rows[2]["error"].startswith("line 3:")


def test_waiting_lines_are_one_batch_and_a_huge_one_spoils_no_other(monkeypatch, capsys):
    def echo(text):
        batches.append(len(text))
        return [{"response": f"{line}\r\n\u2028x", "status": "ok"} for line in text]

    monkeypatch.setattr(predict, "MAX_LINE_BYTES", 2**20)
    typed, batches = b"\xef\xbb\xbfa\n" + b"b\n" * 999 + b"c" * 2**22 + b"\n\xff\nd", []
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed)))
    assert predict.answer_lines(predict.batched(echo, ["text"]), predict.TextLines("text")) == 2
    assert capsys.readouterr().out.split("\n") == ["a  x", *["b  x"] * 999, "", "", "d  x", ""]
    assert batches == [1000, 1]


def test_an_export_of_numbers_and_the_best_few_of_an_export(command):
    rows = rows_of(
        command(
            "predict",
            STORED / "export",
            stdin=json.dumps({"inputs": [1] * 9}) + '\n{"inputs": [1]}',
        )[1]
    )
    assert rows[0] == {"outputs": [2] * 9} and "inputs float32[batch, 9]" in rows[1]["error"]
    (row,) = rows_of(
        command("predict", EXPORTED / "respond", "--top", 2, stdin='{"message": "order"}')[1]
    )
    assert len(row["candidates"]) == 2


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_mistakes_open_with_their_text_as_text(command, tmp_path, suffix):
    pairs = [("=1+1", "007"), ("Is it, é?\nYes", "@x"), ka.load(RESPONDER).pairs[0]]
    (tmp_path / "test.jsonl").write_text(
        "\n".join(json.dumps({"message": m, "response": r}) for m, r in pairs)
    )
    file = tmp_path / f"wrong{suffix}"
    assert (
        command("evaluate", RESPONDER, "--data", tmp_path / "test.jsonl", "--mistakes", file)[0]
        == 0
    )
    if suffix == ".csv":
        rows, guard = list(csv.reader(file.open(encoding="utf-8-sig", newline=""))), "'"
    else:
        sheet = openpyxl.load_workbook(file).active
        rows, guard = list(map(list, sheet.values)), ""
        assert sheet["A2"].data_type == "s"
    assert rows[0] == ["message", "predicted", "expected", "confidence", "status"]
    assert [row[:3:2] for row in rows[1:]] == [[f"{guard}=1+1", "007"], [pairs[1][0], f"{guard}@x"]]


def test_a_run_and_its_export_say_the_same_and_give_a_request_that_works(command, tmp_path):
    (tmp_path / "text.txt").write_text("it's hot tea\nhot milk\n")
    train = (
        "--model",
        "ngram",
        "--order",
        2,
        "--smoothing",
        "add-k",
        "--train",
        tmp_path / "text.txt",
    )
    assert command("train", "lm", *train, "--out", tmp_path / "run")[0] == 0
    version = (task := ka.load(tmp_path / "run")).export(tmp_path / "models")
    run, export = (json.loads(command("info", p, "--json")[1]) for p in (tmp_path / "run", version))
    assert run["data"] == {"train": "text.txt (22 bytes)"} and run["metrics"]["num_2_grams"] == 7
    assert export.pop("export") == str(version) and export["sizes"].pop("bytes") and export == run
    assert "curl localhost:8501" in command("info", tmp_path / "models")[1]
    assert command("predict", version, stdin=json.dumps(run["request"]["instances"][0]))[0] == 0

    texts = ["hot", "hot tea\n", "", "tea " * 1001]
    *rows, refused = as_rows(run_in_session(version, {"next_words": {"text": texts}})["next_words"])
    for text, row in zip(texts, rows, strict=False):
        assert dict(zip(row["words"], row["probabilities"], strict=True)) == pytest.approx(
            task.next_words(text)
        )
    assert refused["status"].startswith("refused") and not any(refused["words"])


@pytest.mark.parametrize("name", ["qa", "translate", "respond", "dialog", "lm"])
def test_an_empty_batch_gets_an_empty_reply(name):
    from keras_attnmem.serving.saved_export import SavedExport

    export = SavedExport.at(EXPORTED / name)
    empty = {s: dict.fromkeys(x, np.zeros(0, object)) for s, x in export.warm_up_requests().items()}
    replies = run_in_session(export.version, empty)
    assert {len(x) for reply in replies.values() for x in reply.values()} == {0}


def test_generate_follows_its_prompt_and_its_seed(command):
    options = "generate", NGRAMS, "--prompt", "The café", "--count", 8, "--temperature", 3
    first, same, other = (command(*options, "--seed", seed)[1] for seed in (1, 1, 99))
    assert first == same != other
    assert [line[:8] for line in first.splitlines()] == ["The café"] * 8


def test_each_mistake_is_one_message(command, tmp_path):
    tiny = "--model", "ngram", "--train", FIXTURES / "inputs" / "stories-clean.txt"
    for args, message in [
        (("predict", STORED / "run", "--text"), "story and question"),
        (("predict", EXPORTED / "respond", "--threshold", 0.5), "export it again"),
        (("generate", RESPONDER), "needs a language model"),
        (("evaluate", NGRAMS, "--data", tiny[-1], "--mistakes", tmp_path / "x.csv"), "no answers"),
        (("evaluate", RESPONDER, "--data", tiny[-1], "--mistakes", "x.doc"), ".xlsx, .csv"),
        (("info", "x" * 300), "too long"),
        (("train", "lm", *tiny, "--out", tmp_path / ("x" * 300)), "too long"),
        (("export", NGRAMS, tmp_path / ("x" * 300)), "too long"),
    ]:
        status, out, err = command(*args)
        assert (status, out, err.count("error:")) == (1, "", 1) and message in err, err


def test_a_closed_input_and_a_forbidden_folder_are_one_message(monkeypatch, capsys):
    def forbidden(path, **_):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(sys, "stdin", None)
    assert main(["predict", str(NGRAMS)]) == 1
    monkeypatch.setattr("pathlib.Path.is_dir", forbidden)  # The root user is refused nothing.
    assert main(["info", "secret"]) == 1
    monkeypatch.undo()
    closed, refused = capsys.readouterr().err.splitlines()
    assert "input is closed" in closed and refused.endswith("secret: Permission denied.")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_message():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "keras_attnmem", "generate", NGRAMS]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, cwd=ROOT)
    assert result.returncode == 1 and result.stderr.count("keras-attnmem: error") == 1
    assert "No space left" in result.stderr and "Error" not in result.stderr


def test_a_log_is_labelled_and_its_mistakes_are_added(command, tmp_path):
    run, log, wrong = (tmp_path / name for name in ("faq.keras", "log.jsonl", "wrong.csv"))
    run.write_bytes(RESPONDER.read_bytes())
    labels = {"-20 degrees": "+5 inside", "Who won the cup?": ""}
    asked = "\n".join(json.dumps({"message": message}) for message in labels)
    rows = rows_of(command("predict", run, "--keep-input", "--threshold", 0, stdin=asked)[1])
    log.write_text("\n".join(json.dumps(x | {"response": labels[x["message"]]}) for x in rows))
    options = "--empty-responses", "decline", "--threshold", 0, "--mistakes", wrong
    assert command("evaluate", run, "--data", log, *options)[0] == 0
    assert command("add", run, wrong)[0] == 0
    assert ka.load(run).pairs[-2:] == list(labels.items())
