"""Additive attention in a classifier: which word decided?"""

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import AttentionPooling, BahdanauAttention

WORDS = np.array(["", "awful", "superb", "the", "film", "was", "plot", "and", "rather", "long"])

rng = np.random.default_rng(0)
labels = rng.integers(0, 2, 2000)
reviews = rng.integers(3, len(WORDS), (2000, 10))
reviews[:, 7:] = 0
reviews[np.arange(2000), rng.integers(0, 7, 2000)] = 1 + labels

keras.utils.set_random_seed(0)
ids = keras.Input((None,), dtype="int32")
words = keras.layers.Embedding(len(WORDS), 16)(ids)
# A learned query sums the review up, and that summary is the query of a second look.
summary, weights = AttentionPooling(16)(words, value_mask=ids > 0, return_attention_scores=True)
second_look = BahdanauAttention(16)(summary, words, value_mask=ids > 0)
model = keras.Model(ids, keras.layers.Dense(1, "sigmoid")(summary + second_look))

model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["accuracy"])
model.fit(
    tf.data.Dataset.from_tensor_slices((reviews[100:], labels[100:])).batch(32), epochs=3, verbose=0
)
print(f"accuracy: {model.evaluate(reviews[:100], labels[:100], verbose=0)[1]:.2f}")

attention = keras.Model(ids, weights).predict(reviews[:1], verbose=0)[0]
for word, weight in zip(WORDS[reviews[0, :7]], attention, strict=False):
    print(f"{word:8}{weight:.2f} {'#' * round(20 * weight)}")
