"""Trains translators on Multi30k, and tests them on test2016.

    python benchmarks/translation.py default DATA --target fr --minutes 90
    python benchmarks/translation.py named DATA          the four named models, 20 minutes each
    python benchmarks/translation.py attentions DATA --minutes 10
    python benchmarks/translation.py length DATA         BLEU against source length, as a picture
    python benchmarks/translation.py memory DATA         peak memory on ten times the pairs
    python benchmarks/translation.py tatoeba fra.txt --from RUN --minutes 5

Runs are kept under --out. The same command resumes them, and --minutes counts their whole time.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import sacrebleu
from export_agreement import agreement
from run_log import logged, minutes_left
from sacremoses import MosesPunctNormalizer, MosesTokenizer

import keras_attnmem
from keras_attnmem import Translator, data, plots

ATTENTIONS = ("additive", "local-m", "local-p", "location", "coverage", "multi-head")
TRAIN_BRIEFLY = """
import resource, keras, keras_attnmem
class Stop(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs):
        self.model.stop_training = batch >= 99
keras_attnmem.Translator().fit("pairs.tsv", run_folder="run", callbacks=[Stop()])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def read(args, split):
    return data.read_pairs(*(args.data / f"{split}.{x}.gz" for x in ("en", args.target)))


def joined(pairs, count, most):
    """`count` pairs, each of 1 to `most` of `pairs` in a row."""
    rng = np.random.default_rng(0)
    groups = [rng.choice(len(pairs), rng.integers(1, most + 1), False) for _ in range(count)]
    return [[" ".join(pairs[i][side] for i in group) for side in (0, 1)] for group in groups]


def train(args, name, pairs, valid=None, **settings):
    """The trained task and its log."""
    keras.backend.clear_session()
    run = args.out / name
    left = minutes_left(run, args.minutes)
    if left > 0.5 or not logged(run):
        options = {"epochs": args.epochs, "max_minutes": left, "run_folder": run}
        Translator(**settings).fit(pairs, valid or read(args, "val"), **options)
    return keras_attnmem.load(run), logged(run)


def as_published(lines, language):
    """Lower-cased, with Moses's punctuation and tokens."""
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    return [tokenizer.tokenize(normalizer.normalize(x.lower()), return_str=True) for x in lines]


def report(args, name, translator, log):
    sources, references = zip(*read(args, "test_2016_flickr"), strict=True)
    found = translator.translate(sources)
    ours, theirs = (as_published(lines, args.target) for lines in (found, references))
    published = sacrebleu.corpus_bleu(ours, [theirs], tokenize="none", force=True)
    scores = (
        published,
        *(m(found, [references]) for m in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf)),
    )
    cells = [
        name,
        f"{log[-1]['epoch']:.1f}",
        f"{log[-1]['seconds'] / 60:.0f}",
        *(f"{s.score:.1f}" for s in scores),
    ]
    print(
        "|", " | ".join(map(str, cells)), f"| ({published.ref_len:,} reference tokens)", flush=True
    )
    return sources


def default(args):
    translator, log = train(args, f"default-{args.target}", read(args, "train"))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    sources = report(args, f"en→{args.target}", translator, log)
    found_words = translator.align("A girl in a red dress throws a yellow ball to a black dog.")
    plots.alignment(**found_words).savefig(args.out / f"alignment-{args.target}.png")
    same = agreement(translator, {"text": sources}, "translation")
    print(f"The export gives the same translation for {same} sentences.")


def named(args):
    for model in args.models or ("cho", "sutskever", "bahdanau", "luong"):
        pairs = read(args, "train")
        report(args, model, *train(args, f"{model}-{args.target}", pairs, model=model))


def attentions(args):
    """The default network with each attention and no copying, in the same time."""
    pairs, valid = read(args, "train"), read(args, "val")
    for name in args.models or ATTENTIONS:
        keras.backend.clear_session()
        run = args.out / f"attention-{name}-{args.target}"
        translator = Translator(attention=name, copying="off")
        translator.fit(pairs, valid, budget_minutes=args.minutes, run_folder=run)
        report(args, name, translator, logged(run))


def length(args):
    """Sentences are joined, up to five in a row, to get long ones. Groups of under 30 are left
    out of the picture."""
    sizes = {"train": 15_000, "val": 200, "test_2016_flickr": 1000}
    pairs, valid, test = (joined(read(args, split), size, 5) for split, size in sizes.items())
    curves = {}
    for model in args.models or ("bahdanau", "cho"):
        name = f"long-{model}-{args.target}"
        translator, log = train(args, name, pairs, valid, model=model, batch_size=32)
        groups = translator.evaluate(test)["by_length"]
        curves[model] = {words: x for words, x in groups.items() if x["num_examples"] >= 30}
        print(model, json.dumps([log[-1], groups]), flush=True)
    plots.bleu_by_length(curves).savefig(args.out / "bleu-by-length.png")


def memory(args):
    """The larger file is ten copies, each with its own number before every sentence. Each run
    makes 100 updates, validates and saves."""
    pairs = read(args, "train")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            lines = (
                "\t".join(" ".join([str(i), *side.split()]) for side in pair) + "\n"
                for i in range(copies)
                for pair in pairs
            )
            Path(folder, "pairs.tsv").write_text("".join(lines), encoding="utf-8")
            command = [sys.executable, "-c", TRAIN_BRIEFLY]
            peak = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
        print(f"{copies * len(pairs):,} pairs: {int(peak) / 1e6:.2f} GB", flush=True)


def tatoeba(args):
    """A trained translator, the same trained on, and one trained from nothing. An English sentence
    can have several translations, so all of its pairs go to one split."""
    pairs = data.read_pairs(args.data)
    sources = np.random.default_rng(0).permutation(sorted({pair.source for pair in pairs})).tolist()
    first = {pair.source: pair for pair in reversed(pairs)}
    test, valid = [first[s] for s in sources[:1000]], [first[s] for s in sources[1000:1300]]
    held_out = set(sources[:1300])
    pairs = [pair for pair in pairs if pair.source not in held_out]

    def show(name, run, *cells):
        scores = keras_attnmem.load(run).evaluate(test)
        print(name, *cells, f"{scores['bleu']:.1f}", f"{scores['chrf']:.1f}", sep=" | ", flush=True)

    show("Not trained on", args.start_from)
    for name, start in (("trained-on", args.start_from), ("from-nothing", None)):
        run, started = args.out / f"tatoeba-{name}", time.monotonic()
        options = {"budget_minutes": args.minutes, "start_from": start, "run_folder": run}
        last = Translator().fit(pairs, valid, **options)["log"][-1]
        took = f"{time.monotonic() - started:.0f} s"
        show(
            name, run, took, f"{last['epoch']:.2f} epochs", f"last rate {last['learning_rate']:.0e}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, named, attentions, length, memory, tatoeba)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="the folder of Multi30k")
    parser.add_argument("--target", default="fr", choices=["fr", "de"])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--from", dest="start_from", type=Path, help="a run of `default`")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--out", type=Path, default=Path("runs/translation"))
    args = parser.parse_args()
    parts[args.part](args)
