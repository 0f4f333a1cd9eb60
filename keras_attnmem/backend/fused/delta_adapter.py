"""The DeltaNet's kernel as a TensorFlow function with a gradient."""

import functools
from collections.abc import Callable

import tensorflow as tf

from keras_attnmem.backend.fused import delta, threads
from keras_attnmem.backend.fused.delta import Inputs, Outputs, Scratch
from keras_attnmem.backend.fused.matrices import Array
from keras_attnmem.backend.fused.threads import check_shape, copied, empty, zeroed
from keras_attnmem.backend.numpy_calls import call_on_arrays, differentiable_twice, shaped_like
from keras_attnmem.backend.tensorflow_graphs import Function
from keras_attnmem.tensors import Tensor, Tensors


def heads(plain: Function, erases: bool, training: bool, *inputs: Tensor) -> Tensors:
    """What `plain`, a cell's `heads`, gives."""
    count = tf.config.threading.get_intra_op_parallelism_threads()

    @tf.custom_gradient
    def fast(*inputs: Tensor) -> tuple[Tensors, Function]:
        x = Inputs(*inputs)

        def forward(for_gradient: bool) -> Outputs:
            function = functools.partial(_forward, erases, count, for_gradient)
            return call_on_arrays(function, [x], (Outputs,))[0]

        out = forward(training)

        def gradient(d_gated: Tensor, d_memory: Tensor) -> Tensors:
            arguments = x, out if training else forward(True), d_gated, d_memory
            (d,) = call_on_arrays(functools.partial(_backward, erases, count), arguments, (Inputs,))
            d = d._replace(conv_kernel=tf.reduce_sum(d.conv_kernel, axis=0))
            return list(map(shaped_like, d, x))

        gated = tf.ensure_shape(out.gated, [*x.projected.shape[:3], x.memory.shape[-1]])
        return [gated, shaped_like(out.memory, x.memory)], gradient

    return differentiable_twice(fast, plain, list(inputs))


def _forward(erases: bool, num_threads: int, for_gradient: bool, x: Inputs) -> list[Outputs]:
    (batch, steps, num_heads, _), width = x.projected.shape, x.memory.shape[-1]
    for state in (x.recent, x.memory):
        check_shape("initial_state", state, (batch, *state.shape[1:]))
    by_step = (empty(batch, num_heads, steps if for_gradient else 1, width) for _ in range(2))
    out = Outputs(empty(batch, steps, num_heads, width), empty(*x.memory.shape), *by_step)
    _share_heads(functools.partial(delta.forward, x, out, erases), x, num_threads)
    return [out]


def _backward(
    erases: bool, num_threads: int, x: Inputs, out: Outputs, d_gated: Array, d_memory: Array
) -> list[Inputs]:
    check_shape("output_gradients", d_gated, out.gated.shape)
    check_shape("output_gradients", d_memory, out.memory.shape)
    d_kernel = zeroed(len(x.memory), *x.conv_kernel.shape)
    d = Inputs(*(empty(*part.shape) for part in x))
    d = d._replace(conv_kernel=d_kernel, memory=copied(d_memory))
    _share_heads(functools.partial(delta.backward, x, out, d_gated, d, erases), x, num_threads)
    return [d]


def _share_heads(run: Callable[[Scratch, int, int], None], x: Inputs, num_threads: int) -> None:
    batch, steps, num_heads, _ = x.projected.shape
    (taps, _, channels), (size, width) = x.conv_kernel.shape, x.memory.shape[2:]

    def run_some(first: int, last: int) -> None:
        room = Scratch(
            seen=empty(steps + taps - 1, channels),
            convolved=empty(steps, channels),
            active=empty(steps, channels),
            d_active=empty(steps, channels),
            scales=empty(steps, 2),
            d_reads=empty(steps, 2 * width),
            by_value=empty(2, width),
            by_key=empty(2, size),
            memory=empty(size, width),
            d_memories=empty(steps // delta.INTERVAL + 1, size, width),
        )
        run(room, first, last)

    threads.share(run_some, batch * num_heads, num_threads, batch * num_heads)
