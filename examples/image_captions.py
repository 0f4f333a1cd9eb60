"""Attention over an image: captions for generated scenes, and where each word looked."""

import sys

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import AttentionDecoder, BahdanauAttention, plots, search

COLOURS = {"red": (1, 0.1, 0.1), "green": (0.1, 0.9, 0.1), "blue": (0.2, 0.4, 1)}
y, x = np.mgrid[-3:4, -3:4]
SHAPES = {"square": x**2 < 99, "ring": abs(np.hypot(x, y) - 2.7) < 0.7, "cross": x * y == 0}
WORDS = np.array(["<end>", "above", *COLOURS, *SHAPES])


def scenes(count, seed):
    """Two shapes at different heights, and a caption such as `red ring above blue cross`."""
    rng = np.random.default_rng(seed)
    images, captions = np.zeros((count, 24, 24, 3), "float32"), np.zeros((count, 6), "int32")
    for image, caption in zip(images, captions, strict=True):
        for place, top in ((0, rng.integers(0, 5)), (3, rng.integers(13, 18))):
            colour, shape, left = rng.integers(3), rng.integers(3), rng.integers(18)
            caption[place : place + 2] = 2 + colour, 5 + shape
            pixels = SHAPES[WORDS[5 + shape]][..., None] * COLOURS[WORDS[2 + colour]]
            image[top : top + 7, left : left + 7] = pixels
        caption[2] = 1
    return images, captions


keras.utils.set_random_seed(0)
see = keras.Sequential(
    [
        keras.layers.Conv2D(16, 3, 2, "same", activation="relu"),
        keras.layers.Conv2D(32, 3, 2, "same", activation="relu"),
        keras.layers.Reshape((36, 32)),
    ]
)
places = keras.layers.Embedding(36, 8, "glorot_uniform")
embed, to_logits = (
    keras.layers.Embedding(len(WORDS), 16, "he_normal"),
    keras.layers.Dense(len(WORDS)),
)
decoder = AttentionDecoder(keras.layers.GRUCell(32), BahdanauAttention(32), "luong")


def memory_of(images):
    """A slot for each 4 × 4 patch: what is there, and where it is."""
    patches = see(images)
    numbers = keras.ops.zeros_like(patches[:, :, 0], "int32") + np.arange(36, dtype="int32")
    return keras.ops.concatenate([patches, places(numbers)], axis=-1)


image, previous = keras.Input((24, 24, 3)), keras.Input((None,), dtype="int32")
model = keras.Model([image, previous], to_logits(decoder(embed(previous), memory_of(image))))
model.compile(
    keras.optimizers.Adam(0.01, clipnorm=1), keras.losses.SparseCategoricalCrossentropy(True)
)
images, captions = scenes(6000, seed=0)
examples = tf.data.Dataset.from_tensor_slices(((images, np.roll(captions, 1, axis=1)), captions))
model.fit(examples.batch(32), epochs=5, shuffle=False, verbose=0)

# Search needs only a step from ids to log-probabilities, built on the decoder's own.
images, captions = scenes(500, seed=1)
advance, first = decoder.start(memory_of(images))


def step(ids, state):
    outputs, state = advance(embed(ids), state)
    return keras.ops.log_softmax(to_logits(outputs)), state


found = search.greedy_search(
    step, first, start_id=0, end_id=0, max_length=5, record=lambda state: state[0]
)
print(f"exact captions: {np.all(found.ids == captions, axis=1).mean():.3f}")
if len(sys.argv) > 1:
    looks = np.reshape(found.alignments[0, :5], (5, 6, 6))
    plots.image_attention(images[0], WORDS[found.ids[0, :5]], looks).savefig(sys.argv[1])
