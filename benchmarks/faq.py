"""The responder on small tables and BANKING77, beside simple baselines in the same run.

    python benchmarks/faq.py dev DATA [--encoder NAME]     held-out and model-written messages
    python benchmarks/faq.py calibrate DATA [--encoder NAME]     the default calibration, on those
    python benchmarks/faq.py test DATA [--encoder NAME]    the test files
    python benchmarks/faq.py mistakes DATA [--encoder NAME]    the gain from adding mistakes

DATA is the folder that holds `faq` and `banking77`. Recipes are chosen on `dev` alone.
"""

import argparse
import collections
import csv
import logging
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from keras_attnmem import Responder
from keras_attnmem.data import read_table
from keras_attnmem.tasks.respond.memory import messages_per_response
from keras_attnmem.training.calibration import logistic_regression

WRITTEN = Path(__file__).with_name("data")
"""Model-written and model-labelled: five tables with one wording for each answer, and messages as
people type them in a chat, for those and for `sofmattress` and `powerplay11`."""
PROBED = ("hotel", "clinic", "software", "phone")
"""Their messages are of five kinds: paraphrase, near miss, negation, off-topic and gibberish."""


def read(path):
    return read_table(path, empty_responses="decline")


def few(pairs, count, seed=0):
    """`count` pairs for each response, and the rest."""
    seen, parts = collections.Counter(), ([], [])
    for index in np.random.default_rng(seed).permutation(len(pairs)):
        seen[pairs[index].response] += 1
        parts[seen[pairs[index].response] > count].append(pairs[index])
    return parts


