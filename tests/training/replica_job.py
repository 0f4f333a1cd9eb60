"""Trains small tasks under a strategy, or none, and saves their weights: MODE OUT TASK..."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data import generate_dialogs, generate_pairs, generate_stories
from keras_attnmem.models.story_embedding import StoryTimes

PAIRS = [pair[:2] for pair in generate_pairs(120)]
SMALL = {"units": 8, "dropout": 0.0}
JOBS = {
    "translate": lambda: (ka.Translator(**SMALL, embedding_size=8, batch_size=7), PAIRS),
    "lm": lambda: (
        ka.LanguageModel(**SMALL, embedding_size=8, batch_size=5),
        [target for _, target in PAIRS],
    ),
    "lm-sgd": lambda: (  # Unlike Adam, SGD shows a gradient of the wrong size.
        ka.LanguageModel(
            **SMALL, embedding_size=8, batch_size=5, recipe="zaremba-small", learning_rate=0.1
        ),
        [target for _, target in PAIRS],
    ),
    "dialog": lambda: (
        ka.DialogAgent(**SMALL, batch_size=1),
        generate_dialogs(8, ["Oslo", "Rome"]),
    ),
    "respond": lambda: (ka.Responder(**SMALL), [(s, t.split()[1]) for s, t in PAIRS]),
    "algorithm": lambda: (
        ka.AlgorithmLearner(cell="ntm", memory_size=8, batch_size=3, steps_per_epoch=5),
        None,
    ),
    "qa": lambda: (ka.QuestionAnswerer(num_hops=1, recipe="paper"), generate_stories(120)),
}


def strategy_of(mode):
    if mode == "workers":
        return tf.distribute.MultiWorkerMirroredStrategy()
    if mode == "mirrored":
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    return tf.distribute.get_strategy()


if __name__ == "__main__":
    mode, out, *names = sys.argv[1:]
    ages = StoryTimes.call  # Each replica would draw its own noise.
    StoryTimes.call = lambda self, present, training=False: ages(self, present)
    strategy, found = strategy_of(mode), {}
    for name in names:
        task, data = JOBS[name]()
        with strategy.scope():
            result = task.fit(data, epochs=2, run_folder=Path(out, name), verbose=False)
        found[f"{name}/loss"] = [row["loss"] for row in result["log"]]
        found |= {f"{name}/{i}": weight for i, weight in enumerate(task.model.get_weights())}
    np.savez(f"{out}.npz", **found)
