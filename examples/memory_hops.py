"""Two memory hops follow a chain of two facts."""

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import MemN2NHop, SentenceEncoder

# A story is six facts "x points to y". The answer is where two arrows lead from the question.
rng = np.random.default_rng(0)
sources = rng.permuted(np.tile(np.arange(6), (6000, 1)), axis=1)
arrows = rng.integers(0, 6, (6000, 6))
starts, rows = rng.integers(0, 6, 6000), np.arange(6000)
stories = 1 + np.stack([sources, 6 + arrows[rows[:, None], sources]], axis=-1)
answers = arrows[rows, arrows[rows, starts]]
data = tf.data.Dataset.from_tensor_slices(((stories, 1 + starts[:, None]), answers)).batch(50)


def encode(ids):
    return SentenceEncoder("bag")(keras.layers.Embedding(13, 32, mask_zero=True)(ids))


keras.utils.set_random_seed(0)
story, question = keras.Input((None, None), dtype="int32"), keras.Input((None,), dtype="int32")
query = encode(question)
for _ in range(2):
    query = MemN2NHop(use_query_kernel=True)(query, encode(story), encode(story))
model = keras.Model((story, question), keras.layers.Dense(6, "softmax")(query))

model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(data.skip(10), epochs=12, verbose=0)
print(f"accuracy: {model.evaluate(data.take(10), verbose=0)[1]:.2f}")
