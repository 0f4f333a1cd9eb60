"""Training and beam search beside JoeyNMT, on Multi30k English to French.

Both sides have a bidirectional GRU encoder, a GRU decoder with additive attention and input
feeding, dropout, label smoothing, clipping and Adam, on the same subwords. They take turns.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_attnmem import data, models, search, text
from keras_attnmem.data.length_batches import LengthBatches
from keras_attnmem.data.pipelines import without_autotuning
from keras_attnmem.tasks.translate.settings import Settings
from keras_attnmem.tasks.translate.training import TranslationModule
from keras_attnmem.text.subwords import END_ID, with_end
from keras_attnmem.training.allocator import keep_freed_memory

VOCABULARY, UNITS, EMBEDDING, DROPOUT, BATCH, STEPS = 6000, 256, 256, 0.2, 64, 8


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


def count(ids, batches):
    return sum(int(tf.size(tf.gather(ids, rows))) + len(rows) for rows in batches)


def operations(source_tokens, target_tokens):
    """Those of the model's matrix products on real tokens, forward. Backward has twice that."""
    encoder = 2 * 3 * UNITS * (EMBEDDING + UNITS) + 2 * UNITS * UNITS
    decoder = 3 * UNITS * (EMBEDDING + 2 * UNITS) + 4 * UNITS * UNITS + UNITS * VOCABULARY
    return 2 * (source_tokens * encoder + target_tokens * decoder)


def matrix_rate():
    square = tf.random.normal((2048, 2048))
    return 2 * 2048**3 / min(seconds(lambda: float((square @ square)[0, 0])) for _ in range(3))


def training(network, ids, theirs, rounds):
    settings = Settings(batch_size=BATCH)
    module = TranslationModule(network, ids, 0, None, settings, None, 0)
    lengths, rng = np.array([s.row_lengths() + 1 for s in ids[::-1]]), np.random.default_rng(0)
    sampler = LengthBatches(lengths, BATCH)

    def ours(batches):
        spec = tf.TensorSpec([None], tf.int64)
        rows = tf.data.Dataset.from_generator(lambda: batches, output_signature=spec)
        options = {"steps_per_epoch": len(batches), "shuffle": False, "verbose": 0}
        return seconds(module.model.fit, without_autotuning(rows.map(module.shards)), **options)

    def peer(batches):
        return theirs("train", [[tf.gather(s, rows).to_list() for s in ids] for rows in batches])

    print(f"First steps, with tracing: {ours(sampler.sample(rng)[:3]):.0f} s")
    peer(sampler.sample(rng)[:2])
    rates = []
    for _ in range(rounds):
        alike, mixed = sampler.sample(rng)[:STEPS], rng.choice(lengths.shape[1], (STEPS, BATCH))
        took, tokens = ours(alike), count(ids[1], alike)
        share = 3 * operations(count(ids[0], alike), tokens) / took / matrix_rate()
        rates.append(
            [tokens / took, count(ids[1], mixed) / peer(mixed), tokens / peer(alike), share]
        )
    row("Target tokens trained a second, each with its own batching", [r[:2] for r in rates])
    row("The same, the peer given our batches of like length", [r[:3:2] for r in rates])
    return statistics.median(r[3] for r in rates)


def decoding(network, sources, theirs, rounds):
    """Neither side may end early, so both write 1.1 times a batch's mean source length."""
    network.output_bias.assign(-30 * tf.one_hot(END_ID, VOCABULARY))

    @tf.function(
        input_signature=[tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([], tf.int32)]
    )
    def translate(source, length):
        options = {"start_id": END_ID, "end_id": END_ID, "max_length": length, "length_penalty": 1}
        return search.beam_search(*network.start(source), **options).lengths

    order = np.argsort(sources.row_lengths())
    parts = [tf.gather(sources, order[i : i + BATCH]) for i in range(0, len(order), 5 * BATCH)]
    batches = [(part, round(1.1 * np.mean(part.row_lengths()))) for part in parts]
    listed, total = [[p.to_list(), n] for p, n in batches], sum(int(p.nrows()) for p in parts)

    def ours():
        for part, length in batches:
            assert tf.reduce_all(translate(with_end(part), length)[:, 0] == length)

    ours(), theirs("search", listed[:1])
    rates = [[total / seconds(ours), total / theirs("search", listed)] for _ in range(rounds)]
    row("Sentences decoded a second, beam 5", rates)
    # One row writes the first token, and five each of the others and the end.
    work = sum(
        operations(int(tf.size(with_end(p))), int(p.nrows()) * (1 + 5 * n)) for p, n in batches
    )
    limit = total * matrix_rate() / work
    row(
        "The same, if our products alone ran as fast as a large one", [[limit, r[1]] for r in rates]
    )


def row(name, rates):
    ours, other = np.median(rates, axis=0)
    ratio = statistics.median(a / b for a, b in rates)
    print(f"| {name} | {ours:,.0f} | {other:,.0f} | {ratio:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Multi30k")
    parser.add_argument("--peer", required=True, help="a Python that has torch and joeynmt")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only-decoding", action="store_true")
    parser.add_argument("--device", default="cpu:0", help="such as cpu:0 or gpu:0")
    args = parser.parse_args()
    keep_freed_memory()  # As training does.
    with tf.device(args.device):
        compare(args)


def compare(args):
    sides = list(
        zip(*data.read_pairs(*(args.data / f"train.{x}.gz" for x in ("en", "fr"))), strict=True)
    )
    subwords = [text.Subwords.train(side, VOCABULARY) for side in sides]
    ids = subwords[0](sides[0]), subwords[1](sides[1])
    test = data.read_pairs(*(args.data / f"test_2016_flickr.{x}.gz" for x in ("en", "fr")))
    sizes = {"units": UNITS, "embedding_size": EMBEDDING, "dropout": DROPOUT}
    network = models.EncoderDecoder(
        VOCABULARY, VOCABULARY, "bidirectional-luong", attention="additive", **sizes
    )
    command = [args.peer, Path(__file__).with_name("translation_peer.py"), args.device]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def theirs(*request):
            print(json.dumps(request), file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        weights = theirs(VOCABULARY, UNITS, EMBEDDING, DROPOUT)
        print(f"Weights: {network.count_params():,} here, {weights:,.0f} in the peer")
        decoding(network, subwords[0]([pair.source for pair in test]), theirs, args.rounds)
        if args.only_decoding:
            return
        share = training(network, ids, theirs, args.rounds)
    print(f"Training's share of the rate of a large matrix product: {share:.0%}")


if __name__ == "__main__":
    main()
