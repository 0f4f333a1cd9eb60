"""From folk tunes in `tf.data`, through `fit`, to a SavedModel that predicts a tune step by step.

    python examples/streaming_music.py DATA models/music

DATA holds `nottingham-train.jsonl.gz` and `nottingham-valid.jsonl.gz`. A line is a tune: a list of
steps, each the list of the piano keys, from 0 to 87, that sound.
"""

import gzip
import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import export, models

KEYS = 88


def piano_rolls(path):
    with gzip.open(path, "rt") as file:
        for line in file:
            yield np.float32([np.isin(range(KEYS), keys) for keys in json.loads(line)])


def tunes(path):
    """Each step, the step after it, and a weight that is 0 where a batch is padded."""
    spec = tf.TensorSpec((None, KEYS))
    rolls = tf.data.Dataset.from_generator(lambda: piano_rolls(path), output_signature=spec)
    samples = rolls.map(lambda roll: (roll[:-1], roll[1:], tf.ones_like(roll[1:, 0])))
    return (
        samples.cache()
        .shuffle(1000)
        .bucket_by_sequence_length(
            lambda x, y, weights: tf.shape(x)[0], [200, 300, 400], [4, 4, 4, 2]
        )
    )


def main(data, out, epochs=10):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((None, KEYS)),
            keras.layers.Dense(128),
            models.causal_blocks(128, kind="both", dropout=0.1),
            keras.layers.Dense(KEYS, "sigmoid", bias_initializer=keras.initializers.Constant(-3.0)),
        ]
    )
    print("Obstacles to streaming:", models.streaming_obstacles(model))
    loss = keras.losses.BinaryCrossentropy(reduction="mean_with_sample_weight")
    model.compile(keras.optimizers.Adam(0.003), loss)
    train, valid = (Path(data, f"nottingham-{split}.jsonl.gz") for split in ("train", "valid"))
    model.fit(tunes(train), epochs=epochs, validation_data=tunes(valid), verbose=2)

    # A client needs only TensorFlow. It sends the first half of a tune at once, and then streams.
    served = tf.saved_model.load(export(model, out))
    step, steps = served.signatures["step"], served.signatures["steps"]
    state = tf.zeros((1, step.structured_input_signature[1]["state"].shape[1]))
    tune = next(piano_rolls(valid))[None]
    half = tune.shape[1] // 2
    state, is_right = steps(inputs=tune[:, :half], state=state)["state"], []
    for t in range(half, tune.shape[1] - 1):
        reply = step(inputs=tune[:, t], state=state)
        state = reply["state"]
        is_right.append(np.array_equal(reply["outputs"] > 0.5, tune[:, t + 1]))
    repeats = np.all(tune[0, half:-1] == tune[0, half + 1 :], axis=1)
    print(f"Steps of the second half that repeat the step before: {repeats.mean():.2f}")
    print(f"Steps of the second half predicted with every key right: {np.mean(is_right):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
