"""Test errors on the bAbI tasks.

    python benchmarks/babi.py single DATA     the recipe of Sukhbaatar et al. 2015, best of 10
    python benchmarks/babi.py joint DATA      the same with one model for all tasks, best of 3
    python benchmarks/babi.py default DATA    the default recipe, best of 3
    python benchmarks/babi.py memn2n DATA     the gated and ordered memory network, best of 3
    python benchmarks/babi.py dnc DATA        one DNC for all tasks, word by word, one run
    python benchmarks/babi.py seq2seq DATA    the LSTM encoder-decoder, one run

DATA is the folder `en` or `en-10k` of bAbI v1.2. The paper's restarts are chosen by training error,
and the others on held-out stories. `dnc` takes a task that DATA lacks from `en`, beside it.
Runs are kept under --out, and the same command resumes them.
"""

import argparse
import random
import re
from pathlib import Path

import keras
import numpy as np
from export_agreement import agreement

from keras_attnmem import QuestionAnswerer
from keras_attnmem.data import read_stories

KINDS = {
    "single": ({"recipe": "paper", "select": "train"}, 10),
    "joint": ({"recipe": "paper-joint", "select": "train"}, 3),
    "default": ({}, 3),
    "memn2n": ({"model": "memn2n"}, 3),
    "dnc": ({"recipe": "joint", "max_sentences": 250}, 1),
    "seq2seq": ({"model": "seq2seq"}, 1),
}

ENTITIES = re.compile(
    r"\b(Mary|John|Daniel|Sandra|Bill|Fred|Jeff|bathroom|bedroom|garden|hallway|kitchen|office"
    r"|apple|football|milk)\b"
)
RENAMED_TASKS = (1, 2, 5, 11, 12)


def renamed(example, rng):
    """`example` with a new word for each name, place and object."""
    new = {}

    def rename(match):
        word = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))
        return new.setdefault(match[0], word.title() if match[0].istitle() else word)

    return [ENTITIES.sub(rename, text) for text in example[:3]]


def files(data, task, split):
    return list(data.glob(f"qa{task}_*_{split}.txt*"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--restarts", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--tasks", type=int, nargs="+", default=range(1, 21))
    parser.add_argument("--hop")
    parser.add_argument("--activation")
    parser.add_argument("--renaming", choices=["on", "off"])
    parser.add_argument("--export", action="store_true", help="compare it on each test file")
    parser.add_argument("--out", type=Path, default=Path("runs/babi"))
    args = parser.parse_args()
    settings, restarts = KINDS[args.kind]
    training = {task: files(args.data, task, "train") for task in args.tasks}
    if args.kind == "dnc":
        small = args.data.with_name("en")
        training = {task: found or files(small, task, "train") for task, found in training.items()}
    tasks = [task for task in args.tasks if training[task]]

    errors, seconds = [], 0.0
    print("| Task | Error % | Held out | Restarts | Right but declined % | With new words |")
    print("|---|---|---|---|---|---|")
    for group in [tasks] if args.kind in ("joint", "dnc") else [[task] for task in tasks]:
        keras.backend.clear_session()
        answerer = QuestionAnswerer(
            **settings, hop=args.hop, activation=args.activation, renaming=args.renaming
        )
        paths = [file for task in group for file in training[task]]
        result = answerer.fit(
            sorted(paths, key=str) if args.kind == "dnc" else paths,
            epochs=args.epochs,
            restarts=args.restarts or restarts,
            run_folder=args.out / f"{args.kind}-{args.data.name}-{group[0]}",
        )
        seconds += result["log"][-1]["seconds"]
        for task in group:
            (test,) = files(args.data, task, "test")
            found = answerer.evaluate(test)
            errors.append(100 - 100 * found["accuracy_without_threshold"])
            declined = 100 - 100 * found["accuracy"] / found["accuracy_without_threshold"]
            cells = [task, f"{errors[-1]:.1f}", f"{100 - 100 * result['best']['val_accuracy']:.1f}"]
            cells += [result["log"][-1]["restart"], f"{declined:.1f}", ""]
            if task in RENAMED_TASKS and args.kind != "dnc":
                rng = random.Random(0)
                new = [renamed(example, rng) for example in read_stories(test)]
                cells[-1] = (
                    f"{100 - 100 * answerer.evaluate(new)['accuracy_without_threshold']:.1f}"
                )
            if args.export:
                stories, questions, *_ = zip(*read_stories(test), strict=True)
                cells += [agreement(answerer, {"story": stories, "question": questions}, "answer")]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    print(f"| Mean | {np.mean(errors):.1f} |\n| Over 5% | {np.sum(np.round(errors, 1) > 5)} |")
    print(f"\nTraining took {seconds / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
