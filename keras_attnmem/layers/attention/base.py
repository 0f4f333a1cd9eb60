"""What the attentions share: everything but the score."""

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import all_layers, freeze_parts, mask_of
from keras_attnmem.backend.loop import Loop, product
from keras_attnmem.errors import InputError
from keras_attnmem.layers.cells import where_rows
from keras_attnmem.layers.masks import MaskedLayer, joint_mask
from keras_attnmem.layers.weights import WEIGHT_OPTIONS, checked_option, initializer_for
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.attention import drop_masked, masked_softmax


class _Memory(NamedTuple):
    keys: Any
    """From `project_keys`."""
    values: Any
    mask: Tensor
    """`[batch, 1, slots]`."""


@dataclasses.dataclass
class _Given:
    """A constructor's arguments, in an object that Keras does not search for weights."""

    arguments: dict[str, Any]


class BoundAttention(NamedTuple):
    """An attention layer bound to one memory, as `Attention.bind` returns it.

    Attributes:
        step: The function that attends once.
        state: The initial state, a list of tensors of shape `[batch, n]`.
        kernels: The matrices that `step` passes to `keras_attnmem.ops.product`.
    """

    step: Callable[..., tuple[Tensor, Tensor, Tensors]]
    """`step(query, state, training=False) -> (context, weights, state)`, all `[rows, n]`. `rows`
    may be any multiple of the batch, with each example's rows side by side."""
    state: Tensors
    kernels: Tensors
    """What `step` passes to `ops.product`."""


