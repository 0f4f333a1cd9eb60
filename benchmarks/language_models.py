"""Language models on Mikolov's split of the Penn Treebank.

    python benchmarks/language_models.py counts DATA     Kneser-Ney, with its time and memory
    python benchmarks/language_models.py growth DATA     the same estimate on ten times the text
    python benchmarks/language_models.py kenlm DATA --kenlm BIN     beside lmplz; our ARPA in kenlm
    python benchmarks/language_models.py arpa DATA --kenlm BIN      reading ARPA, beside kenlm
    python benchmarks/language_models.py default DATA    at most two hours
    python benchmarks/language_models.py zaremba DATA    at most two hours
    python benchmarks/language_models.py windows DATA    Daniluk's models, 20 minutes each
    python benchmarks/language_models.py blocks DATA     those of DeltaNet, in the same way

Neural runs are kept under --out. The same command resumes them, and --minutes counts their
whole time.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from run_log import logged, minutes_left

from keras_attnmem import LanguageModel, load
from keras_attnmem.data.corpus import as_lines
from keras_attnmem.serving.session import run_in_session

# Each has 3.1 million weights, within 1%.
WINDOWS = {
    "lstm": {"units": 256},
    "attention": {"units": 188},
    "key-value": {"units": 228},
    "key-value-predict": {"units": 240},
    "ngram-rnn": {"units": 243},
    "memn2n": {"embedding_size": 102},
}
BLOCKS = {
    "delta": {"embedding_size": 232, "units": 250},
    "delta-window": {"embedding_size": 232, "units": 300},
}
KENLM_PERPLEXITY = """
import sys, kenlm
model, lines = kenlm.Model(sys.argv[1]), sys.stdin.readlines()
print(10 ** (-sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines)))
"""
KENLM_SECONDS = """
import sys, time, kenlm
started = time.process_time()
model = kenlm.Model(sys.argv[1])
print(time.process_time() - started)
"""


def split(args, name):
    return args.data / f"ptb.{name}.txt.gz"


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def estimated(text, order):
    model, started = LanguageModel(model="ngram", order=order), time.process_time()
    model.fit(text)
    return model, time.process_time() - started


def counts(args):
    estimated(["a b"], 2)  # Loads what is loaded on first use.
    before = peak()
    for order in (2, 3, 5):
        model, seconds = estimated(split(args, "train"), order)
        memory, scores = peak() - before, model.evaluate(split(args, "test"))
        print(f"| {order} | {scores['perplexity']:.3f} | {seconds:.1f} s | {memory:.2f} GB |")


def growth(args):
    """The larger text is ten copies, each with its words swapped about, so that none repeats."""
    lines = as_lines(split(args, "train"))
    words, rng = sorted({word for line in lines for word in line.split()}), np.random.default_rng(0)
    swaps = [dict(zip(words, rng.permutation(words).tolist(), strict=True)) for _ in range(10)]
    larger = [" ".join(map(swap.get, line.split())) for swap in swaps for line in lines]
    estimated(["a b"], 2)
    rounds = [[estimated(text, 5)[1] for text in (lines, larger)] for _ in range(3)]
    small, large = np.median(rounds, axis=0)
    print(f"{small:.1f} s, and {large:.1f} s for ten times the text: {large / small:.1f} times")


def kenlm(args):
    """Both read a plain file. lmplz also writes its model, so we save ours."""
    with tempfile.TemporaryDirectory() as folder:
        text, file = Path(folder, "train.txt"), Path(folder, "model.arpa")
        text.write_text("\n".join(as_lines(split(args, "train"))).replace("<unk>", "UNK") + "\n")
        lmplz = [args.kenlm / "lmplz", "-o5", "-S1G", "--text", text, "--arpa", file]
        moments = []
        for _ in range(4):
            moments.append([time.perf_counter()])
            estimated(text, 5)[0].save(Path(folder, "model.keras"))
            moments[-1].append(time.perf_counter())
            subprocess.run(lmplz, check=True, capture_output=True)
            moments[-1].append(time.perf_counter())
        ours, theirs = np.diff(moments[1:]).T
        print(f"{np.median(ours):.1f} s, lmplz {np.median(theirs):.1f} s: ", end="")
        print(f"{np.median(ours / theirs):.1f} times")
        model, test = estimated(split(args, "train"), 5)[0], as_lines(split(args, "test"))
        command = [args.kenlm / "python", "-c", KENLM_PERPLEXITY, model.export(file)]
        found = subprocess.run(command, input="\n".join(test), capture_output=True, text=True)
    print(
        f"Perplexity {model.evaluate(test)['perplexity']:.3f}, in kenlm {float(found.stdout):.3f}"
    )


def arpa(args):
    """CPU time from the 5-gram file to a model that can score, for us and for kenlm in turn."""
    with tempfile.TemporaryDirectory() as folder:
        file = estimated(split(args, "train"), 5)[0].export(Path(folder, "model.arpa"))
        command, rounds = [args.kenlm / "python", "-c", KENLM_SECONDS, file], []
        for _ in range(4):
            model, seconds = estimated(file, None)
            found = subprocess.run(command, check=True, capture_output=True, text=True)
            rounds.append((seconds, float(found.stdout)))
        print(f"{sum(model.model.sizes):,} n-grams in {file.stat().st_size / 1e6:.0f} MB")
    ours, theirs = np.transpose(rounds[1:])
    print(f"{np.median(ours):.2f} s, kenlm {np.median(theirs):.2f} s: ", end="")
    print(f"{np.median(ours / theirs):.1f} times")
    print(f"Perplexity {model.evaluate(split(args, 'test'))['perplexity']:.3f}")


def epochs_within(minutes, args, name, settings):
    """The nearest number of epochs, by a minute's trial, so that the rate falls as time ends."""
    plan = args.out / f"{name}.epochs"
    if not plan.exists():
        data = split(args, "train"), as_lines(split(args, "valid"))[:100]
        trial = LanguageModel(**settings).fit(*data, max_minutes=1, verbose=False)["log"][-1]
        args.out.mkdir(parents=True, exist_ok=True)
        plan.write_text(str(max(round(60 * minutes * trial["epoch"] / trial["seconds"]), 1)))
    return int(plan.read_text())