def with_unanswerable(train, asked):
    """A quarter of the responses are taken out, so that their messages have no answer."""
    responses = sorted({pair.response for pair in train})
    gone = set(np.random.default_rng(0).choice(responses, len(responses) // 4, replace=False))
    asked = [(message, "" if response in gone else response) for message, response in asked]
    return [pair for pair in train if pair.response not in gone], asked[:300]


def probes(name):
    """The table, and each message with its response and its kind."""
    train = read(WRITTEN / f"{name}-train.csv")
    with open(WRITTEN / f"{name}-dev.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    responses = {str(number): pair.response for number, pair in enumerate(train, 1)} | {"": ""}
    asked = [(row["message"], responses[row["row"]], row["kind"]) for row in rows]
    rng = np.random.default_rng(0)
    return train, asked + [(retyped(message, rng), said, "retyped") for message, said in train]


def retyped(message, rng):
    """`message` with a slip in its longest word, between courtesies, or without its start."""
    words = message.rstrip("?").split()
    longest = max(words, key=len)
    place = rng.integers(1, len(longest) - 1)
    slip = longest[:place] + longest[place + 1] + longest[place] + longest[place + 2 :]
    forms = [
        message.replace(longest, slip),
        message.replace(longest, longest[:place] + longest[place + 1 :]),
        f"{rng.choice(['Hi,', 'Sorry to bother you.', 'Quick question:'])} {message} Thanks",
        " ".join(words[-max(len(words) // 2, 2) :]).lower(),
    ]
    return forms[rng.integers(len(forms))]


def dev_sets(data):
    """The name, the table, and the messages to ask."""
    for name in PROBED:
        train, asked = probes(name)
        yield name, train, [row[:2] for row in asked]
    yield "gym", read(WRITTEN / "gym-train.csv"), read(WRITTEN / "gym-dev.csv")
    for name in ("sofmattress", "powerplay11"):
        yield name, read(data / "faq" / f"{name}-train.csv"), read(WRITTEN / f"{name}-dev.csv")
    for name, counts in (("sofmattress", (2, 10)), ("powerplay11", (1, 6))):
        pairs = read(data / "faq" / f"{name}-train.csv")
        for count in counts:
            yield f"{name}, {count}", *with_unanswerable(*few(pairs, count))
    pairs = read(data / "banking77" / "train.csv")
    for count in (1, 5):
        yield f"BANKING77, {count}", *with_unanswerable(*few(pairs, count))


def test_sets(data):
    for name in ("stackfaq", "shop", "sofmattress", "powerplay11"):
        yield name, *(read(data / "faq" / f"{name}-{split}.csv") for split in ("train", "test"))
    train, test = (read(data / "banking77" / f"{split}.csv") for split in ("train", "test"))
    for count in (1, 5):
        yield f"BANKING77, {count}", few(train, count)[0], test
    yield "BANKING77, all", train, test


def linear_svm(train, asked):
    """Its accuracy on TF-IDF of word and character n-grams, where there is an answer."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    (messages, responses), (asked, expected) = (
        zip(*(pair for pair in pairs if pair[1]), strict=True) for pairs in (train, asked)
    )
    svm = LinearSVC().fit(features.fit_transform(messages), responses)
    return np.mean(svm.predict(features.transform(asked)) == expected)


def trained(pairs, encoder):
    responder = Responder(encoder=encoder)
    responder.fit(pairs, verbose=False)
    return responder


def table(sets, args):
    print("| Set | Seconds | At threshold 0 | SVM | By default | AUROC | Overall | At best |")
    for name, train, asked in sets:
        if args.sets and name not in args.sets:
            continue
        started = time.perf_counter()
        responder = trained(train, args.encoder)
        cells = [name, f"{time.perf_counter() - started:.0f}"]
        found = responder.evaluate(asked, empty_responses="decline")
        scores = found["accuracy_without_threshold"], linear_svm(train, asked), found["accuracy"]
        cells += [f"{100 * x:.1f}" for x in scores]
        if "auroc" in found:
            overall = {t: 100 * row["overall_accuracy"] for t, row in found["thresholds"].items()}
            best = max(overall.keys() - {"0.0"}, key=overall.get)
            cells += [f"{found['auroc']:.3f}"]
            cells += [f"{100 * found['overall_accuracy']:.1f} ({found['threshold']})"]
            cells += [f"{overall[best]:.1f} ({best})"]
        print("|", " | ".join(cells), "|", flush=True)


def mistakes(args):
    """The mistakes on one half of a test file are added, and the other half is scored."""
    for name in ("sofmattress", "powerplay11"):
        train, asked = (read(args.data / "faq" / f"{name}-{x}.csv") for x in ("train", "test"))
        responder, options = trained(train, args.encoder), {"empty_responses": "decline"}
        messages = sorted({pair.message.casefold() for pair in asked})
        is_logged = dict(
            zip(messages, np.random.default_rng(0).random(len(messages)) < 0.5, strict=True)
        )
        logged, others = (
            [x for x in asked if is_logged[x.message.casefold()] == half] for half in (1, 0)
        )
        before = responder.evaluate(others, **options)["overall_accuracy"]
        wrong = [(x["message"], x["expected"]) for x in responder.mistakes(logged, **options)]
        responder.add(wrong, **options)
        after = responder.evaluate(others, **options)["overall_accuracy"]
        print(f"| {name} | {len(wrong)} of {len(logged)} | {before:.1%} | {after:.1%} |")


def calibrate(args):
    """Model-written messages count three times, as they are most like real use. Near misses and
    negations count three times that, since they are few and an answer to them misleads most."""
    rows = {False: [], True: []}
    for name, train, asked in dev_sets(args.data):
        kinds = [row[2] for row in probes(name)[1]] if name in PROBED else [None] * len(asked)
        replies = trained(train, args.encoder)._without_threshold(asked)
        for reply, (_, expected), kind in zip(replies, asked, kinds, strict=True):
            weight = (1 if "," in name else 3) * (3 if kind in ("near miss", "negation") else 1)
            if reply["confidence"] > 0:
                row = reply["evidence"], bool(expected), reply["response"] == expected
                rows[messages_per_response(train) > 1] += [row] * weight
    for has_several, own in rows.items():
        x, is_answerable, is_right = map(np.array, zip(*own, strict=True))
        answerable = logistic_regression(x, is_answerable, 0, 0.3)
        right = logistic_regression(x[is_answerable, :3], is_right[is_answerable], 0, 0.3)
        fitted = [np.round(part, 2).tolist() for part in (answerable[:3], right, answerable[3:])]
        print(f"Several messages for a response: {has_several}.", *fitted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["dev", "calibrate", "test", "mistakes"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder")
    parser.add_argument("--sets", nargs="+")
    args = parser.parse_args()
    logging.getLogger("keras_attnmem").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The number of unique classes")
    if args.part == "calibrate":
        calibrate(args)
    elif args.part == "mistakes":
        mistakes(args)
    else:
        table((dev_sets if args.part == "dev" else test_sets)(args.data), args)
