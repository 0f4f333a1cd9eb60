"""The six tasks of dialog bAbI with the default options. The same command resumes."""

import argparse
from pathlib import Path

import keras
from export_agreement import agreement

from keras_attnmem import DialogAgent, data

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder of dialog bAbI")
parser.add_argument("--tasks", type=int, nargs="+", default=range(1, 7))
parser.add_argument("--out", type=Path, default=Path("runs/dialog"))
parser.add_argument("--export", action="store_true", help="compare the export on the test files")
args = parser.parse_args()


def same_from_export(agent, files):
    turns = [turn for file in files for turn in data.read_dialogs(file)]
    inputs = {"history": [t.history for t in turns], "message": [t.message for t in turns]}
    return agreement(agent, inputs, "response")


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
        "{accuracy_without_threshold:.1%} ({dialog_accuracy_without_threshold:.1%}), "
        "{accuracy:.1%} by default".format(**agent.evaluate(file))
        for file in tests
    ]
    cells += [same_from_export(agent, tests)] if args.export else []
    print(
        f"| {task} | {last['epoch']} | {last['seconds'] / 60:.1f} |",
        " | ".join(cells),
        "|",
        flush=True,
    )
