"""The tasks of `which_layer.py`: their data, their first and last layers, and their scores.

A batch is `(inputs, targets, weights)`. Padding comes last and has the weight 0, so a causal model
needs no mask.
"""

import gzip
import json

import keras
import numpy as np
from keras import layers, ops


def read_lines(path):
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def padded(rows):
    """The rows as one array, and the weights that leave out its padding."""
    weights = [np.ones(len(row)) for row in rows]
    pad = keras.utils.pad_sequences
    return pad(rows, dtype=rows[0].dtype, padding="post"), pad(weights, None, "float32", "post")


def by_length(rows, batch_size, rng):
    """One pass in batches of like lengths."""
    order = np.argsort([len(row) * rng.uniform(0.9, 1.1) for row in rows])
    for start in rng.permutation(range(0, len(rows), batch_size)):
        yield [rows[i] for i in order[start : start + batch_size]]


def delayed(x):
    """Each step gets what the step before had, and the first gets zeros."""
    return np.concatenate([np.zeros_like(x[:, :1]), x[:, :-1]], axis=1)


class Task:
    """By default, the score is the percentage of right classes."""

    width, dropout, higher_is_better = 64, 0.0, True
    loss = keras.losses.SparseCategoricalCrossentropy
    delta_options = {}

    def __init__(self, data):
        """`data` is the folder of the real data."""

    def score(self, logits, targets):
        return 100 * np.mean(logits.argmax(axis=-1) == targets)


class Recall(Task):
    """Key-value pairs, and then each key once among blanks. Only its value there is scored."""

    ids, pairs, length, batch_size = 256, 8, 64, 32

    def batches(self, split, rng):
        for _ in range(32):
            x = np.zeros((self.batch_size, self.length), "int32")
            places, targets = np.zeros((2, self.batch_size, self.pairs), "int32")
            half, start = self.ids // 2, 2 * self.pairs
            for row in range(self.batch_size):
                keys = 1 + rng.choice(half - 1, self.pairs, replace=False)
                targets[row] = half + rng.choice(half, self.pairs, replace=False)
                places[row] = start + rng.choice(self.length - start, self.pairs, replace=False)
                x[row, :start] = np.stack([keys, targets[row]], axis=1).ravel()
                x[row, places[row]] = keys
            yield (x, places), targets, np.ones(targets.shape, "float32")

    def model(self, body):
        ids, places = (keras.Input((n,), dtype="int32") for n in (self.length, self.pairs))
        x = body(layers.Embedding(self.ids, self.width)(ids))
        asked = ops.take_along_axis(x, places[:, :, None], axis=1)
        return keras.Model((ids, places), layers.Dense(self.ids)(asked))


class LongRecall(Recall):
    ids, pairs, length, batch_size = 8192, 64, 512, 8
    delta_options = {"key_size": 64, "value_size": 64}

    def model(self, body):
        """The output shares the embeddings, so that a value need only be copied."""
        ids, places = (keras.Input((n,), dtype="int32") for n in (self.length, self.pairs))
        embedding = layers.ReversibleEmbedding(self.ids, self.width)
        asked = ops.take_along_axis(body(embedding(ids)), places[:, :, None], axis=1)
        return keras.Model((ids, places), embedding(layers.Dense(self.width)(asked), reverse=True))


class Parity(Task):
    """Whether the ones are odd in number, asked at the last step. Trained on 3 to 40 bits, and
    scored on 40 to 256, with 0 for chance and 1 for no mistake."""

    delta_options = {"rule": "delta", "use_negative_eigenvalues": True}

    def batches(self, split, rng):
        shortest, longest = (3, 40) if split == "train" else (40, 256)
        for _ in range(8 if split == "valid" else 32):
            bits = rng.integers(2, size=(64, longest), dtype="int32")
            is_last = np.arange(1, longest + 1) == rng.integers(shortest, longest + 1, (64, 1))
            yield bits, bits.cumsum(axis=1) % 2, is_last.astype("float32")

    def model(self, body):
        bits = keras.Input((None,), dtype="int32")
        return keras.Model(bits, layers.Dense(2)(body(layers.Embedding(2, self.width)(bits))))

    def score(self, logits, targets):
        return super().score(logits, targets) / 50 - 1


