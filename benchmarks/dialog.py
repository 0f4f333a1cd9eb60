"""The six tasks of dialog bAbI with the default options. The same command resumes."""

import argparse
import tempfile
from pathlib import Path

import keras

from keras_attnmem import DialogAgent, data
from keras_attnmem.serving.session import run_in_session

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder of dialog bAbI")
parser.add_argument("--tasks", type=int, nargs="+", default=range(1, 7))
parser.add_argument("--out", type=Path, default=Path("runs/dialog"))
parser.add_argument("--export", action="store_true", help="compare the export on the test file")
args = parser.parse_args()


def same_from_export(agent, file):
    histories, messages, *_ = zip(*data.read_dialogs(file), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        version, served = agent.export(folder), []
        for i in range(0, len(messages), 2000):
            request = {"history": histories[i : i + 2000], "message": messages[i : i + 2000]}
            served += list(
                run_in_session(version, {"serving_default": request})["serving_default"]["response"]
            )
    ours = [row["response"].encode() for row in agent.predict(histories, messages)]
    return f"{sum(a == b for a, b in zip(ours, served, strict=True))} of {len(ours)}"


print("| Task | Epochs | Minutes | Test | OOV test |\n|---|---|---|---|---|")
for task in args.tasks:
    keras.backend.clear_session()
    files = {
        s: next(args.data.glob(f"*task{task}-*-{s}.txt*"), None)
        for s in ("trn", "dev", "tst", "tst-OOV")
    }
    prefix, kb = ("dialog-babi-task6-dstc2", "kb") if task == 6 else ("dialog-babi", "kb-all")
    agent = DialogAgent()
    last = agent.fit(
        files["trn"],
        files["dev"],
        candidates=next(args.data.glob(f"{prefix}-candidates.txt*")),
        kb=next(args.data.glob(f"{prefix}-{kb}.txt*")),
        run_folder=args.out / str(task),
    )["log"][-1]
    tests = [file for file in (files["tst"], files["tst-OOV"]) if file]
    cells = [
        "{accuracy:.1%} ({dialog_accuracy:.1%})".format(**agent.evaluate(file)) for file in tests
    ]
    cells += [same_from_export(agent, tests[-1])] if args.export else []
    print(
        f"| {task} | {last['epoch']} | {last['seconds'] / 60:.1f} |",
        " | ".join(cells),
        "|",
        flush=True,
    )
