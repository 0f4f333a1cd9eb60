"""Associative recall by one default layer between an `Embedding` and a `Dense`, after 150 batches
of 32 with Adam's default rate. Every batch is fresh, and so is the test set."""

import itertools
import time

import keras
import numpy as np
from sequence_tasks import Recall
from which_layer import evaluate

from keras_attnmem import DeltaNet


def trained(layer, seed):
    """The test accuracy, and the CPU seconds of training."""
    keras.utils.set_random_seed(seed)
    task, rng = Recall(None), np.random.default_rng([0, seed])
    model = task.model(layer(64, return_sequences=True))
    model.compile("adam", task.loss(from_logits=True), jit_compile=False)
    batches = (batch for _ in itertools.count() for batch in task.batches("train", rng))
    started = time.process_time()
    model.fit(batches, steps_per_epoch=150, shuffle=False, verbose=0)
    seconds = time.process_time() - started
    return evaluate(model, task, "test"), seconds


if __name__ == "__main__":
    for layer in (DeltaNet, keras.layers.LSTM):
        results = [trained(layer, seed) for seed in range(3)]
        print(layer.__name__, *(f"{right:.1f}% in {seconds:.1f} s;" for right, seconds in results))