class Omniglot(Task):
    """Episodes of 50 images of 5 characters with fresh labels. A step gets an image and the label
    of the step before. The score is that at the second sight of a character.

    Every sixth alphabet of `background` is held out for validation. In training, a turned or
    mirrored character counts as a new one.
    """

    width = 128

    def __init__(self, data):
        background = np.load(data / "omniglot/background.npz")
        alphabets = [name.split("/")[0] for name in background["names"]]
        is_held_out = np.unique(alphabets, return_inverse=True)[1] % 6 == 0
        train = background["images"][~is_held_out]
        turned = [np.rot90(x, k, (2, 3)) for x in (train, train[..., ::-1]) for k in range(4)]
        self.images = {
            "train": np.concatenate(turned),
            "valid": background["images"][is_held_out],
            "test": np.load(data / "omniglot/evaluation.npz")["images"],
        }

    def batches(self, split, rng):
        for _ in range({"train": 100, "valid": 25, "test": 250}[split]):
            episodes = [self.episode(split, rng) for _ in range(8)]
            images, labels = map(np.stack, zip(*episodes, strict=True))
            one_hot = np.eye(5, dtype="float32")[labels]
            sight = (one_hot.cumsum(axis=1) * one_hot).sum(axis=-1)
            weights = sight > 1 if split == "train" else sight == 2
            yield (images[..., None], delayed(one_hot)), labels, weights.astype("float32")

    def episode(self, split, rng):
        """No drawing is shown twice."""
        characters = self.images[split][rng.choice(len(self.images[split]), 5, replace=False)]
        labels, drawers = np.divmod(rng.choice(5 * 20, 50, replace=False), 20)
        return characters[labels, drawers].astype("float32") / 255, labels

    def model(self, body):
        images, labels = keras.Input((50, 20, 20, 1)), keras.Input((50, 5))
        x = ops.reshape(images, (-1, 20, 20, 1))
        x = layers.Conv2D(32, 5, 2, "same", activation="relu")(x)
        x = layers.Conv2D(64, 3, 2, "same", activation="relu")(x)
        x = layers.Conv2D(64, 3, activation="relu")(x)
        x = layers.Dense(self.width)(ops.reshape(x, (-1, 50, 3 * 3 * 64)))
        x = layers.LayerNormalization()(x) + layers.Dense(self.width)(labels)
        return keras.Model((images, labels), layers.Dense(5)(body(x)))


class Nottingham(Task):
    """Which of 88 keys sound at the next step. The score is in nats a step, summed over keys."""

    width, dropout, higher_is_better = 128, 0.1, False
    loss = keras.losses.BinaryCrossentropy

    def __init__(self, data):
        self.rolls = {}
        for split in ("train", "valid", "test"):
            pieces = read_lines(data / f"music/nottingham-{split}.jsonl.gz")
            self.rolls[split] = [np.zeros((len(piece), 88), "float32") for piece in pieces]
            for roll, piece in zip(self.rolls[split], pieces, strict=True):
                for step, keys in enumerate(piece):
                    roll[step, keys] = 1

    def batches(self, split, rng):
        for rolls in by_length(self.rolls[split], 4, rng):
            x, weights = padded(rolls)
            yield x[:, :-1], x[:, 1:], weights[:, 1:]

    def model(self, body):
        roll = keras.Input((None, 88))
        rare = keras.initializers.Constant(-3.0)
        x = body(layers.Dense(self.width)(roll))
        return keras.Model(roll, layers.Dense(88, bias_initializer=rare)(x))

    def score(self, logits, targets):
        return np.mean(np.sum(np.logaddexp(0, logits) - targets * logits, axis=-1))


class Statics(Task):
    """Whether a student answers the next item rightly. A step gets that item, and the item and the
    outcome of the step before. The score is the area under the ROC curve."""

    items, dropout = 1224, 0.3
    loss = keras.losses.BinaryCrossentropy

    def __init__(self, data):
        self.students = {}
        for split in ("train", "valid", "test"):
            rows = read_lines(data / f"tracing/statics2011-{split}.jsonl.gz")
            self.students[split] = [np.int32([x["skills"], x["correct"]]).T for x in rows]

    def batches(self, split, rng):
        for students in by_length(self.students[split], 4, rng):
            x, weights = padded(students)
            item, correct = x[:, :, 0], x[:, :, 1]
            yield (item, delayed(item), delayed(correct + 1)), x[:, :, 1:], weights

    def model(self, body):
        inputs = item, last_item, outcome = [keras.Input((None,), dtype="int32") for _ in range(3)]
        embedding = layers.Embedding(self.items, self.width)
        last = layers.Dense(self.width)(embedding(last_item))
        x = embedding(item) + last + layers.Embedding(3, self.width)(outcome)
        x = body(layers.Dropout(self.dropout)(x))
        easiness = layers.Embedding(self.items, 1)(item)
        return keras.Model(tuple(inputs), layers.Dense(1)(x) + easiness)

    def score(self, logits, targets):
        right, wrong = logits[targets == 1], np.sort(logits[targets == 0])
        below = np.searchsorted(wrong, right, "left") + np.searchsorted(wrong, right, "right")
        return np.mean(below) / (2 * len(wrong))


TASKS = {
    "recall": Recall,
    "long-recall": LongRecall,
    "parity": Parity,
    "omniglot": Omniglot,
    "nottingham": Nottingham,
    "statics": Statics,
}
