"""The loop over time on TensorFlow, and its fast path for training.

The fast path cuts time into chunks. XLA compiles one function that runs a chunk forward and one
that runs it backward. How many of a chunk's steps are real is an argument, so a new length needs
no compilation and no padded step is computed. Only the state at the start of each chunk is kept.
The backward pass recomputes the rest into a buffer that is reused, which is quicker than storing
it, since fresh pages are slow to touch.
"""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

import tensorflow as tf
from keras import ops
from tensorflow.compiler.tf2xla.python import xla

from keras_attnmem.ops.types import BoundStep, Tensor, Tensors

PureStep = Callable[[Tensors, Tensors, Tensors], tuple[Tensors, Tensors]]
"""`step(weights, state, inputs) -> (state, outputs)`."""

MAX_CHUNK_STEPS = 40
CHUNK_BYTES = 20 * 2**20
"""Each chunk costs a pass over the weights, so chunks are as long as this buffer allows. The
allocator would hand a much larger one back to the system after each use."""

LIMIT = 1e9
"""A state's gradient is held to this at each step, so that one that explodes stays finite."""

_COMPILING = ContextVar("compiling", default=False)
is_compiling = _COMPILING.get
custom_gradient = tf.custom_gradient


@tf.custom_gradient
def barrier(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`x`, with no fusion across it in either direction."""
    return _barrier(x), _barrier


def _barrier(x: Tensor) -> Tensor:
    return tf.ensure_shape(xla.optimization_barrier(x)[0], x.shape)


def scan(
    step: BoundStep,
    state: Tensors,
    sequences: Tensors,
    count: Tensor | None = None,
    reverse: bool = False,
) -> tuple[Tensors, Tensors]:
    """Runs the first `count` steps, or all. Under XLA the outputs of the others are zero."""
    size = ops.shape(sequences[0])[0]
    steps = size if count is None else count
    inputs = [tf.TensorArray(x.dtype, size).unstack(x) for x in sequences]
    traced = tf.function(step, autograph=False).get_concrete_function(
        [tf.TensorSpec(x.shape, x.dtype) for x in state],
        [tf.TensorSpec(x.shape[1:], x.dtype) for x in sequences],
    )
    outputs = [
        tf.TensorArray(y.dtype, size, element_shape=y.shape) for y in traced.structured_outputs[1]
    ]

    def body(i: Tensor, state: Tensors, outputs: Tensors) -> tuple[Tensor, Tensors, Tensors]:
        t = steps - 1 - i if reverse else i
        new_state, ys = traced(state, [x.read(t) for x in inputs])
        state = [tf.ensure_shape(new, old.shape) for new, old in zip(new_state, state, strict=True)]
        return i + 1, state, [out.write(t, y) for out, y in zip(outputs, ys, strict=True)]

    _, state, outputs = tf.while_loop(
        lambda i, *_: i < steps, body, (0, state, outputs), maximum_iterations=size
    )
    return state, [out.stack() for out in outputs]


class ChunkedLoop:
    """The fast path of a pure step, with its gradient."""

    def __init__(self, step: PureStep) -> None:
        self._step = lambda *args: _compiling(step, *args)
        self._forward = tf.function(self._forward_chunk, jit_compile=True, autograph=False)
        self._backward = tf.function(self._backward_chunk, jit_compile=True, autograph=False)

    def __call__(
        self, weights: Tensors, state: Tensors, sequences: Tensors
    ) -> tuple[Tensors, Tensors]:
        step_bytes = sum((x.shape[0] or 16) * x.shape[1:].num_elements() * 4 for x in state)
        size = min(max(CHUNK_BYTES // step_bytes, 8), MAX_CHUNK_STEPS)

        @tf.custom_gradient
        def run(*flat: Tensor) -> tuple[Tensors, Callable[..., Tensors]]:
            structure = weights, state, sequences
            w, start, xs = tf.nest.pack_sequence_as(structure, [*map(tf.stop_gradient, flat)])
            steps = ops.shape(xs[0])[0]
            chunks = [_to_chunks(x, size) for x in xs]
            counts = tf.minimum(size, steps - tf.range(0, steps, size))

            def forward(s: Tensors, x: Tensors) -> tuple[Tensors, Tensors]:
                new, ys = self._forward(w, s, x[1:], x[0])
                return new, [*s, *ys]

            end, stacked = scan(forward, start, [counts, *chunks])
            starts, outputs = stacked[: len(state)], stacked[len(state) :]

            def gradient(*upstream: Tensor) -> Tensors:
                d_end = _gradients_of(end, upstream[: len(end)])
                d_ys = _gradients_of(outputs, upstream[len(end) :])
                per_chunk = counts, starts, chunks, [_to_chunks(d, size) for d in d_ys]

                def backward(totals: Tensors, x: Tensors) -> tuple[Tensors, Tensors]:
                    count, s, xs, d_ys = tf.nest.pack_sequence_as(per_chunk, x)
                    return self._backward(w, s, xs, count, totals, d_ys)

                totals = [*map(tf.zeros_like, w), *d_end]
                totals, d_xs = scan(backward, totals, tf.nest.flatten(per_chunk), reverse=True)
                found = iter([*totals, *(_from_chunks(d, steps) for d in d_xs)])
                return [next(found) if x.dtype.is_floating else None for x in flat]

            return [*end, *(_from_chunks(y, steps) for y in outputs)], gradient

        results = run(*map(tf.convert_to_tensor, [*weights, *state, *sequences]))
        return results[: len(state)], results[len(state) :]

    def _forward_chunk(
        self, weights: Tensors, state: Tensors, inputs: Tensors, count: Tensor
    ) -> tuple[Tensors, Tensors]:
        return scan(lambda s, x: self._step(weights, s, x), state, inputs, count)

    def _backward_chunk(
        self,
        weights: Tensors,
        state: Tensors,
        inputs: Tensors,
        count: Tensor,
        totals: Tensors,
        d_outputs: Tensors,
    ) -> tuple[Tensors, Tensors]:
        """Takes `totals`, the gradients of the weights and of the state, back over a chunk."""
        _, states = scan(lambda s, x: (self._step(weights, s, x)[0], s), state, inputs, count)
        per_step = states, inputs, d_outputs
        kernels: list[int] = []

        def backward(totals: Tensors, flat: Tensors) -> tuple[Tensors, Tensors]:
            s, x, d_y = tf.nest.pack_sequence_as(per_step, flat)
            w = [tf.identity(weight) for weight in weights]
            with tf.compat.v1.get_default_graph().gradient_override_map({"MatMul": _MATMUL}):
                results = _floats(tf.nest.flatten(self._step(w, s, x)))
            upstream = [*totals[len(w) :], *d_y]
            sources = _floats([*w, *s, *x])
            found = _compiling(tf.gradients, results, sources, upstream)
            found = [
                tf.zeros_like(source) if d is None else tf.convert_to_tensor(d)
                for source, d in zip(sources, found, strict=True)
            ]
            # A kernel's gradient xᵀd would pass over the whole kernel at each step. Its two
            # factors are stacked instead, and multiplied once for the chunk.
            kernels[:] = [i for i in range(len(w)) if _is_outer_product(found[i].op)]
            factors = [factor for i in kernels for factor in found[i].op.inputs]
            d_w = [totals[i] if i in kernels else totals[i] + found[i] for i in range(len(w))]
            d_state = [tf.clip_by_value(d, -LIMIT, LIMIT) for d in found[len(w) : len(totals)]]
            return [*d_w, *d_state], [*factors, *found[len(totals) :]]

        totals, stacked = scan(backward, totals, tf.nest.flatten(per_step), count, reverse=True)
        for i in kernels:
            x, d = (tf.reshape(stacked.pop(0), [-1, size]) for size in weights[i].shape)
            totals[i] += tf.matmul(x, d, transpose_a=True)
        return totals, stacked


_MATMUL = "KerasAttnmemMatMul"


@tf.RegisterGradient(_MATMUL)
def _matmul_gradient(op: tf.Operation, d: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix product's usual gradient, with the kernel transposed apart from it. XLA then lifts
    that out of the loop; a product with a transposed operand is several times slower."""
    a, b = op.inputs
    flip_a, flip_b = op.get_attr("transpose_a"), op.get_attr("transpose_b")
    d_a = tf.matmul(d, b if flip_b else _barrier(tf.transpose(b)))
    d_b = tf.matmul(a, d, transpose_a=not flip_a)
    return tf.transpose(d_a) if flip_a else d_a, tf.transpose(d_b) if flip_b else d_b


def _is_outer_product(op: tf.Operation) -> bool:
    return op.type == "MatMul" and op.get_attr("transpose_a") and not op.get_attr("transpose_b")


def _compiling(function: Callable[..., Any], *args: Any) -> Any:
    context = copy_context()
    context.run(_COMPILING.set, True)
    return context.run(function, *args)


def _floats(tensors: Tensors) -> Tensors:
    return [x for x in tensors if x.dtype.is_floating]


def _gradients_of(tensors: Tensors, upstream: Any) -> Tensors:
    """The dense gradients of those `tensors` that can have one."""
    pairs = [(x, d) for x, d in zip(tensors, upstream, strict=True) if x.dtype.is_floating]
    return [tf.convert_to_tensor(d) for _, d in pairs]


def _to_chunks(x: Tensor, size: int) -> Tensor:
    """`[steps, ...]` to `[chunks, size, ...]`, padded with zeros."""
    steps, *rest = ops.shape(x)
    padded = tf.pad(x, [[0, -steps % size]] + [[0, 0]] * len(rest))
    return tf.reshape(padded, [(steps + size - 1) // size, size, *rest])


def _from_chunks(x: Tensor, steps: Tensor) -> Tensor:
    return tf.reshape(x, [-1, *ops.shape(x)[2:]])[:steps]
