"""Exact forms on CoNLL-SIGMORPHON 2018, task 1, with no option but the time budget.

    python benchmarks/inflection.py DATA medium --minutes 10      1,000 pairs
    python benchmarks/inflection.py DATA high --minutes 20        10,000 pairs

Training holds out its own validation pairs. Recipes are chosen on the `dev` files.
"""

import argparse
from pathlib import Path

import keras

from keras_attnmem import Translator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("size", choices=["medium", "high"])
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--languages", nargs="+", default=["german", "finnish", "turkish"])
parser.add_argument("--out", type=Path, default=Path("runs/inflection"))
args = parser.parse_args()

print("| Language | Minutes | Epochs | Dev | Test |\n|---|---|---|---|---|")
for language in args.languages:
    keras.backend.clear_session()
    translator, run = Translator(), args.out / f"{language}-{args.size}"
    train = args.data / f"{language}-train-{args.size}.tsv.gz"
    last = translator.fit(train, budget_minutes=args.minutes, run_folder=run)["log"][-1]
    scores = [
        100 * translator.evaluate(args.data / f"{language}-{split}.tsv.gz")["exact_match"]
        for split in ("dev", "test")
    ]
    cells = (f"{x:.1f}" for x in (last["seconds"] / 60, last["epoch"], *scores))
    print(f"| {language} |", " | ".join(cells), "|", flush=True)