class Attention(MaskedLayer):
    """Base class of the attention layers, which implements everything but the score.

        α = softmax(compute_scores(q, k))        c = Σ α_j value_j

    A subclass implements `compute_scores`. It then works as a layer, in `AttentionDecoder`, in a
    search, in a `.keras` file and in an export. Create its weights in `build`, or use sublayers.
    The other hooks are optional:

    | Hook | Purpose |
    |---|---|
    | `project_keys`, `project_values` | Work that is done once per memory, not at each step |
    | `get_initial_state`, `update_state` | State that one step passes to the next |
    | `compute_weights`, `compute_context` | Replacing the softmax or the weighted sum |
    | `get_loop_kernels` | Faster training in a decoder on TensorFlow |

    Inside a hook, axis 1 holds independent queries, such as the beams of a search. A hook must
    not mix them, and can learn about earlier time steps only from the state.

    Args:
        dropout: Fraction of the weights α to drop in training, in `[0, 1)`. Defaults to `0.0`.
        kernel_initializer: Initializer of the weights that `add_kernel` creates. Defaults to
            `"glorot_uniform"`.
        bias_initializer: Initializer of the weights that `add_bias` creates. Defaults to
            `"zeros"`.
        kernel_regularizer: Regularizer of the kernels. Defaults to `None`.
        bias_regularizer: Regularizer of the biases. Defaults to `None`.
        kernel_constraint: Constraint on the kernels. Defaults to `None`.
        bias_constraint: Constraint on the biases. Defaults to `None`.
        **kwargs: Base layer arguments, such as `name` and `dtype`, and `restore_mask=True`, which
            makes an earlier `RNN`, `Bidirectional` or `TimeDistributed` pass its mask on.

    Call arguments:
        query: Tensor of shape `[batch, steps, dq]`, or `[batch, dq]` for a single query.
        value: Tensor of shape `[batch, slots, dv]`, the sequence to attend to.
        key: Optional tensor of shape `[batch, slots, dk]`. Defaults to `value`.
        value_mask: Optional boolean tensor of shape `[batch, slots]`. Slots where it is `False`
            are ignored. Defaults to the Keras mask of `value`.
        return_attention_scores: Whether to also return the weights α. Defaults to `False`.
        attention_mask: Optional boolean tensor of shape `[batch, steps, slots]`. `False` keeps
            one query from attending to one slot.
        use_causal_mask: Whether query t attends only to slots 0 to t. Defaults to `False`.
        training: Whether to apply dropout. Defaults to `False`.
        query_mask: Optional boolean tensor of shape `[batch, steps]`. A masked query does not
            update the attention's state, if it has one. Defaults to the Keras mask of `query`.
        key_mask: Optional boolean tensor of shape `[batch, slots]`, combined with `value_mask`
            by a logical and. Defaults to the Keras mask of `key`.

    Returns:
        The context, of shape `[batch, steps, dv]`. With `return_attention_scores=True`, a tuple
            of the context and the weights before dropout, of shape `[batch, steps, slots]`. A
            single query gives no `steps` axis, and a fully masked sample gives zeros.

    Example:

        >>> class DotAttention(keras_attnmem.Attention):
        ...     def compute_scores(self, query, key):
        ...         return ops.einsum("btd,bsd->bts", query, key)
        >>> query, value = np.ones((2, 3, 4)), np.ones((2, 5, 4))
        >>> context, weights = DotAttention()(query, value, return_attention_scores=True)
        >>> tuple(context.shape), tuple(weights.shape)
        ((2, 3, 4), (2, 3, 5))
    """

    _padded_arguments = ("value",)

    def __init__(
        self,
        *,
        dropout: float = 0.0,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dropout = checks.fraction("dropout", dropout)
        self.kernel_initializer = checked_option("kernel_initializer", kernel_initializer)
        self.bias_initializer = checked_option("bias_initializer", bias_initializer)
        self.kernel_regularizer = checked_option("kernel_regularizer", kernel_regularizer)
        self.bias_regularizer = checked_option("bias_regularizer", bias_regularizer)
        self.kernel_constraint = checked_option("kernel_constraint", kernel_constraint)
        self.bias_constraint = checked_option("bias_constraint", bias_constraint)
        self._dropout_rate = self.dropout  # A subclass may have a `dropout` of its own.
        self._seeds = keras.random.SeedGenerator() if dropout else None
        self.supports_masking = True

    # So that `help` shows the arguments.
    @functools.wraps(__init__, assigned=())  # type: ignore[misc]
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        layer = super().__new__(cls, *args, **kwargs)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(layer)["_given"] = _Given(dict(zip(names, args, strict=False)) | kwargs)
        if inspect.getfullargspec(layer.call).varkw:
            vars(layer)["call"] = _with_named_arguments(layer.call)
        return layer

    def compute_scores(self, query: Tensor, key: Tensor, *state: Tensor) -> Tensor:
        """Scores every query against every key. A subclass must implement this.

        Args:
            query: Tensor of shape `[batch, steps, dq]`.
            key: The result of `project_keys`, by default of shape `[batch, slots, dk]`.
            *state: The state tensors, if there are any, each of shape `[batch, steps, n]`.

        Returns:
            The scores before the softmax, of shape `[batch, steps, slots]`, or
                `[batch, heads, steps, slots]` with several heads.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `compute_scores`.")

    def project_keys(self, key: Tensor) -> Any:
        """Prepares the keys, once per memory. The base class returns them unchanged.

        Args:
            key: Tensor of shape `[batch, slots, dk]`, with zeros in masked slots.

        Returns:
            What `compute_scores` receives as its `key`.
        """
        return key

    def project_values(self, value: Tensor) -> Any:
        """Prepares the values, once per memory. The base class returns them unchanged.

        Args:
            value: Tensor of shape `[batch, slots, dv]`, with zeros in masked slots.

        Returns:
            What `compute_context` receives as its `value`.
        """
        return value

    def get_initial_state(self, batch_size: Any, num_slots: Any) -> Tensors:
        """Creates the state for the first time step.

        Args:
            batch_size: Number of samples, an integer or a scalar tensor.
            num_slots: Length of the memory, an integer or a scalar tensor.

        Returns:
            A list of tensors of shape `[batch, n]`, which is empty for a stateless attention.
        """
        return []

    def update_state(self, weights: Tensor, *state: Tensor) -> Tensors:
        """Computes the state for the next time step.

        Args:
            weights: This step's attention weights, of shape `[batch, steps, slots]`.
            *state: The current state tensors, each of shape `[batch, steps, n]`.

        Returns:
            A list of the new state tensors, in the same shapes.
        """
        return list(state)

    def compute_weights(self, query: Tensor, key: Any, mask: Tensor, *state: Tensor) -> Tensor:
        """Computes the weights α. The base class takes the masked softmax of `compute_scores`.

        Args:
            query: Tensor of shape `[batch, steps, dq]`.
            key: The result of `project_keys`.
            mask: Boolean tensor of shape `[batch, steps, slots]` or `[batch, 1, slots]`.
            *state: The state tensors, if there are any, each of shape `[batch, steps, n]`.

        Returns:
            The weights, in the shape of the scores.
        """
        scores = self.compute_scores(query, key, *state)
        layouts = "batch, steps, slots | batch, heads, steps, slots"
        checks.shapes(
            query=(query.shape, "batch, steps, dq"),
            mask=(mask.shape, "batch, rows, slots"),
            compute_scores=(scores.shape, layouts),
        )
        return masked_softmax(scores, mask if len(scores.shape) == 3 else mask[:, None])

    def compute_context(self, weights: Tensor, value: Any) -> Tensor:
        """Computes the context. The base class takes the weighted sum of the values.

        An attention with several heads must override this method to join them.

        Args:
            weights: The result of `compute_weights`, after dropout.
            value: The result of `project_values`.

        Returns:
            The context, of shape `[batch, steps, dv]`.
        """
        if len(weights.shape) == 4:
            raise InputError(f"{type(self).__name__} has heads: join them in `compute_context`.")
        return product(weights, value)

    def get_loop_kernels(self, key: Any) -> Tensors:
        """Lists the matrices by which every step multiplies with `keras_attnmem.ops.product`.

        On TensorFlow, a decoder computes the gradient of each as one product after its loop.

        Args:
            key: The result of `project_keys`, which may itself be one of the matrices.

        Returns:
            A list of weights or tensors, which is empty in the base class.
        """
        return []

    def add_kernel(self, shape: checks.Shape, name: str) -> keras.Variable:
        """Creates a weight with the layer's kernel initializer, regularizer and constraint.

        Args:
            shape: Shape of the weight.
            name: Name of the weight.

        Returns:
            The new trainable variable.
        """
        options = {"regularizer": self.kernel_regularizer, "constraint": self.kernel_constraint}
        initializer = initializer_for(shape, self.kernel_initializer)
        return self.add_weight(shape, initializer, name=name, **options)

    def add_bias(self, shape: checks.Shape, name: str) -> keras.Variable:
        """Creates a weight with the layer's bias initializer, regularizer and constraint.

        Args:
            shape: Shape of the weight.
            name: Name of the weight.

        Returns:
            The new trainable variable.
        """
        options = {"regularizer": self.bias_regularizer, "constraint": self.bias_constraint}
        initializer = initializer_for(shape, self.bias_initializer)
        return self.add_weight(shape, initializer, name=name, **options)

    def build(
        self, query_shape: checks.Shape, value_shape: checks.Shape, key_shape: Any = None
    ) -> None:
        _check(query_shape, value_shape, key_shape)
        freeze_parts(self)

    def bind(
        self, value: Tensor, key: Tensor | None = None, value_mask: Tensor | None = None
    ) -> BoundAttention:
        """Projects a memory once, for use in a loop such as a decoder's.

        The layer must be built. If a subclass overrides `call`, every step goes through that
        method, and so projects the memory again.

        Args:
            value: Tensor of shape `[batch, slots, dv]`.
            key: Optional tensor of shape `[batch, slots, dk]`. Defaults to `value`.
            value_mask: Optional boolean tensor of shape `[batch, slots]`. Defaults to the Keras
                mask of `value`. The Keras mask of `key` applies as well.

        Returns:
            A named tuple `(step, state, kernels)`, in which `state` is the initial state.
                `step(query, state, training=False)` returns `(context, weights, state)`. Its
                tensors have shape `[rows, n]`, where `rows` is any multiple of the batch size
                and the rows of one sample are adjacent.

        Example:

            >>> layer = keras_attnmem.BahdanauAttention(8)
            >>> layer.build((None, 4), (None, 5, 6))
            >>> step, state, _ = layer.bind(ops.ones((2, 5, 6)))
            >>> context, weights, state = step(ops.ones((2, 4)), state)
            >>> tuple(context.shape)
            (2, 6)
        """
        value_mask = joint_mask(mask_of(value) if value_mask is None else value_mask, mask_of(key))
        if self.activity_regularizer:
            warnings.warn(f"In a loop, {self.name!r} has no `activity_regularizer`.", stacklevel=2)
        if type(self).call is Attention.call:
            return self._bind(value, key, value_mask)
        if self.get_initial_state(1, 1):
            raise InputError(
                f"{type(self).__name__} has a state and overrides `call`, which cannot carry that "
                "from step to step. Override `compute_weights` or `compute_context` instead."
            )
        given = {name: x for name, x in (("key", key), ("value_mask", value_mask)) if x is not None}

        def attend(query: Tensor, state: Tensors, training: bool) -> Any:
            return *self(query, value, **given, return_attention_scores=True, training=training), []

        return BoundAttention(_by_rows(attend, value), [], [])

    def _bind(self, value: Tensor, key: Tensor | None, value_mask: Tensor | None) -> BoundAttention:
        memory = self._project(value, key, value_mask)
        state = list(self.get_initial_state(*ops.shape(value)[:2]))
        kernels = list(self.get_loop_kernels(memory.keys))
        if type(self).compute_context is Attention.compute_context:
            kernels.append(memory.values)
        step = _by_rows(functools.partial(self._attend, memory), value)
        return BoundAttention(step, state, kernels)

    def _project(self, value: Tensor, key: Tensor | None, mask: Tensor | None) -> _Memory:
        value = drop_masked(ops.cast(value, self.compute_dtype), mask)
        key = value if key is None else drop_masked(ops.cast(key, self.compute_dtype), mask)
        mask = ops.ones(ops.shape(value)[:2], "bool") if mask is None else ops.cast(mask, "bool")
        return _Memory(self.project_keys(key), self.project_values(value), mask[:, None])

    def _attend(
        self, memory: _Memory, query: Tensor, state: Tensors, training: bool, mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensors]:
        """The context, the weights and the next state, for queries `[batch, steps, dq]`."""
        dtype, mask = self.compute_dtype, joint_mask(memory.mask, mask)
        weights = self.compute_weights(ops.cast(query, dtype), memory.keys, mask, *state)
        kept = weights = ops.cast(weights, dtype)
        if training and self._dropout_rate:
            kept = keras.random.dropout(weights, self._dropout_rate, seed=self._seeds)
        context = ops.cast(self.compute_context(kept, memory.values), dtype)
        if len(weights.shape) == 4:
            weights = ops.mean(weights, axis=1)
        return context, weights, self.update_state(weights, *state)

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        value_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        attention_mask: Tensor | None = None,
        use_causal_mask: bool = False,
        training: bool = False,
        query_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
    ) -> Tensor:
        _check(*map(checks.shape_of, (query, value, key, value_mask, attention_mask)))
        checks.shapes(
            value=(value.shape, "batch, slots, dv"),
            key_mask=(checks.shape_of(key_mask), "batch, slots"),
        )
        value_mask = joint_mask(value_mask, mask_of(key) if key_mask is None else key_mask)
        is_single = len(query.shape) == 2
        queries = query[:, None] if is_single else query
        mask = _mask_by_step(queries, value, attention_mask, use_causal_mask)
        if self.get_initial_state(1, 1):
            bound = self._bind(value, key, value_mask)
            is_real = ops.ones(ops.shape(queries)[:2], "bool")
            if query_mask is not None and not is_single:
                is_real = ops.cast(query_mask, "bool")
            sequences = [queries, is_real] if mask is None else [queries, is_real, mask]
            context, weights = self._step_by_step(bound, sequences, bool(training))
        else:
            memory = self._project(value, key, value_mask)
            context, weights, _ = self._attend(memory, queries, [], training, mask)
        if is_single:
            context, weights = context[:, 0], weights[:, 0]
        return (context, weights) if return_attention_scores else context

    def _step_by_step(self, bound: BoundAttention, sequences: Tensors, training: bool) -> Tensors:
        def step(state: Tensors, inputs: Tensors, training: bool) -> tuple[Tensors, Tensors]:
            query, is_real, *mask = inputs
            context, weights, new = bound.step(query, state, training, *(x[:, None] for x in mask))
            kept = [where_rows(is_real, *pair) for pair in zip(new, state, strict=True)]
            return kept, [context, weights]

        return Loop(step, self, bound.kernels)(bound.state, sequences, training)[1]

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Tensor:
        if type(self).call is not Attention.call:
            return super().compute_output_spec(*args, **kwargs)
        return self._output_spec(*args, **kwargs)

    def _output_spec(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        value_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        attention_mask: Tensor | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Tensor:
        _check(*map(checks.shape_of, (query, value, key, value_mask, attention_mask)))
        if any(not part.built for part in all_layers(self)[1:]):
            self._build_parts(query, value, key)
        context = keras.KerasTensor((*query.shape[:-1], value.shape[2]), self.compute_dtype)
        weights = keras.KerasTensor((*query.shape[:-1], value.shape[1]), self.compute_dtype)
        return (context, weights) if return_attention_scores else context

    def _build_parts(self, query: Tensor, value: Tensor, key: Tensor | None) -> None:
        """Traces one step, so that layers inside the hooks have their weights before any loop."""

        def one_step(query: Tensor, value: Tensor, key: Tensor) -> Tensor:
            bound = self._bind(value, key, None)
            return bound.step(query, bound.state)[0]

        key = value if key is None else key
        shapes = (1, query.shape[-1]), (1, 2, value.shape[-1]), (1, 2, key.shape[-1])
        _Traced(one_step).compute_output_spec(*map(keras.KerasTensor, shapes))

    def compute_mask(self, query: Tensor, mask: Tensor | None) -> Tensor | None:
        return mask if len(query.shape) == 3 else None

    def get_config(self) -> dict[str, Any]:
        config = {name: getattr(self, name) for name in WEIGHT_OPTIONS}
        if type(self).get_config is Attention.get_config:  # A subclass leaves its arguments to us.
            config = self._given.arguments | config
        config = {name: keras.saving.serialize_keras_object(x) for name, x in config.items()}
        return {"dropout": self._dropout_rate, **config, **super().get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        if cls.get_config is Attention.get_config:
            parts = {name: x for name, x in config.items() if not isinstance(x, str)}
            config = config | {
                name: keras.saving.deserialize_keras_object(x) for name, x in parts.items()
            }
        return super().from_config(config)


class _Traced(keras.Operation):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def call(self, *args: Tensor) -> Tensor:
        return self.function(*args)


def _with_named_arguments(overridden: Callable[..., Any]) -> Callable[..., Any]:
    """Keras passes masks and `training` only to a `call` that names them, not to `**kwargs`."""
    names = list(inspect.signature(overridden).parameters)

    def call(
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        *args: Any,
        value_mask: Tensor | None = None,
        return_attention_scores: bool | None = None,
        attention_mask: Tensor | None = None,
        use_causal_mask: bool | None = None,
        training: bool = False,
        query_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        given = {
            "return_attention_scores": return_attention_scores,
            "attention_mask": attention_mask,
            "use_causal_mask": use_causal_mask,
            "query_mask": query_mask,
            "key_mask": key_mask,
        }
        kwargs |= {name: x for name, x in given.items() if x is not None}
        kwargs |= {"key": key, "value_mask": joint_mask(value_mask, key_mask), "training": training}
        kwargs |= dict(zip(names[3:], args, strict=False))
        masks = {
            f"{name}_mask": mask_of(x) for name, x in kwargs.items() if f"{name}_mask" in names
        }
        return overridden(query, value, **masks | kwargs)

    return call


def _by_rows(attend: Callable[..., Any], value: Tensor) -> Callable[..., Any]:
    """`attend`, for tensors `[rows, n]` in place of `[batch, steps, n]`."""
    batch = ops.shape(value)[0]

    def step(query: Tensor, state: Tensors, training: bool = False, *mask: Tensor) -> Any:
        rows, queries = ops.shape(query)[0], ops.reshape(query, (batch, -1, query.shape[-1]))
        steps = ops.shape(queries)[1]
        state = [ops.reshape(x, (batch, steps, ops.shape(x)[-1])) for x in state]
        context, weights, state = attend(queries, state, training, *mask)
        context, weights, *state = (
            ops.reshape(x, (rows, ops.shape(x)[-1])) for x in (context, weights, *state)
        )
        return context, weights, state

    return step


def _mask_by_step(queries: Tensor, value: Tensor, given: Tensor | None, is_causal: bool) -> Tensor:
    """`[batch, steps, slots]`, or None if every query sees the same slots."""
    mask = None if given is None else ops.cast(given, "bool")
    if is_causal:
        (batch, steps, _), slots = ops.shape(queries), ops.shape(value)[1]
        is_past = ops.arange(slots)[None, None] <= ops.arange(steps)[None, :, None]
        mask = ops.broadcast_to(is_past, (batch, steps, slots)) if mask is None else mask & is_past
    return mask


def _check(
    query: Any, value: Any, key: Any, value_mask: Any = None, attention_mask: Any = None
) -> None:
    checks.shapes(
        query=(query, "batch, dq | batch, steps, dq"),
        value=(value, "batch, slots, dv"),
        key=(key, "batch, slots, dk"),
        value_mask=(value_mask, "batch, slots"),
        attention_mask=(attention_mask, "batch, steps, slots"),
    )
