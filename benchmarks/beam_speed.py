"""A trained translator on real sentences, with and without ended ones leaving the batch.

python benchmarks/beam_speed.py RUN multi30k/test_2016_flickr.en.gz
"""

import argparse
import statistics
import time

import keras_attnmem as ka
from keras_attnmem.data.lines import read_lines


def keeping_its_batch(task):
    """`task`, with a plain function in place of its `BoundStep`."""
    start = task.model.start

    def plain_start(source):
        step, state = start(source)
        return step.__call__, state

    task.model.start = plain_start
    return task


def timed(task, sentences):
    started = time.perf_counter()
    translations = [row["translation"] for row in task.predict(sentences)]
    return len(sentences) / (time.perf_counter() - started), translations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("sentences")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    sentences = [line for _, line in read_lines(args.sentences, "utf-8")]
    tasks = ka.load(args.run), keeping_its_batch(ka.load(args.run))
    leaving, staying = (timed(task, sentences)[1] for task in tasks)
    num_same = sum(a == b for a, b in zip(leaving, staying, strict=True))
    rates = [[timed(task, sentences)[0] for task in tasks] for _ in range(args.rounds)]
    leaving, staying = map(statistics.median, zip(*rates, strict=True))
    print(f"Sentences a second: {leaving:.0f} if ended ones leave, and {staying:.0f} if they stay")
    print(f"Ratio: {statistics.median(a / b for a, b in rates):.2f}")
    print(f"The same translation: {num_same} of {len(sentences)}")


if __name__ == "__main__":
    main()
