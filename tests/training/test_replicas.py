"""Two replicas, in one process or in two on loopback, train as one device does."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import keras_attnmem as ka
from tests.helpers import ROOT, assert_close, python
from tests.training.replica_job import JOBS, PAIRS

SAVING_EACH_EPOCH = """
from keras_attnmem.cli.main import main
from keras_attnmem.training import trainer
trainer.SECONDS_BETWEEN_CHECKPOINTS = 0
raise SystemExit(main())
"""


def workers(*commands):
    """Starts a process for each command, as the workers of one cluster."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (a, b)]}
    started = []
    for index, command in enumerate(commands):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        env = {**os.environ, "TF_CONFIG": config}
        command = [sys.executable, *map(str, command)]
        started.append(subprocess.Popen(command, env=env, cwd=ROOT, stderr=subprocess.PIPE))
    return started


def finish(processes):
    try:
        return [(p.communicate(timeout=600)[1].decode()[-3000:], p.returncode) for p in processes]
    finally:
        for process in processes:
            process.kill()


def assert_same_training(found, expected):
    with np.load(f"{found}.npz") as ours, np.load(f"{expected}.npz") as alone:
        assert ours.files and set(ours.files) <= set(alone.files)
        for key in ours.files:
            np.testing.assert_allclose(ours[key], alone[key], 2e-3, 2e-3, err_msg=key)


@pytest.mark.integration
def test_mirrored_devices_and_two_workers_match_one(tmp_path):
    for mode in ("alone", "mirrored"):
        python("-m", "tests.training.replica_job", mode, tmp_path / mode, "lm-sgd")
    job = "-m", "tests.training.replica_job", "workers"
    for errors, status in finish(workers(*([*job, tmp_path / n, "lm-sgd"] for n in "ab"))):
        assert status == 0, errors
    for name in ("mirrored", "a", "b"):
        assert_same_training(tmp_path / name, tmp_path / "alone")


@pytest.mark.slow
def test_every_task_matches_one_process_and_only_the_chief_writes(tmp_path):
    job = "-m", "tests.training.replica_job"
    for mode in ("alone", "mirrored"):
        python(*job, mode, tmp_path / mode, *JOBS)
    pair = workers(*([*job, "workers", tmp_path / name, *JOBS] for name in ("chief", "other")))
    for errors, status in finish(pair):
        assert status == 0, errors
    for name in ("mirrored", "chief", "other"):
        assert_same_training(tmp_path / name, tmp_path / "alone")
    assert (tmp_path / "chief" / "lm" / "task.keras").exists() and not (tmp_path / "other").exists()


@pytest.mark.slow
def test_the_job_resumes_after_a_worker_is_killed(tmp_path):
    (text := tmp_path / "text.txt").write_text("\n".join(target for _, target in PAIRS))
    options = "--units 8 --embedding-size 8 --dropout 0 --epochs 12".split()
    train = ["-c", SAVING_EACH_EPOCH, "train", "lm", "--train", text, *options, "--out"]
    chief, other = workers([*train, tmp_path / "run"], [*train, tmp_path / "unused"])
    while not (tmp_path / "run" / "metrics.jsonl").exists() and chief.poll() is None:
        time.sleep(0.01)
    other.kill()
    (errors, status), _ = finish([chief, other])
    assert status != 0 and "Another worker stopped" in errors and "Traceback" not in errors
    before = (tmp_path / "run" / "metrics.jsonl").read_text()
    assert ka.load(tmp_path / "run").predict("Le chat")["status"] == "ok"

    for errors, status in finish(
        workers([*train, tmp_path / "run"], [*train, tmp_path / "unused"])
    ):
        assert status == 0, errors
    after = (tmp_path / "run" / "metrics.jsonl").read_text()
    assert after.startswith(before) and len(before) < len(after)
    python(*train, tmp_path / "alone")
    assert_close(*(ka.load(tmp_path / n).model.get_weights() for n in ("run", "alone")), 2e-3)
