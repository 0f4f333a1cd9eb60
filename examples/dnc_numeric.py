"""A DNC on numeric sequences of your own: train it, export it, and stream through the export."""

import tempfile

import keras
import numpy as np
import tensorflow as tf

from keras_attnmem import DNCCell, export

# A sensor gives a reading and a flag. The target is the reading at the last raised flag.
rng = np.random.default_rng(0)
readings, flags = rng.normal(size=(3000, 12)), rng.random((3000, 12)) < 0.25
flags[:, 0] = True
last_raised = np.maximum.accumulate(flags * np.arange(12), axis=1)
x = np.stack([readings, flags], axis=-1).astype("float32")
y = np.take_along_axis(x[..., :1], last_raised[..., None], axis=1)

keras.utils.set_random_seed(0)
cell = DNCCell(1, memory_size=8, word_size=8, num_reads=1, controller_units=32)
model = keras.Sequential([keras.Input((None, 2)), keras.layers.RNN(cell, return_sequences=True)])
model.compile(keras.optimizers.Adam(0.01), "mse")
model.fit(tf.data.Dataset.from_tensor_slices((x[200:], y[200:])).batch(32), epochs=4, verbose=0)
print(f"variance explained: {1 - model.evaluate(x[:200], y[:200], verbose=0) / y[:200].var():.2f}")
print("write gate at each step:", np.round(cell.trace(x[:1])["write_gate"][0], 2))

with tempfile.TemporaryDirectory() as folder:
    served = tf.saved_model.load(export(model, folder))
    state = tf.zeros((1, sum(cell.state_size)))
    for inputs, target in zip(x[0], y[0], strict=True):
        reply = served.signatures["step"](inputs=inputs[None], state=state)
        state = reply["state"]
        flag, output = "*" if inputs[1] else " ", reply["outputs"][0, 0]
        print(f"{inputs[0]:6.2f} {flag} gives {output:6.2f} for {target[0]:6.2f}")
