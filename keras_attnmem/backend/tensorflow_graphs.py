"""Where TensorFlow is running us, and compiling a step with XLA."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.eager import forwardprop_util

from keras_attnmem.constants import MAX_STATE_GRADIENT
from keras_attnmem.tensors import Tensor, Tensors

Function = Callable[..., Tensors]


def current_graphs() -> list[tf.Graph]:
    """The graph being traced, then those around it, out of loops and branches to their function."""
    graphs = [tf.compat.v1.get_default_graph()]
    while getattr(graphs[-1], "is_control_flow_graph", False):
        graphs.append(graphs[-1].outer_graph)
    return graphs


def is_vectorized() -> bool:
    """Whether this is within `tf.vectorized_map`, which drops custom gradients."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None and "loop_body" not in graph.get_name_scope():
        graph = getattr(graph, "outer_graph", None)
    return graph is not None


def is_under_xla() -> bool:
    """Whether a function with `jit_compile` is being traced."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def has_tangents(tensors: Tensors) -> bool:
    """Whether a `tf.autodiff.ForwardAccumulator` follows any of them. No public API tells."""
    return bool(forwardprop_util.pack_tangents(tensors).tangents)


def has_gpu() -> bool:
    """Whether TensorFlow may use one."""
    return bool(tf.config.get_visible_devices("GPU"))


def uses_tensor_float_32() -> bool:
    """Whether a GPU rounds the factors of float32 products, as NVIDIA's do from Ampere on."""
    settings = tf.config.experimental
    gpus = map(settings.get_device_details, tf.config.get_visible_devices("GPU"))
    is_able = any(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in gpus)
    return is_able and settings.tensor_float_32_execution_enabled()


def with_bounded_gradient(tensors: Tensors) -> Tensors:
    """The same `tensors`, with their gradients held to ±`MAX_STATE_GRADIENT`."""

    @tf.custom_gradient
    def identity(*tensors: Tensor) -> tuple[Tensors, Function]:
        return list(tensors), lambda *d: list(map(_bounded, d))

    return identity(*tensors)


class CompiledStep:
    """A function of tensors alone, compiled by XLA. Its gradient computes the function again, so
    that a loop keeps nothing but the inputs of each step.

    Keep it for as long as the layer lives: it holds the compiled code, and being a plain object it
    hides that code from the exporter.
    """

    def __init__(self, function: Function) -> None:
        def gradient(inputs: Tensors, upstream: Tensors) -> Tensors:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                outputs = function(*inputs)
            return tape.gradient(outputs, inputs, upstream, "zero")

        self._function = function
        self._forward = tf.function(function, jit_compile=True, autograph=False)
        self._backward = tf.function(gradient, jit_compile=True, autograph=False)

    def __call__(self, *inputs: Tensor) -> Tensors:
        @tf.custom_gradient
        def step(*inputs: Tensor) -> tuple[Tensors, Function]:
            def gradient(*d: Tensor) -> Tensors:
                return self._backward(list(inputs), list(map(tf.convert_to_tensor, d)))

            return self._forward(*map(tf.stop_gradient, inputs)), gradient

        return self._function(*inputs) if is_vectorized() else step(*inputs)


def _bounded(d: Tensor) -> Tensor:
    return tf.clip_by_value(d, -MAX_STATE_GRADIENT, MAX_STATE_GRADIENT)
