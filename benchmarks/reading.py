"""`qa --pretrained` beside transformers on PyTorch, with the same model and the same questions.

    make peers
    python benchmarks/reading.py squad DATA --peer .venv-peers/bin/python
    python benchmarks/reading.py fine-tune DATA --peer .venv-peers/bin/python
    python benchmarks/reading.py speed DATA --peer .venv-peers/bin/python

DATA is the folder of squad1-dev.jsonl.gz. In `fine-tune`, each side has a core of its own.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from reading_data import read_rows, sample

from keras_attnmem import QuestionAnswerer
from keras_attnmem.data.answers import are_near, squad_scores
from keras_attnmem.data.held_out import hold_out
from keras_attnmem.data.squad import as_answer
from keras_attnmem.pretrained.names import RECOMMENDED_READER
from keras_attnmem.serving.session import open_session

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"


class Peer:
    """`reading_peer.py`, which answers a line of JSON with another."""

    def __init__(self, python, name, cores=()):
        command = [*cores, python, Path(__file__).with_name("reading_peer.py"), name]
        self.process = subprocess.Popen(command, -1, None, subprocess.PIPE, subprocess.PIPE)

    def send(self, job, *arguments):
        self.process.stdin.write(json.dumps([job, *arguments]).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, job, *arguments):
        self.send(job, *arguments)
        return self.receive()


def scores(replies, rows):
    found = squad_scores(replies, [as_answer(row["answers"]) for row in rows])
    return f"{found['exact_match']:.1f} / {found['f1']:.1f}"


def replies_of(task, rows):
    return task.predict([row["context"] for row in rows], [row["question"] for row in rows])


def squad(args):
    """With the calibration error: the mean gap between confidence and accuracy, over ten bins."""
    print("| Reader | Set | Threshold 0 | Default | transformers | Calibration error |")
    for name, data_set in [
        (RECOMMENDED_READER, "squad1-dev"),
        (DISTILBERT, "squad1-dev"),
        (RECOMMENDED_READER, "squad2-dev"),
    ]:
        rows = sample(read_rows(args.data, data_set), args.count)
        replies = replies_of(QuestionAnswerer(pretrained=name, threshold=0), rows)
        spans, confidence = ([x[key] for x in replies] for key in ("answer", "confidence"))
        default = [span if x >= 0.5 else "" for span, x in zip(spans, confidence, strict=True)]
        theirs = Peer(args.peer, name).ask("answer", rows, data_set == "squad2-dev")
        is_right = are_near(spans, [as_answer(row["answers"]) for row in rows])
        gaps = np.bincount(np.int32(np.multiply(confidence, 10)), np.subtract(confidence, is_right))
        cells = (f"{scores(x, rows)} |" for x in (spans, default, theirs))
        print(
            f"| {name} | {data_set} |", *cells, f"{abs(gaps).sum() / len(rows):.3f} |", flush=True
        )


def fine_tune(args):
    """Both train on the same 450 questions, and keep the best weights on the same 50."""
    given = sample(read_rows(args.data, "policyqa-dev"), 500)
    train, valid = hold_out(given, 0, groups=[row["context"] for row in given])
    test = sample(read_rows(args.data, "policyqa-test"), args.count)
    peer = Peer(args.peer, RECOMMENDED_READER, ["taskset", "-c", "1"])
    os.sched_setaffinity(0, {0})
    peer.send("fine_tune", train, valid, test, args.minutes)
    task = QuestionAnswerer(pretrained=RECOMMENDED_READER, threshold=0)
    before = [x["answer"] for x in replies_of(task, test)]
    task = QuestionAnswerer(pretrained=RECOMMENDED_READER, threshold=0)
    log = task.fit(train, valid, budget_minutes=args.minutes)["log"]
    after = [x["answer"] for x in replies_of(task, test)]
    print("| Side | Epochs | Minutes | Before | After |")
    sides = {"here": (log[-1]["epoch"], log[-1]["seconds"], before, after)}
    for side, (epochs, seconds, *replies) in (sides | {"transformers": peer.receive()}).items():
        cells = (f"{scores(x, test)} |" for x in replies)
        print(f"| {side} | {epochs:.1f} | {seconds / 60:.0f} |", *cells)


def speed(args):
    """Raw text to an answer, one question a request. The sides take turns, 20 questions each."""
    rows = sample(read_rows(args.data, "squad1-dev"), 220)
    peer, rounds = Peer(args.peer, RECOMMENDED_READER), []
    with tempfile.TemporaryDirectory() as folder:
        version = QuestionAnswerer(pretrained=RECOMMENDED_READER).export(folder)
        with open_session(version) as run:
            for start in range(0, len(rows), 20):
                batch, started = rows[start : start + 20], time.perf_counter()
                for row in batch:
                    run(
                        "serving_default",
                        {"story": [row["context"]], "question": [row["question"]]},
                    )
                ours = time.perf_counter() - started
                rounds.append([ours, *(peer.ask("seconds", batch, x) for x in ("torch", "onnx"))])
    seconds = np.array(rounds[1:])  # The first round warms up.
    for column, side in enumerate(["here", "transformers", "ONNX Runtime"]):
        ratio = np.median(seconds[:, column] / seconds[:, 0])
        print(f"| {side} | {1000 * np.median(seconds[:, column]) / 20:.1f} ms | {ratio:.2f} |")


if __name__ == "__main__":
    parts = {"squad": squad, "fine-tune": fine_tune, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", required=True, help="a Python that has torch and transformers")
    parser.add_argument("--count", type=int, default=1000, help="questions of each test set")
    parser.add_argument("--minutes", type=float, default=15)
    args = parser.parse_args()
    parts[args.part](args)
