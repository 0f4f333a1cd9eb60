"""From sequences to the chance of each output, and how far those are from the answers."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem.data.algorithm_batches import Algorithm
from keras_attnmem.models.answer_loss import AnswerLoss, grouped, probabilities
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.serving.streaming import streaming_signature
from keras_attnmem.training.module import Logs


def signatures(algorithm: Algorithm, model: keras.Model, has_memory: bool) -> dict[str, Signature]:
    """`serving_default`, `step`, and for a model that `has_memory`, `explain`."""

    def finish(logits: tf.Tensor) -> tf.Tensor:
        return probabilities(logits, algorithm.num_classes)

    def run(inputs: Arrays) -> Arrays:
        return {"outputs": finish(model(inputs["inputs"]))}

    def explain(inputs: Arrays) -> Arrays:
        return run(inputs) | model.get_layer("memory").trace(inputs["inputs"])

    specs = {"inputs": tf.TensorSpec(model.input_shape)}
    sample = algorithm.make(np.random.default_rng(0), 2, algorithm.lengths[0])[0][:, :6]
    found = {"serving_default": Signature(run, specs, {"inputs": sample})}
    if has_memory:
        found["explain"] = Signature(explain, specs, {"inputs": sample})
    of_logits = streaming_signature(model, [sample], one_step=True)

    def step(inputs: Arrays) -> Arrays:
        reply = of_logits.function(inputs)
        return reply | {"outputs": finish(reply["outputs"])}

    expected = {"outputs": run({"inputs": tf.constant(sample)})["outputs"][:, -1]}
    return found | {"step": of_logits._replace(function=step, expected=expected)}


def scorer(algorithm: Algorithm, model: keras.Model) -> Callable[..., Logs]:
    """A function `(lengths, seed, num_batches, batch_size)` that measures `model` on fresh
    batches, which take the lengths in turn. Every figure is per sequence."""
    model.jit_compile = False  # On a GPU, Keras would compile anew for each length.

    def score(lengths: Sequence[int], seed: Sequence[int], num_batches: int, size: int) -> Logs:
        rng, errors, losses = np.random.default_rng(seed), [], []
        for length in np.resize(lengths, num_batches):
            inputs, targets, due = algorithm.make(rng, size, int(length))
            logits = tf.cast(model.predict_on_batch(inputs), tf.float32)
            if algorithm.num_classes:
                chosen = tf.argmax(grouped(logits, algorithm.num_classes), axis=-1)
                bits = np.eye(algorithm.num_classes)[chosen].reshape(targets.shape)
            else:
                bits = np.asarray(logits > 0)
            errors.append(np.sum((bits != targets) * due[..., None], axis=(1, 2)))
            by_step = AnswerLoss(algorithm.num_classes).call(targets, logits)
            losses.append(np.sum(by_step * due, axis=1))
        return {
            "bit_errors": float(np.mean(errors)),
            "accuracy": float(np.mean(np.equal(errors, 0))),
            "loss": float(np.mean(losses)),
        }

    return score
