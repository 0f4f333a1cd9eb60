"""The kernel as a TensorFlow function with a gradient.

What can be one product for the whole sequence stays here: the inputs' share of the gates, and the
gradients of the weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.backend.fused import batch
from keras_attnmem.backend.fused.sequence import Gradients, Record, Weights
from keras_attnmem.backend.fused.sizes import Sizes
from keras_attnmem.backend.numpy_calls import call_on_arrays, shaped_like
from keras_attnmem.backend.tensorflow_graphs import Function
from keras_attnmem.tensors import Tensor, Tensors


class CellWeights(NamedTuple):
    """A cell's weights, with zeros or no rows for those that it lacks."""

    kernel: Tensor
    recurrent_kernel: Tensor
    bias: Tensor
    recurrent_bias: Tensor
    interface_kernel: Tensor
    interface_bias: Tensor
    norm: Tensor


def run(
    sizes: Sizes,
    activations: np.ndarray,
    weights: CellWeights,
    sequences: Tensor,
    mask: Tensor,
    start: batch.State,
    training: bool,
) -> tuple[Tensor, batch.State]:
    """Each step's [h; r] as `[batch, steps, n]`, and the last state."""
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    units, width = start.hidden.shape[-1], weights.kernel.shape[0] - start.reads.shape[-1]
    mask = tf.transpose(mask)

    def with_constants(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(own: Tensors, *rest: Any) -> Any:
            return function(sizes, Weights._make([*own, activations]), *rest, threads)

        return call

    @tf.custom_gradient
    def loop(x: Tensor, *flat: Tensor) -> tuple[Tensors, Function]:
        w, state = tf.nest.pack_sequence_as((weights, start), flat)
        own = [w.kernel[width:], w.recurrent_kernel, *w[3:]]
        projected = _times(x, w.kernel[:width]) + w.bias

        def forward(for_gradient: bool) -> tuple[Record, batch.State]:
            arguments = own, projected, mask, state, for_gradient
            return call_on_arrays(with_constants(batch.forward), arguments, (Record, batch.State))

        record, end = forward(training)

        def gradient(d_hidden: Tensor, d_reads: Tensor, *d_end: Tensor) -> Tensors:
            whole = record if training else forward(True)[0]
            arguments = own, mask, whole, d_hidden, d_reads, batch.State(*d_end)
            (d,) = call_on_arrays(
                with_constants(lambda *a: [batch.backward(*a)]), arguments, (Gradients,)
            )
            seen = tf.concat([x, whole.reads[:-1]], axis=-1)
            recurrent = whole.hidden[:-1, :, : w.recurrent_kernel.shape[0]]
            found = [
                _times(d.from_input, tf.transpose(w.kernel[:width])),
                _outer(seen, d.from_input),
                _outer(recurrent, d.from_state),
                tf.reduce_sum(d.from_input, [0, 1]),
                tf.reduce_sum(d.from_state, [0, 1]),
                _outer(whole.hidden[1:], d.interface),
                tf.reduce_sum(d.interface, [0, 1]),
                tf.reduce_sum(d.norm, 0),
                *(d.hidden[0], d.reads[0], d.cells, d.weightings, d.matrices),
            ]
            return list(map(shaped_like, found, [x, *flat]))

        return [record.hidden, record.reads, *map(shaped_like, end, state)], gradient

    hidden, reads, *end = loop(tf.transpose(sequences, [1, 0, 2]), *weights, *start)
    # The gradient of `[1:]` is several times slower than that of `tf.slice`.
    after_start = tf.slice(tf.concat([hidden, reads], axis=-1), [1, 0, 0], [-1, -1, -1])
    features = tf.transpose(after_start, [1, 0, 2])
    shape = [*sequences.shape[:2], units + start.reads.shape[-1]]
    return tf.ensure_shape(features, shape), batch.State(*end)


def _rows(x: Tensor) -> Tensor:
    steps, rows, width = tf.unstack(tf.shape(x), 3)
    return tf.reshape(x, [steps * rows, width])


def _times(x: Tensor, kernel: Tensor) -> Tensor:
    return tf.reshape(_rows(x) @ kernel, [tf.shape(x)[0], tf.shape(x)[1], kernel.shape[1]])


def _outer(x: Tensor, d: Tensor) -> Tensor:
    """Σ xᵀd over the steps and the batch."""
    return tf.matmul(_rows(x), _rows(d), transpose_a=True)
