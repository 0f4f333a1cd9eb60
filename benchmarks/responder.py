"""A responder's edits and speed, on BANKING77. `faq.py` has its accuracy.

python benchmarks/responder.py add DATA       trained on 67 intents, and given 10 more
python benchmarks/responder.py speed DATA     with MiniLM, beside the bare encoder
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from export_agreement import agreement
from sklearn.metrics import roc_auc_score

import keras_attnmem
from keras_attnmem import Responder, data
from keras_attnmem.pretrained.names import RECOMMENDED_ENCODER
from keras_attnmem.serving.signature import Signature, text_specs
from keras_attnmem.serving.versions import publish


def trained(pairs, **settings):
    started, responder = time.perf_counter(), Responder(**settings)
    responder.fit(pairs, verbose=False)
    responder.threshold = 0
    print(f"Trained on {len(pairs):,} pairs in {time.perf_counter() - started:.0f} s")
    return responder


def ask(responder, test):
    """For each test message, whether the response is right, and the confidence."""
    rows = responder.predict([pair.message for pair in test])
    right = [row["response"] == pair.response for row, pair in zip(rows, test, strict=True)]
    return np.array(right), np.array([row["confidence"] for row in rows])


def row(name, *columns):
    print(f"| {name} |", " | ".join(f"{100 * np.mean(c):.1f}" for c in columns), "|", flush=True)


def add(train, test):
    intents = sorted({pair.response for pair in train})
    later = set(np.random.default_rng(0).choice(intents, 10, replace=False))
    is_new = np.array([pair.response in later for pair in test])
    responder = trained([pair for pair in train if pair.response not in later])
    print(f"AUROC, known against unknown: {roc_auc_score(~is_new, ask(responder, test)[1]):.3f}")
    responder.add([pair for pair in train if pair.response in later])
    right = ask(responder, test)[0]
    row("The 10 added intents", right[is_new])
    row("The other 67", right[~is_new])


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


def speed(train, test):
    """The large responder is kept in runs/, and made only once."""
    small, messages = trained(train[::20], encoder=RECOMMENDED_ENCODER), [p[0] for p in test[::30]]
    file, encoder = Path("runs/banking77.keras"), small._encoder
    if not file.exists():
        trained(train, encoder=RECOMMENDED_ENCODER).save(file)
    large = keras_attnmem.load(file)
    print(f"The first predict after load: {seconds(large.predict, messages[0]):.1f} s")
    print(f"Adding 10 pairs, and a predict: {seconds(large.add, test[:10]):.1f} s", end=", ")
    print(f"{seconds(large.predict, messages[0]):.1f} s")

    def encode(inputs):
        return {"vector": encoder(encoder.tokenize(inputs["message"])[0])}

    with tempfile.TemporaryDirectory() as folder:
        signatures = {
            "serving_default": Signature(encode, text_specs("message"), {"message": ["a"]})
        }
        bare = publish(signatures, [encoder.network, encoder.tokenizer.resource], folder)
        exports = [
            tf.saved_model.load(x) for x in (bare, small.export(folder), large.export(folder))
        ]
    times = np.array(
        [
            [seconds(x.signatures["serving_default"], message=tf.constant([m])) for x in exports]
            for m in messages
        ]
    )
    print("ms for the bare encoder, 500 and 10,000 pairs:", 1000 * np.median(times, axis=0))
    print("Ratios:", np.median(times[:, 1:] / times[:, :1], axis=0))
    print("The export agrees on", agreement(small, {"message": messages}, "response"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (add, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="the folder of BANKING77")
    args = parser.parse_args()
    parts[args.part](*(data.read_table(args.data / name) for name in ("train.csv", "test.csv")))
