"""A tiny run of each task, which holds out its own validation data. `python -m
tests.storage.unfinished_runs FOLDER` stores each after its first step."""

import sys
from pathlib import Path

import keras_attnmem as ka
from keras_attnmem.data import generate_dialogs, generate_pairs, generate_stories

PAIRS = [pair[:2] for pair in generate_pairs(400)]
RUNS = {
    "qa": (
        ka.QuestionAnswerer,
        {"model": "memn2n", "units": 4, "num_hops": 1},
        generate_stories(120),
    ),
    "translate": (
        ka.Translator,
        {"units": 4, "embedding_size": 4, "vocabulary_size": 60, "model": "sutskever"},
        PAIRS[:60],
    ),
    "respond": (ka.Responder, {"units": 4}, [(s, t.split()[0]) for s, t in PAIRS]),
    "dialog": (ka.DialogAgent, {"units": 4, "num_hops": 1}, generate_dialogs(30, ["Oslo", "Lima"])),
    "lm": (
        ka.LanguageModel,
        {"units": 4, "embedding_size": 4, "batch_size": 4, "unroll": 5},
        [target for _, target in PAIRS[:60]],
    ),
    "algorithm": (
        ka.AlgorithmLearner,
        {"cell": "lstm", "controller_units": 4, "batch_size": 2, "steps_per_epoch": 4},
        None,
    ),
}


def fit(name, **options):
    task_class, settings, data = RUNS[name]
    task = task_class(**settings)
    return task, task.fit(data, **{"epochs": 2, "verbose": False, **options})


if __name__ == "__main__":
    for name in sys.argv[2:] or RUNS:
        fit(name, run_folder=Path(sys.argv[1], name), max_minutes=1e-6)
