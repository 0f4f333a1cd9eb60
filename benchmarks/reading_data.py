"""The questions of `reading.py` and `documents.py`."""

import gzip
import json
import lzma
import random


def read_rows(data, name):
    """The rows of one of Hugging Face's JSON Lines files."""
    (path,) = data.glob(f"{name}.jsonl.*")
    with (lzma if path.suffix == ".xz" else gzip).open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def sample(rows, count):
    return random.Random(0).sample(rows, min(count, len(rows)))


def squad_splits(data):
    """SQuAD 1.1's questions about the 13 articles that SQuAD 2.0 lacks, on which settings are
    chosen, and those about the other 35."""
    tested = {row["title"] for row in read_rows(data, "squad2-dev")}
    rows = read_rows(data, "squad1-dev")
    return [[x for x in rows if (x["title"] in tested) == is_test] for is_test in (False, True)]
