"""The responder on BANKING77, beside two TF-IDF baselines from scikit-learn.

python benchmarks/responder.py full DATA      all 10,003 messages
python benchmarks/responder.py few DATA       1 and 5 messages for each intent
python benchmarks/responder.py add DATA       trained on 67 intents, and given 10 more
python benchmarks/responder.py large DATA     100,000 stored pairs
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from export_agreement import agreement
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from keras_attnmem import Responder, data


def trained(pairs):
    started, responder = time.perf_counter(), Responder()
    responder.fit(pairs, verbose=False)
    print(f"Trained on {len(pairs):,} pairs in {time.perf_counter() - started:.0f} s")
    return responder


def ask(responder, test):
    """For each test message, whether the response is right, and the confidence."""
    rows = responder.predict([pair.message for pair in test])
    right = [row["response"] == pair.response for row, pair in zip(rows, test, strict=True)]
    return np.array(right), np.array([row["confidence"] for row in rows])


def baselines(train, test):
    """The same for nearest neighbour and a linear SVM, on word and character n-grams."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    (messages, responses), (asked, expected) = (np.transpose(pairs) for pairs in (train, test))
    stored, asked = features.fit_transform(messages), features.transform(asked)
    nearest = responses[(asked @ stored.T).toarray().argmax(axis=1)]
    return nearest == expected, LinearSVC().fit(stored, responses).predict(asked) == expected


def row(name, *columns):
    print(f"| {name} |", " | ".join(f"{100 * np.mean(c):.1f}" for c in columns), "|", flush=True)


def full(train, test):
    right, confidence = ask(responder := trained(train), test)
    row("All messages", right, *baselines(train, test))
    tenths = np.array_split(np.argsort(confidence), 10)
    error = np.mean([abs(right[part].mean() - confidence[part].mean()) for part in tenths])
    print(f"Calibration error, over tenths of the test set by confidence: {100 * error:.1f} points")
    same = agreement(responder, {"message": [pair.message for pair in test]}, "response")
    print(f"The export gives the same response to {same} messages.")


def few(train, test):
    shuffled = [train[i] for i in np.random.default_rng(0).permutation(len(train))]
    for count in (1, 5):
        intents = sorted({pair.response for pair in train})
        pairs = [p for i in intents for p in [p for p in shuffled if p.response == i][:count]]
        row(f"{count} for each intent", ask(trained(pairs), test)[0], *baselines(pairs, test))


def add(train, test):
    intents = sorted({pair.response for pair in train})
    later = set(np.random.default_rng(0).choice(intents, 10, replace=False))
    is_new = np.array([pair.response in later for pair in test])
    responder = trained([pair for pair in train if pair.response not in later])
    print(f"AUROC, known against unknown: {roc_auc_score(~is_new, ask(responder, test)[1]):.3f}")
    responder.add([pair for pair in train if pair.response in later])
    columns = ask(responder, test)[0], *baselines(train, test)
    row("The 10 added intents", *(column[is_new] for column in columns))
    row("The other 67", *(column[~is_new] for column in columns))


def large(train, test):
    responder = Responder()
    responder.fit(train, epochs=1, verbose=False)
    more = [(f"{p.message} Case {i}.", p.response) for i, p in enumerate(train * 10)]
    responder.add(more[: 100_000 - len(responder.pairs)])
    with tempfile.TemporaryDirectory() as folder:
        served = tf.saved_model.load(responder.export(folder))
    keys = np.random.default_rng(0).random((100_000, responder.settings.units), "float32")
    times = []
    for message in [tf.constant([pair.message]) for pair in test[:100]]:
        moments = [time.perf_counter()]
        served.signatures["serving_default"](message=message)
        moments.append(time.perf_counter())
        keys @ keys[0]
        times.append(np.diff([*moments, time.perf_counter()]))
        time.sleep(0.1)  # NumPy's threads spin for a while, which would slow the next query.
    ours, bare = 1000 * np.median(times, axis=0)
    ratio = np.median(np.divide(*np.transpose(times)))
    print(f"One query: {ours:.1f} ms, against {bare:.1f} ms for NumPy's product: {ratio:.1f} times")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (full, few, add, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="the folder of BANKING77")
    args = parser.parse_args()
    parts[args.part](*(data.read_table(args.data / name) for name in ("train.csv", "test.csv")))
