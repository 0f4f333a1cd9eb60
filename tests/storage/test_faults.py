"""Kills, Ctrl-C, a full disk, damaged files and two commands at once lose nothing."""

import itertools
import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.storage.checkpoint import Checkpoint
from keras_attnmem.storage.files import locked
from tests.helpers import FIXTURES, INPUTS, ROOT, assert_close, integration, slow

FORMAT_1 = FIXTURES / "format-1"
HARMS = {
    "SIGKILL": (itertools.count, -9),
    "SIGINT": (lambda _: itertools.count(2, 5), 130),
    "full": (lambda _: (100 * 20**n for n in itertools.count()), 1),
}
harmed = pytest.mark.parametrize("harm", [slow("SIGKILL"), slow("SIGINT"), integration("full")])


@pytest.fixture
def attempts(tmp_path):
    """`attempts(harm, *arguments)` harms the command ever later, yielding after each time, until
    it gets through."""
    driver = [sys.executable, ROOT / "tests" / "storage" / "crash_driver.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(driver, cwd=tmp_path, **pipes) as process:

        def run(harm, *arguments):
            amounts, expected = HARMS[harm]
            for number, amount in enumerate(amounts(1)):
                request = json.dumps([list(map(str, arguments)), harm, amount])
                print(request, file=process.stdin, flush=True)
                status, errors = json.loads(process.stdout.readline())
                if status == 0:
                    assert number > 0
                    return
                assert status == expected and "Traceback" not in errors, errors
                assert harm != "full" or "Cannot write" in errors
                yield

        yield run


@harmed
def test_training_resumes_to_the_same_weights(attempts, harm, tmp_path, command):
    options = "--model memn2n --units 4 --num-hops 1 --epochs 2 --restarts 1 --out".split()
    train, run = (
        ["train", "qa", "--train", INPUTS / "stories-clean.txt", *options],
        tmp_path / "run",
    )
    had_task = False
    for _ in attempts(harm, *train, run):
        if had_task := had_task or (run / "task.keras").exists():
            assert np.isfinite(ka.load(run).model.get_weights()[0]).all()
    assert command(*train, tmp_path / "whole")[0] == 0
    assert_close(*(ka.load(tmp_path / n).model.get_weights() for n in ("run", "whole")), 0)
    assert not list(run.glob(".unfinished*"))


@harmed
def test_add_happens_wholly_or_not_at_all(attempts, harm, tmp_path):
    file = shutil.copy(FORMAT_1 / "respond.keras", tmp_path)
    (tmp_path / "more.csv").write_text("message,response\nOne?,1\nTwo?,2\n")
    count = len(ka.load(file).pairs)
    for _ in attempts(harm, "add", file, "more.csv"):
        assert len(ka.load(file).pairs) in (count, count + 2)
    assert ka.load(file).predict("Two?")["response"] == "2"


@pytest.mark.slow
@pytest.mark.parametrize("harm", HARMS)
def test_no_half_written_version_is_visible(attempts, harm, tmp_path):
    task, base = FORMAT_1 / "lm-ngram.keras", tmp_path / "models"
    ka.load(task).export(base)
    for _ in itertools.chain(attempts(harm, "export", task, base), [None]):
        for version in base.glob("[0-9]*"):
            reply = run_in_session(version, {"serving_default": {"text": ["a"]}})
            assert reply["serving_default"]["num_tokens"] == 2
            assert (version / "assets.extra" / "tf_serving_warmup_requests").stat().st_size
    assert (base / "2").exists()


def test_a_second_command_on_a_run_is_refused(command, tmp_path):
    train = "train", "lm", "--model", "ngram", "--train", INPUTS / "corpus-tiny.txt", "--out"
    file = shutil.copy(FORMAT_1 / "respond.keras", tmp_path)
    with locked(tmp_path / "run"), locked(tmp_path):
        for arguments in ((*train, tmp_path / "run"), ("add", file, INPUTS / "faq-clean.csv")):
            status, _, errors = command(*arguments)
            assert status == 1 and "Another command is changing" in errors
    assert command(*train, tmp_path / "run")[0] == 0


def test_any_damage_to_a_task_file_gives_our_own_error_or_the_same_task(tmp_path):
    whole, file = (FORMAT_1 / "lm-ngram.keras").read_bytes(), tmp_path / "task.keras"
    expected, rng = (
        ka.load(FORMAT_1 / "lm-ngram.keras").model.get_weights(),
        np.random.default_rng(0),
    )
    for place in [*rng.integers(len(whole), size=30), *range(len(whole) - 200, len(whole), 5)]:
        for damaged in (whole[:place], whole[:place] + b"\xa5" + whole[place + 1 :]):
            file.write_bytes(damaged)
            try:
                assert_close(ka.load(file).model.get_weights(), expected, 0)
            except ka.InputError as error:
                assert str(file) in str(error)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "x.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", " " * 100_000)
    with pytest.raises(ka.InputError, match="unpacks to over 100 times"):
        ka.load(file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("settings.json", b'{"format_version": 99}', "newer release"),
        ("settings.json", b'{"format_version": 2}', "settings.json is damaged"),
        ("settings.json", b"[", "settings.json is damaged"),
        ("checkpoint.npz", b"PK", "checkpoint.npz is damaged"),
        ("checkpoint.npz", Checkpoint({}, {"model": [np.ones(3)]}).to_bytes(), "another network"),
    ],
    ids=["newer", "incomplete", "settings", "checkpoint", "foreign"],
)
def test_a_damaged_or_newer_run_is_left_alone(command, tmp_path, name, content, message):
    train = "train", "qa", "--train", INPUTS / "stories-clean.txt", "--units", 4, "--epochs", 3
    (shutil.copytree(FORMAT_1 / "run", run := tmp_path / "run") / name).write_bytes(content)
    assert message in command(*train, "--out", run)[2]
    assert (run / "task.keras").read_bytes() == (FORMAT_1 / "run" / "task.keras").read_bytes()
