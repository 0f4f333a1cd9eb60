"""The task `documents`, with its default settings.

    python benchmarks/documents.py f1 DATA --sets squad1-dev covidqa squadshifts-amazon
    python benchmarks/documents.py declining DATA    with a quarter of the articles left out
    python benchmarks/documents.py scale DATA        2,000 and 20,000 passages, served
    python benchmarks/documents.py manuals DATA --reader NAME      natural questions, never tuned on
    python benchmarks/documents.py retrieval DATA --encoders A B    on the development questions
    python benchmarks/documents.py calibrate DATA --count 700      fits `EVIDENCE`, on those

DATA is the folder of squad1-dev.jsonl.gz. Each title becomes a text file.
"""

import argparse
import collections
import csv
import math
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  It registers the ops of the exports.
from reading_data import read_rows, sample, squad_splits
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

from keras_attnmem import DocumentAnswerer, QuestionAnswerer
from keras_attnmem.data.answers import are_near, squad_scores
from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.squad import as_answer
from keras_attnmem.pretrained.names import RECOMMENDED_READER
from keras_attnmem.serving.session import open_session
from keras_attnmem.tasks.documents.inference import EVIDENCE, evidence_of

MANUALS = Path(__file__).parent / "data/manuals"


def write_documents(rows, folder):
    folder.mkdir(parents=True)
    contexts = collections.defaultdict(dict)
    for row in rows:
        contexts[row["title"]][row["context"]] = None
    for title, paragraphs in contexts.items():
        Path(folder, f"{title.replace('/', '_')}.txt").write_text("\n\n".join(paragraphs), "utf-8")


def stored(rows, **settings):
    task = DocumentAnswerer(**settings)
    with tempfile.TemporaryDirectory() as folder:
        write_documents(rows, Path(folder, "documents"))
        task.fit(Path(folder, "documents"), verbose=False)
    return task


def first_by_bm25(paragraphs, questions, k1=1.2, b=0.75):
    bags = [collections.Counter(re.findall(r"\w+", text.lower())) for text in paragraphs]
    mean, postings = statistics.mean(bag.total() for bag in bags), collections.defaultdict(list)
    for row, bag in enumerate(bags):
        damping = k1 * (1 - b + b * bag.total() / mean)
        for word, count in bag.items():
            postings[word].append((row, count * (k1 + 1) / (count + damping)))
    for question in questions:
        scores = np.zeros(len(bags))
        for word in re.findall(r"\w+", question.lower()):
            if found := postings.get(word):
                rows, weights = map(np.array, zip(*found, strict=True))
                scores[rows] += weights * math.log1p(
                    (len(bags) - len(rows) + 0.5) / (len(rows) + 0.5)
                )
        yield paragraphs[scores.argmax()]


def f1(args):
    reader = QuestionAnswerer(pretrained=RECOMMENDED_READER, threshold=0)
    print("| Set | Passages | F1 | BM25's first | Found | By default: answered | wrong |")
    for name in args.sets:
        rows = read_rows(args.data, name)
        asked = sample(squad_splits(args.data)[1] if name == "squad1-dev" else rows, args.count)
        task = stored(rows)
        ours = task.evaluate(asked)
        contexts = dict.fromkeys(row["context"] for row in rows)
        paragraphs = [part for text in contexts for part in text.split("\n\n") if part.strip()]
        questions = [row["question"] for row in asked]
        replies = reader.predict(list(first_by_bm25(paragraphs, questions)), questions)
        answers = [as_answer(row["answers"]) for row in asked]
        baseline = squad_scores([reply["answer"] for reply in replies], answers)["f1"]
        shares = (100 * ours[key] for key in ("passage_found", "answered", "wrong"))
        cells = (f"{x:.1f} |" for x in (ours["f1_without_threshold"], baseline, *shares))
        print(f"| {name} | {len(task.passages):,} |", *cells, flush=True)


def declining(args):
    rows = read_rows(args.data, "squad1-dev")
    left_out = sample(sorted({row["title"] for row in rows}), 12)
    task = stored([row for row in rows if row["title"] not in left_out])
    asked = sample(squad_splits(args.data)[1], args.count)
    replies = task.predict([row["question"] for row in asked])
    is_in = np.array([row["title"] not in left_out for row in asked])
    is_ok = np.array([reply["status"] == "ok" for reply in replies])
    print(f"AUROC {roc_auc_score(is_in, [reply['confidence'] for reply in replies]):.3f}.", end=" ")
    print(
        f"Answered: {is_ok[is_in].mean():.1%} of {is_in.sum()} that the documents cover,", end=" "
    )
    print(f"and {is_ok[~is_in].mean():.1%} of the {(~is_in).sum()} others.")


def manuals(args):
    task, folder = DocumentAnswerer(reader=args.reader), MANUALS.resolve().with_name("manuals-test")
    task.fit(folder, verbose=False)
    print(task.evaluate(folder.with_suffix(".csv")))


