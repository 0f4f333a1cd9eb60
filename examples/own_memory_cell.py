"""A memory cell of your own, from `keras_attnmem.ops`: a tape that is written in order, and read by
a head that shifts along it. It learns to copy."""

import keras
from keras import ops

import keras_attnmem as ka
from keras_attnmem.ops import interpolate, read, sharpen, shift, write


@keras.saving.register_keras_serializable("example")
class TapeCell(keras.Layer):
    def __init__(self, units, slots=16, word=12, hidden=48, **kwargs):
        super().__init__(**kwargs)
        self.slots, self.word, self.output_size = slots, word, units
        # Keras wants flat states: output, controller, tape, and the two heads less their start.
        self.state_size = [units, hidden, word * slots, slots, slots]
        self.controller = keras.layers.GRUCell(hidden)
        self.interface = keras.layers.Dense(word + 4)
        self.to_output = keras.layers.Dense(units)

    def build(self, input_shape):
        self.controller.build(input_shape)
        self.interface.build((None, input_shape[-1] + self.controller.units))
        self.to_output.build((None, self.word))

    def call(self, inputs, states):
        _, hidden, tape, writer, reader = states
        start = ops.one_hot([[0]], self.slots)
        tape = ops.reshape(tape, (-1, self.word, self.slots))
        writer, reader = writer[:, None] + start, reader[:, None] + start
        hidden, _ = self.controller(inputs, [hidden])
        interface = self.interface(ops.concatenate([inputs, hidden], axis=-1))[:, None]
        vector, shifts, rewind = ops.split(interface, [self.word, self.word + 3], axis=-1)

        tape = write(tape, writer, ops.ones_like(vector), vector)
        writer = ops.roll(writer, 1, axis=-1)
        outputs = self.to_output(read(tape, reader)[:, 0])
        reader = interpolate(start, shift(reader, ops.softmax(shifts)), ops.sigmoid(rewind))
        reader = sharpen(reader, 1.5)

        tape = ops.reshape(tape, (-1, self.word * self.slots))
        return outputs, [outputs, hidden, tape, (writer - start)[:, 0], (reader - start)[:, 0]]


keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((None, 9)), ka.NTM(TapeCell(8), return_sequences=True)])
loss = keras.losses.BinaryCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.02, global_clipnorm=1), loss, jit_compile=False)
batches = ka.data.algorithm_dataset("copy", 32, lengths=range(1, 7))
model.fit(batches, steps_per_epoch=700, shuffle=False, verbose=0)

inputs, targets, due = next(ka.data.algorithm_dataset("copy", 200, [7], seed=1).as_numpy_iterator())
is_right = (model.predict(inputs, verbose=0) > 0) == targets
print(f"bits right in longer sequences than it trained on: {is_right[due > 0].mean():.3f}")