def trained(args, name, minutes, epochs, **settings):
    """Trains a network, prints its row, and compares its export with Python."""
    keras.backend.clear_session()
    run = args.out / name
    if (left := minutes_left(run, minutes)) > 0.1:
        options = {"epochs": epochs, "max_minutes": left, "run_folder": run}
        LanguageModel(**settings).fit(split(args, "train"), split(args, "valid"), **options)
    model, lines, last = load(run), as_lines(split(args, "test")), logged(run)[-1]
    scores = {k: f"{v:.1f}" for k, v in model.evaluate(lines).items() if "perplexity" in k}
    cells = name, f"{model.model.count_params():,}", f"{last['epoch']:.1f} epochs"
    cells += f"{last['seconds'] / 60:.0f} minutes", f"{peak():.1f} GB so far", scores
    print("|", *(f"{x} |" for x in cells), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        request = {"serving_default": {"text": lines[:200]}}
        served = run_in_session(model.export(folder), request)["serving_default"]["log_prob"]
    np.testing.assert_allclose(served, model.score(lines[:200]), rtol=1e-4)
    print("The export gives the same log-probabilities for 200 rows.")
    return model


def default(args):
    trained(args, "default", args.minutes or 120, args.epochs, cache=500, order=5)


def zaremba(args):
    trained(args, "zaremba-small", args.minutes or 120, args.epochs, recipe="zaremba-small")


def attention_by_distance(models, lines):
    """The mean attention over the steps whose window is full. `memn2n` sees the last word, where
    the others have it in their query."""
    axes = Figure((6.4, 3.6), dpi=130, layout="constrained").subplots()
    for name, model in models.items():
        rows = model.explain(lines)
        full = np.array([step for row in rows for step in row["attention"][model.model.window :]])
        if full.size:
            distances = np.arange(full.shape[1]) + (1 if name == "memn2n" else 2)
            axes.plot(distances, full.mean(axis=0), marker="o", markersize=4, label=name)
    axes.set(xlabel="words before the one predicted", ylabel="mean attention")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.locator_params("x", integer=True)
    axes.legend()
    return axes.figure


def at_equal_time(args, designs):
    models = {}
    for name, sizes in designs.items():
        minutes, settings = args.minutes or 20, {"model": name, "recipe": "quick", **sizes}
        epochs = args.epochs or epochs_within(minutes, args, name, settings)
        models[name] = trained(args, name, minutes, epochs, **settings)
    return models


def blocks(args):
    at_equal_time(args, {name: BLOCKS[name] for name in args.models or BLOCKS})


def windows(args):
    models = at_equal_time(args, WINDOWS)
    figure = attention_by_distance(models, as_lines(split(args, "valid")))
    figure.savefig(args.out / "attention-by-distance.png")


if __name__ == "__main__":
    every_part = counts, growth, kenlm, arpa, default, zaremba, windows, blocks
    parts = {part.__name__: part for part in every_part}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="the folder of ptb.train.txt.gz")
    parser.add_argument("--kenlm", type=Path, help="a folder of lmplz, and a python that has kenlm")
    parser.add_argument("--models", nargs="+", choices=BLOCKS, help="of the part `blocks`")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/lm"))
    args = parser.parse_args()
    parts[args.part](args)
