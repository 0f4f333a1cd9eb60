"""From raw text to a label in one SavedModel, with Keras's `TextVectorization`."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_attnmem import AttentionPooling, data, export

LABELS = ["no cat", "cat"]
texts = [pair.source for pair in data.generate_pairs(1200)]
labels = np.array(["cat" in text for text in texts], "int32")

keras.utils.set_random_seed(0)
to_ids = layers.TextVectorization()
to_ids.adapt(texts[200:])
text = keras.Input((), dtype="string", name="text")
words = layers.Embedding(to_ids.vocabulary_size(), 16, mask_zero=True)(to_ids(text))
states = layers.Bidirectional(layers.LSTM(16, return_sequences=True))(words)
logits = layers.Dense(len(LABELS))(AttentionPooling(16)(states))

model = keras.Model(text, logits)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.01), loss, jit_compile=False)
examples = tf.data.Dataset.from_tensor_slices((texts[200:], labels[200:]))
model.fit(examples.batch(32), epochs=3, shuffle=False, verbose=0)

# The label's text is looked up inside the model, so that the server replies with it.
to_label = layers.StringLookup(vocabulary=LABELS, num_oov_indices=0, invert=True)
outputs = {
    "label": to_label(keras.ops.argmax(logits, axis=-1)),
    "confidence": keras.ops.max(keras.ops.softmax(logits), axis=-1),
}
with tempfile.TemporaryDirectory() as folder:
    served = tf.saved_model.load(export(keras.Model(text, outputs), folder))
    classify = served.signatures["serving_default"]
    found = classify(text=tf.constant(texts[:200]))["label"].numpy()
    print(f"accuracy of the export: {np.mean((found == b'cat') == labels[:200]):.2f}")
    for message in ("A CAT follows the dog!", ""):
        print(repr(message), classify(text=tf.constant([message]))["label"].numpy()[0].decode())