def retrieval(args):
    """How often the question's own paragraph is among the first few."""
    rows, asked = read_rows(args.data, "squad1-dev"), squad_splits(args.data)[0]
    for encoder in args.encoders:
        task, ranks = stored(rows, encoder=encoder), []
        graph, passages = task._graph(0), task.passages
        for batch in in_batches(asked):
            found = graph.memory.find(graph.encode(tf.constant([x["question"] for x in batch])), 8)
            for row, numbers in zip(batch, found.rows.numpy(), strict=True):
                ranks.append([_is_part(passages[n].text, row["context"]) for n in numbers])
        shares = np.maximum.accumulate(ranks, axis=1).mean(axis=0)
        print(encoder, *(f"{k}: {shares[k - 1]:.1%}" for k in (1, 2, 4, 8)), flush=True)


def _is_part(passage, context):
    return passage[:60] in context or context[:60] in passage


def evidence(task, asked):
    """`[questions, passages, kinds]`, and which spans are right."""
    read = tf.function(task._graph(0).read, [tf.TensorSpec([None], tf.string)], autograph=False)
    features, is_right = [], []
    for batch in in_batches(asked, 32):
        found, spans, _ = read([row["question"] for row in batch])
        features += list(np.stack(list(evidence_of(found, spans).values()), axis=-1))
        for row, texts in zip(batch, spans.text.numpy(), strict=True):
            answers = [as_answer(row["answers"])] * len(texts)
            is_right.append(are_near([text.decode() for text in texts], answers))
    return np.array(features), np.array(is_right)


def calibrate(args):
    """A fifth of the questions lack their article, and a quarter of the others their paragraph. The
    few questions about model-written manuals count three times, as they are most like real use."""
    task = DocumentAnswerer()
    task.fit(MANUALS.resolve(), verbose=False)
    with MANUALS.with_name("manuals-dev.csv").open(encoding="utf-8") as file:
        natural = [row | {"answers": row["answer"]} for row in csv.DictReader(file)]
    rows, asked = read_rows(args.data, "squad1-dev"), sample(squad_splits(args.data)[0], args.count)
    contexts = sorted({row["context"] for row in asked})
    titles, gone = {row["title"] for row in asked}, set(sample(contexts, len(contexts) // 4))
    parts = 3 * [evidence(task, natural)] + [
        evidence(stored([x for x in rows if x["title"] not in titles]), asked[: len(asked) // 5]),
        evidence(stored([x for x in rows if x["context"] not in gone]), asked[len(asked) // 5 :]),
    ]
    features, is_right = map(np.concatenate, zip(*parts, strict=True))
    targets = np.hstack([~is_right.any(axis=1, keepdims=True), is_right])

    def loss(weights):
        scores = np.pad(features @ weights, [(0, 0), (1, 0)])
        return np.sum(logsumexp(scores, axis=1) - logsumexp(scores, axis=1, b=targets))

    fitted = minimize(loss, np.zeros(len(EVIDENCE))).x
    print({name: round(float(x), 2) for name, x in zip(EVIDENCE, fitted, strict=True)})


def scale(args):
    """The larger memory has each paragraph ten times, with its sentences in other orders."""
    rows = read_rows(args.data, "squad1-dev")
    paragraphs = list({row["context"]: row for row in rows}.values())
    questions = [row["question"] for row in sample(rows, 100)]
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            documents = Path(folder, f"{copies}-copies/documents")
            write_documents([_shuffled(x, n) for n in range(copies) for x in paragraphs], documents)
            run, command = Path(folder, f"run-{copies}"), [sys.executable, "-m", "keras_attnmem"]
            for arguments in (
                ["train", "documents", "--train", documents, "--out", run],
                ["export", run, Path(folder, str(copies))],
                ["predict", run, "--text"],
            ):
                started = time.perf_counter()
                subprocess.run([*command, *arguments], check=True, input=b"Who won?\n")
                peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
                print(
                    f"{arguments[0]}: {time.perf_counter() - started:.0f} s, {peak:.1f} GB so far"
                )
        with (
            open_session(Path(folder, "1/1")) as small,
            open_session(Path(folder, "10/1")) as large,
        ):
            seconds = np.array([[_seconds(run, q) for run in (small, large)] for q in questions])
    small, large = 1000 * np.median(seconds, axis=0)
    print(
        f"{small:.0f} ms and {large:.0f} ms: {np.median(seconds[:, 1] / seconds[:, 0]):.2f} times"
    )


def _shuffled(row, copy):
    sentences = row["context"].split(". ")
    random.Random(copy).shuffle(sentences)
    return {"title": f"{row['title']}_{copy}", "context": ". ".join(sentences)}


def _seconds(run, question):
    started = time.perf_counter()
    run("serving_default", {"question": [question]})
    return time.perf_counter() - started


if __name__ == "__main__":
    parts = {part.__name__: part for part in (f1, declining, scale, manuals, retrieval, calibrate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--sets", nargs="+", default=["squad1-dev", "covidqa", "squadshifts-amazon"]
    )
    parser.add_argument("--reader", default=RECOMMENDED_READER)
    parser.add_argument("--encoders", nargs="+")
    parser.add_argument("--count", type=int, default=1000, help="questions of each set")
    args = parser.parse_args()
    parts[args.part](args)
