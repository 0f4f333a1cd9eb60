"""Which options make a `DNC` of the default sizes learn soonest?

Prints, for each seed, the steps until 50 training batches in a row average under 0.5 bit errors
a sequence. This is how the defaults of `DNCCell` were chosen.
"""

import argparse

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import data, models

OPTIONS = {
    "M": "use_lookup_mask",
    "D": "use_deallocation",
    "S": "use_link_sharpening",
    "N": "use_layer_norm",
}
CHECK_EVERY, MOST_STEPS = 50, 1200


def bit_errors(targets, logits):
    return tf.reduce_sum(tf.abs(targets - tf.cast(logits > 0, tf.float32)), axis=-1)


def steps_to_learn(task, letters, seeds):
    inputs, targets, _ = data.algorithm_dataset(task).element_spec
    flags = {name: letter in letters for letter, name in OPTIONS.items()}

    def build(seed):
        keras.utils.set_random_seed(seed)
        return models.sequence_model("dnc", inputs.shape[-1], targets.shape[-1], **flags)

    model, optimizer = build(0), keras.optimizers.Adam(0.005, global_clipnorm=10.0)
    optimizer.build(model.trainable_weights)
    fresh = [variable.numpy() for variable in optimizer.variables]

    @tf.function(input_signature=data.algorithm_dataset(task).element_spec)
    def train(x, y, due):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            losses = tf.nn.sigmoid_cross_entropy_with_logits(y, logits) * due[..., None]
            loss = tf.reduce_sum(losses) / len(x)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return tf.reduce_sum(bit_errors(y, logits) * due) / len(x)

    for seed in range(seeds):
        model.set_weights(build(seed).get_weights())
        optimizer.set_weights(fresh)
        batches = iter(data.algorithm_dataset(task, seed=seed))
        for steps in range(CHECK_EVERY, MOST_STEPS + 1, CHECK_EVERY):
            if np.mean([train(*next(batches)) for _ in range(CHECK_EVERY)]) < 0.5:
                yield str(steps)
                break
        else:
            yield f">{MOST_STEPS}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--options", nargs="+", default=["none", "MDSN"])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print("| Options | Copy | Recall |\n|---|---|---|")
    for letters in args.options:
        cells = [", ".join(steps_to_learn(t, letters, args.seeds)) for t in ("copy", "recall")]
        print("|", " | ".join([letters, *cells]), "|", flush=True)
