"""How long `fit` takes when it is given `max_minutes`, for each task on real data.

python benchmarks/time_limits.py DATA      the folder that holds babi, ptb and the others
"""

import argparse
import tempfile
import time
from pathlib import Path

import keras_attnmem as ka


def jobs(data):
    """Each task, and the arguments of its `fit`."""
    pairs = [data / "multi30k" / f"train.{language}.gz" for language in ("en", "fr")]
    (stories,) = data.glob("babi/en-10k/qa2_*_train.txt*")
    (dialogs,) = data.glob("dialog-babi/*task5-*-trn.txt*")
    (table,) = data.glob("banking77/train*")
    (text,) = data.glob("ptb/*train*")
    return {
        "qa": (ka.QuestionAnswerer(model="memn2n"), stories),
        "translate": (ka.Translator(), pairs),
        "respond": (ka.Responder(), table),
        "dialog": (ka.DialogAgent(), dialogs),
        "lm": (ka.LanguageModel(cache=500, order=5), text),
        "algorithm": (ka.AlgorithmLearner(task="recall"), None),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--tasks", nargs="+")
    args = parser.parse_args()
    for name, (task, data) in jobs(args.data).items():
        if name in (args.tasks or [name]):
            with tempfile.TemporaryDirectory() as run:
                started = time.monotonic()
                result = task.fit(
                    data, max_minutes=args.seconds / 60, run_folder=run, verbose=False
                )
                over = time.monotonic() - started - args.seconds
            print(f"| `{name}` | {result['log'][-1]['epoch']:.2f} | {over:.1f} |", flush=True)


if __name__ == "__main__":
    main()
