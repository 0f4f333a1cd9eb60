"""Reproduces the bAbI results of Sukhbaatar et al. 2015 (1k, PE LS RN).

    python benchmarks/babi.py single DATA    one model per task, best of 10
    python benchmarks/babi.py joint DATA     one model for all tasks, best of 3

DATA is the folder `en` of bAbI v1.2. Restarts are chosen by training error, as in the paper.
Runs are kept under --out, and the same command resumes them.
"""

import argparse
from pathlib import Path

import keras

from keras_attnmem import QuestionAnswerer

TASKS = range(1, 21)
PAPER = {
    "single": "0 8.3 40.3 2.8 13.1 7.6 17.3 10 13.2 15.1 .9 .2 .4 1.7 0 1.3 51 11.1 82.8 0",
    "joint": "0 11.4 21.9 13.4 14.4 2.8 18.3 9.3 1.9 6.5 .3 .1 .2 6.9 0 2.7 40.4 9.4 88 0",
}


def file_of(data: Path, task: int, split: str) -> Path:
    return next(data.glob(f"qa{task}_*_{split}.txt*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=PAPER)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/babi"))
    args = parser.parse_args()
    joint = args.kind == "joint"
    paper = dict(zip(TASKS, map(float, PAPER[args.kind].split()), strict=True))

    errors, seconds = {}, 0.0
    print("| Task | Error % | Paper |\n|---|---|---|")
    for group in [TASKS] if joint else [[task] for task in TASKS]:
        keras.backend.clear_session()
        answerer = QuestionAnswerer(recipe="paper-joint" if joint else "paper", select="train")
        result = answerer.fit(
            [file_of(args.data, task, "train") for task in group],
            restarts=3 if joint else 10,
            run_folder=args.out / ("joint" if joint else f"task{group[0]}"),
        )
        seconds += result["log"][-1]["seconds"]
        for task in group:
            accuracy = answerer.evaluate(file_of(args.data, task, "test"))["accuracy"]
            errors[task] = 100 * (1 - accuracy)
            print(f"| {task} | {errors[task]:.1f} | {paper[task]:.1f} |", flush=True)
    columns = [list(errors.values()), list(paper.values())]
    print("| Mean |", " | ".join(f"{sum(c) / len(c):.1f}" for c in columns), "|")
    print("| Over 5% |", " | ".join(str(sum(e > 5 for e in c)) for c in columns), "|")
    print(f"\nTraining took {seconds / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
