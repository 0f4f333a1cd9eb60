"""Your own attention in your own encoder-decoder, from raw text to raw text in one SavedModel."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from keras_attnmem import Attention, AttentionDecoder, data, export, search, text

PADDING, UNKNOWN, END = range(3)  # The first ids of `text.Subwords`.


class Nearest(Attention):
    """Attends to the keys that lie nearest to the query."""

    def compute_scores(self, query, key):
        return -ops.sum(ops.square(query[:, :, None] - key[:, None]), axis=-1) / 4


class Translator(keras.Model):
    def __init__(self, source_size, target_size, units=64):
        super().__init__()
        self.source_vectors = layers.Embedding(source_size, units, "glorot_normal")
        self.target_vectors = layers.Embedding(target_size, units, "glorot_normal")
        self.encoder = layers.Bidirectional(layers.GRU(units // 2, return_sequences=True))
        self.decoder = AttentionDecoder(layers.GRUCell(units), Nearest(), "luong")
        self.to_logits = layers.Dense(target_size)

    def encode(self, source):
        mask = source != PADDING
        return self.encoder(self.source_vectors(source), mask=mask), mask

    def call(self, inputs, training=False):
        memory, mask = self.encode(inputs["source"])
        words = self.target_vectors(inputs["previous"])
        return self.to_logits(self.decoder(words, memory, memory_mask=mask, training=training))


def with_end(ids):
    return tf.concat([ids, tf.fill([ids.nrows(), 1], END)], axis=1).to_tensor()


def as_batch(sources, targets):
    target = with_end(target_subwords(targets))
    previous = tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=END)
    inputs = {"source": with_end(source_subwords(sources)), "previous": previous}
    return inputs, target, tf.cast(target != PADDING, tf.float32)


def translate(text):
    advance, state = model.decoder.start(*model.encode(with_end(source_subwords(text))))

    def step(ids, state):
        outputs, state = advance(model.target_vectors(ids), state)
        return ops.log_softmax(model.to_logits(outputs)), state

    options = {"start_id": END, "end_id": END, "max_length": 40, "banned_ids": (PADDING, UNKNOWN)}
    found = search.beam_search(step, state, **options)
    return {"translation": target_subwords.join(found.ids[:, 0]), "score": found.log_probs[:, 0]}


keras.utils.set_random_seed(0)
sources, targets = zip(*data.generate_pairs(3200), strict=True)
source_subwords, target_subwords = (text.Subwords.train(x[200:], 200) for x in (sources, targets))
model = Translator(len(source_subwords), len(target_subwords))
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.01, global_clipnorm=1), loss, jit_compile=False)
pairs = tf.data.Dataset.from_tensor_slices((list(sources[200:]), list(targets[200:])))
model.fit(pairs.batch(50).map(as_batch), epochs=8, shuffle=False, verbose=0)

with tempfile.TemporaryDirectory() as folder:
    served = tf.saved_model.load(export(translate, folder, sample=list(sources[:2])))
    reply = served.signatures["serving_default"](text=tf.constant(sources[:200]))
found = [row.decode() for row in reply["translation"].numpy()]
print(f"exact translations by the export: {np.mean(np.equal(found, targets[:200])):.2f}")
print(sources[0], "→", found[0])
