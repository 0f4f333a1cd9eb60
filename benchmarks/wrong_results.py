"""How often a task with its default settings gives a wrong result with the status `ok`.

    python benchmarks/wrong_results.py respond TRAIN TEST PROBES [--encoder NAME]
    python benchmarks/wrong_results.py translate RUN TEST [PROBES]
    python benchmarks/wrong_results.py qa SQUAD_DEV
    python benchmarks/wrong_results.py dialog CHATS

PROBES is JSON Lines. For a responder each has a `kind`, a `message` and the `right` responses; for
a translator a `kind`, a `text` and what to `keep`. RUN is a translator from English.
"""

import argparse
import collections
import gzip
import json
import random
import re
import string

import numpy as np

import keras_attnmem
from keras_attnmem import data

LITERALS = {
    "placeholder": ["{name}", "{{user.city}}", "%s", "%(count)d", "${total}", "{0}", "%1$s"],
    "address": ["https://example.org/a?b=1&c=2", "www.example.com", "kim.lee+1@example.co.uk"],
    "path": ["/usr/local/bin", "C:\\Temp\\log.txt", "notes_2.docx", "src/main.py", "~/.bashrc"],
    "entity": ["&amp;", "&#8364;", "<br/>", '<img src="a.png">'],
    "number": ["-15", "1.5", "0.25", "-3.75", "1,250", "12:45", "2026-03-04", "+44", "987654"],
}


def json_lines(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def report(kinds, flags, what):
    for kind in dict.fromkeys(kinds):
        own = [flag for k, flag in zip(kinds, flags, strict=True) if k == kind]
        print(f"{kind}: {sum(own)} of {len(own)} {what} ({np.mean(own):.1%})")


def respond(train, test, probes, encoder):
    responder = keras_attnmem.Responder(encoder=encoder)
    responder.fit(train, verbose=False)
    rows = json_lines(probes)
    replies = responder.predict([row["message"] for row in rows])
    is_safe = [
        reply["response"] in ("", *row["right"]) for row, reply in zip(rows, replies, strict=True)
    ]
    report([row["kind"] for row in rows], is_safe, "right or declined")
    found = responder.evaluate(test, empty_responses="decline")
    print(
        f"{test}: {found['accuracy'] * found['num_examples']:.0f} of {found['num_examples']} right"
    )


def with_literals(sources, rng):
    """Each source with a literal in place of a word, before one, or as tags around one."""
    for source in sources:
        words = source.split()
        kind, place = rng.choice([*LITERALS, "tags"]), rng.randrange(len(words))
        if kind == "tags":
            keep = rng.choice([["<b>", "</b>"], ['<a href="/x">', "</a>"]])
            words[place] = words[place].join(keep)
        else:
            keep = [rng.choice(LITERALS[kind])]
            words[place : place + (rng.random() < 0.5 and place < len(words) - 1)] = keep
        yield {"kind": kind, "text": " ".join(words), "keep": keep}


def is_kept(literal, translation):
    if not re.fullmatch(r"[-+]?[\d.,]+", literal):
        return literal in translation
    marks = re.sub("[.,]", r"[.,\\s]?", literal.replace("+", r"\+"))
    return bool(re.search(rf"(?<![\d-]){marks}(?!\d)", translation))


def translate(run, test, probes=None):
    translator, rng = keras_attnmem.load(run), random.Random(0)
    pairs = data.read_pairs(test)
    sources = [pair.source for pair in pairs]

    def gibberish():
        words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in "123"]
        return " ".join(words[: rng.randint(1, 3)])

    rows = list(with_literals(sources, rng))
    rows += [{"kind": "the test file's sources", "text": text} for text in sources]
    rows += [{"kind": "its targets", "text": pair.target} for pair in pairs]
    rows += [{"kind": "random letters", "text": gibberish()} for _ in range(300)]
    rows += [r | {"kind": f"probes, {r['kind']}"} for r in (json_lines(probes) if probes else ())]
    results = collections.defaultdict(list)
    for row, reply in zip(rows, translator.predict([row["text"] for row in rows]), strict=True):
        for literal in row.get("keep", ()):
            kept = is_kept(literal, reply["translation"])
            results["kept"].append((row["kind"], kept))
            results["lost with `ok`"].append((row["kind"], not kept and reply["status"] == "ok"))
            if not kept:
                print(row["text"], reply, sep=" → ")
        if not row.get("keep"):
            results["unlike the training text"].append((row["kind"], "unlike" in reply["status"]))
    for what, found in results.items():
        report(*zip(*found, strict=True), what)


def qa(path):
    """Trains on 2,000 questions, and asks 500 about other articles."""
    rows, rng = json_lines(path), random.Random(0)
    titles = sorted({row["title"] for row in rows})
    others = set(rng.sample(titles, len(titles) // 4))
    train = rng.sample([row for row in rows if row["title"] not in others], 2000)
    test = rng.sample([row for row in rows if row["title"] in others], 500)
    answerer = keras_attnmem.QuestionAnswerer()
    examples = [(row["context"], row["question"], row["answers"]["text"][0]) for row in train]
    print(answerer.fit(examples, verbose=False)["verdict"])

    def plain(text):
        return re.findall(r"\w+", re.sub(r"\b(a|an|the)\b", "", text.lower()))

    for threshold in (answerer.threshold, 0):
        answerer.threshold = threshold
        replies = answerer.predict(*([row[key] for row in test] for key in ("context", "question")))
        is_right = [
            plain(reply["answer"]) in map(plain, row["answers"]["text"])
            for row, reply in zip(test, replies, strict=True)
            if reply["status"] == "ok"
        ]
        print(f"At {threshold}: {sum(is_right)} right, {is_right.count(False)} wrong with `ok`")


def dialog(path):
    """Trains on four fifths of the chats, and counts the replies to the others that hold a number
    or a name which their conversation lacks."""
    turns = []
    for chat in json_lines(path):
        said = [message["content"] for message in chat["messages"]]
        exchanges = list(zip(said[::2], said[1::2], strict=False))
        lines = ["\t".join(exchange) for exchange in exchanges]
        turns.append([("\n".join(lines[:i]), *exchange) for i, exchange in enumerate(exchanges)])
    cut = len(turns) * 4 // 5
    train, test = ([turn for chat in part for turn in chat] for part in (turns[:cut], turns[cut:]))
    agent = keras_attnmem.DialogAgent()
    print(agent.fit(train, verbose=False)["verdict"])
    for threshold in (agent.threshold, 0):
        agent.threshold, stating, foreign = threshold, 0, 0
        replies = agent.predict(*list(zip(*test, strict=True))[:2])
        for (history, message, _), reply in zip(test, replies, strict=True):
            values = re.findall(r"\d+|(?<=[a-z,] )(?!I\b)[A-Z]\w+", reply["response"])
            stating += bool(values)
            if any(value.lower() not in f"{history} {message}".lower() for value in values):
                foreign += 1
                print(reply)
        answered = sum(bool(reply["response"]) for reply in replies)
        print(
            f"At {threshold}: {answered} of {len(test)} turns are answered, {stating} with a name "
            f"or a number, {foreign} with one from another conversation"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["respond", "translate", "qa", "dialog"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--encoder")
    args = parser.parse_args()
    if args.task == "respond":
        respond(*args.files, args.encoder)
    else:
        {"translate": translate, "qa": qa, "dialog": dialog}[args.task](*args.files)
