import json
import os
import subprocess
import sys

import pytest
import tensorflow as tf

from keras_attnmem.cli import commands
from keras_attnmem.cli.display import print_hops
from tests.helpers import FIXTURES, ROOT, python

CLEAN = FIXTURES / "inputs" / "stories-clean.txt"


@pytest.fixture(scope="module")
def saved(answerer, tmp_path_factory):
    return answerer.save(tmp_path_factory.mktemp("task") / "task.keras")


def test_train_evaluate_predict_export(command, tmp_path):
    options = "--model memn2n --seed 3".split()
    status, out, err = command("train", "qa", "--train", CLEAN, "--out", tmp_path / "run", *options)
    assert status == 0 and "val_accuracy" in out and "epoch/s" in err and "epoch/s" not in out
    assert "Training on " in err
    assert json.loads((tmp_path / "run" / "settings.json").read_text())["seed"] == 3
    windows = FIXTURES / "inputs" / "stories-windows.txt"
    _, out, _ = command("evaluate", tmp_path / "run", "--data", CLEAN, windows, "--json")
    assert json.loads(out).items() >= {"accuracy": 1, "num_examples": 6, "num_cut": 0}.items()

    request = {
        "story": ["Zoë picked up the key.", "Zoë took the lamp."],
        "question": "What is Zoë carrying?",
    }
    status, out, err = command(
        "predict", tmp_path / "run", stdin=f"\ufeff{json.dumps(request)}\n\n[]"
    )
    assert [json.loads(line).get("answer") for line in out.splitlines()] == ["key,lamp", None]
    assert status == 1 and "standard input, line 3: expected one JSON object with story" in err
    for number in "12":
        assert command("export", tmp_path / "run", tmp_path / "out")[1].strip() == str(
            tmp_path / "out" / number
        )


@pytest.mark.slow
def test_algorithm_commands(command, tmp_path):
    options = "--task copy --cell ntm --epochs 1 --steps-per-epoch 2 --memory-size 8".split()
    assert command("train", "algorithm", *options, "--out", tmp_path)[0] == 0
    for length in (2, 6):  # Untrained, it gets half of the bits wrong.
        out = command("evaluate", tmp_path, "--length", length, "--memory-size", 12, "--json")[1]
        assert json.loads(out)["bit_errors"] == pytest.approx(4 * length, rel=0.2)
    reply = json.loads(command("predict", tmp_path, stdin=json.dumps({"inputs": [[0] * 9] * 3}))[1])
    assert [len(step) for step in reply["outputs"]] == [8] * 3


def test_a_mistake_gives_one_message(command, saved, tmp_path):
    train = "train", "qa", "--out", tmp_path / "run", "--train"
    for args, message in [
        ((*train, FIXTURES / "inputs" / "stories-no-answer.txt"), "stories-no-answer.txt, line 5"),
        ((*train, CLEAN, "--epochs", "0"), "`epochs` must be"),
        (("evaluate", tmp_path, "--data", CLEAN), "has no task.keras"),
        (("evaluate", saved, "--data", CLEAN, "--split", "test"), "belong to --dataset"),
        (("evaluate", saved), "Add --data"),
        (("evaluate", saved, "--data", CLEAN, "--length", 3), "no option `length`"),
    ]:
        status, out, err = command(*args)
        assert (status, out, err.count("\n")) == (1, "", 1) and message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_the_table_of_hops_and_no_start_up_noise(saved):
    keyboard, terminal = os.openpty()
    typed = "Ada went to the attic.\n\nChen moved to the garden.\nAda went to the café. "
    os.write(keyboard, f"{typed}Where is Chen?\n\x04".encode())
    env = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    env |= {"PYTHONIOENCODING": "utf-8", "TF_ENABLE_ONEDNN_OPTS": "1"}  # As on most servers.
    command = [sys.executable, "-m", "keras_attnmem", "predict", saved]
    result = subprocess.run(
        command, stdin=terminal, capture_output=True, text=True, env=env, cwd=ROOT
    )
    os.close(keyboard), os.close(terminal)
    assert result.stderr == "" and "attic" not in result.stdout
    for expected in ("Hop 3", "Chen moved to the garden.", "Ada went to the café.", "Chen? garden"):
        assert expected in result.stdout


def test_the_table_shows_text_as_typed(capsys):
    row = {"sentences": ["[bold]x[/] :smile: \x1b[2J"], "attention": [[1.0]], "answer": "[red]"}
    print_hops("[/q]", {**row, "confidence": 1, "status": "ok"})
    out = capsys.readouterr().out
    assert "[bold]x[/] :smile: \\x1b[2J" in out and "[/q] [red]" in out and "\x1b" not in out


@pytest.mark.integration
def test_demo(tmp_path):
    out = python(
        "-m", "keras_attnmem", "demo", "--out", tmp_path, env={"PYTHONIOENCODING": "ascii"}
    ).stdout
    for answer in (
        "Where is Ada? café",
        "Where is the violin? music room",
        "please? attic",
        "kazoo? boathouse",
    ):
        assert answer in out
    assert (tmp_path / "export" / "1" / "saved_model.pb").exists()


@pytest.mark.parametrize(("device", "visible"), [("GPU:1", [1]), ("cpu:0", [])])
def test_only_the_gpus_of_devices_are_visible(device, visible, monkeypatch):
    kinds = [("CPU", 0), ("GPU", 0), ("GPU", 1)]
    present = [tf.config.PhysicalDevice(f"/physical_device:{kind}:{n}", kind) for kind, n in kinds]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda: present)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda gpus, _: seen.append(gpus))
    seen = []
    commands._strategy([device])
    assert seen == [[present[1 + number] for number in visible]]
