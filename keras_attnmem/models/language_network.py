"""The neural language models."""

from typing import Any

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import BLOCK_KINDS, LANGUAGE_DESIGNS, MAX_WINDOW, WINDOW_PARTS
from keras_attnmem.layers.attention.window import WindowAttention
from keras_attnmem.layers.memory.memn2n_hop import MemN2NHop
from keras_attnmem.layers.registry import register
from keras_attnmem.models.building import built
from keras_attnmem.models.causal_blocks import causal_blocks
from keras_attnmem.models.recurrence import CELLS, Recurrence
from keras_attnmem.models.streaming import streaming_model
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.ops.windows import windows


@register
class LanguageNetwork(keras.Model):
    """A neural language model, from token ids to the logits of each next token.

    | `design` | Layers after the embedding |
    |---|---|
    | `lstm`, `gru` | Recurrent layers |
    | `attention`, `key-value`, `key-value-predict` | An LSTM, then `WindowAttention` in that mode |
    | `ngram-rnn` | An LSTM whose output has `window` parts, of which part i is used i steps later |
    | `memn2n` | Memory hops over the last `window` tokens (Sukhbaatar et al. 2015), with no RNN |
    | `delta`, `sliding-window`, `delta-window` | `causal_blocks` of either kind, or both in turn |

    Args:
        vocabulary_size: Number of token ids.
        design: One of the designs in the table. Defaults to `"lstm"`.
        units: Size of the recurrent layers, or of each block's feed-forward layer. Where a design
            splits the last layer's output, that layer's size is rounded down to a multiple of the
            number of parts. Defaults to `512`.
        embedding_size: Size of the embeddings. The last layer's output is projected to this size
            if it differs. Defaults to `256`.
        num_layers: Number of recurrent layers, blocks, or hops in `memn2n`. Defaults to `1`.
        window: Number of time steps that the design looks at, at most 1,000. It has no effect on
            the logits of `lstm`, `gru` and `delta`. Defaults to `5`.
        dropout: Dropout rate on the embeddings and after each layer, never on a recurrent
            connection. Defaults to `0.0`.
        use_tying: Whether the output layer shares the embedding matrix. Defaults to `True`.
        uniform_init: If given, every weight is initialized uniformly between minus and plus this
            value, as in Zaremba et al. 2014. Defaults to `None`.
        unused_id: An id that is never predicted, since its output bias is fixed at -50. Defaults
            to `None`.
        **kwargs: Base model arguments, such as `name`.

    Call arguments:
        ids: Integer tensor of shape `[batch, steps]`. No id is treated as padding.
        training: Whether to apply dropout. Defaults to `False`.

    Returns:
        Logits of shape `[batch, steps, vocabulary_size]`.

    Example:

        >>> model = keras_attnmem.models.LanguageNetwork(10, "key-value", units=8, embedding_size=4)
        >>> tuple(model(np.array([[2, 7, 5]])).shape)
        (1, 3, 10)
    """

    def __init__(
        self,
        vocabulary_size: int,
        design: str = "lstm",
        *,
        units: int = 512,
        embedding_size: int = 256,
        num_layers: int = 1,
        window: int = 5,
        dropout: float = 0.0,
        use_tying: bool = True,
        uniform_init: float | None = None,
        unused_id: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        size = checks.integer("vocabulary_size", vocabulary_size)
        self.design = checks.choice("design", design, LANGUAGE_DESIGNS)
        self.window = checks.integer("window", window, high=MAX_WINDOW)
        if uniform_init is not None:
            checks.positive("uniform_init", uniform_init)
        if unused_id is not None:
            checks.integer("unused_id", unused_id, low=0, high=size - 1)
        self._arguments: dict[str, Any] = {
            "vocabulary_size": size,
            "design": design,
            "units": checks.integer("units", units),
            "embedding_size": checks.integer("embedding_size", embedding_size),
            "num_layers": checks.integer("num_layers", num_layers),
            "window": window,
            "dropout": checks.fraction("dropout", dropout),
            "use_tying": checks.flag("use_tying", use_tying),
            "uniform_init": uniform_init,
            "unused_id": unused_id,
        }
        self.dropout = keras.layers.Dropout(dropout)
        self.vectors = self._matrix("vectors", size, embedding_size)
        self.output_vectors = None if use_tying else self._matrix("output", size, embedding_size)
        self.output_bias = self.add_weight((size,), "zeros", name="output_bias")
        self.stack: list[Recurrence] = []
        self.projection = None
        if design == "memn2n":
            self._build_memory(size, embedding_size)
        elif design in BLOCK_KINDS:
            self._build_blocks(units, embedding_size, num_layers, dropout)
        else:
            self._build_recurrent(units, embedding_size, num_layers)
        if uniform_init:
            for weight in self.trainable_weights:
                weight.assign(keras.random.uniform(weight.shape, -uniform_init, uniform_init))
        self.built = True

    def _matrix(self, name: str, *shape: int) -> keras.Variable:
        return self.add_weight(shape, keras.initializers.RandomNormal(stddev=0.06), name=name)

    def _build_recurrent(self, units: int, embedding_size: int, num_layers: int) -> None:
        parts = self.window if self.design == "ngram-rnn" else WINDOW_PARTS.get(self.design, 1)
        part = checks.integer("units", units, low=parts) // parts
        widths = [embedding_size, *[units] * (num_layers - 1), part * parts]
        for inputs, outputs in zip(widths, widths[1:], strict=False):
            layer = Recurrence("gru" if self.design == "gru" else "lstm", outputs)
            self.stack.append(built(layer, (None, None, inputs)))
        self._past_width = 0 if self.design in CELLS else widths[-1]
        shape = (None, None, widths[-1])
        if self.design in WINDOW_PARTS:
            self.attention = built(WindowAttention(self.window, self.design), shape)
        if self.design == "ngram-rnn":
            self.joiner = built(keras.layers.Dense(part, "tanh", use_bias=False), shape)
        if part != embedding_size:
            self.projection = self.add_weight((part, embedding_size), name="projection")

    def _build_memory(self, size: int, width: int) -> None:
        self._past_width = 2 * width
        self.key_vectors = self._matrix("key_vectors", size, width)
        self.time_vectors = self._matrix("time_vectors", self.window, 2 * width)
        self.hop = built(MemN2NHop(use_query_kernel=True), (None, width))

    def _build_blocks(self, units: int, width: int, num_layers: int, dropout: float) -> None:
        options: dict[str, Any] = {"window": self.window, "hidden_units": units, "dropout": dropout}
        if BLOCK_KINDS[self.design] != "window":
            options["use_kernel"] = True  # Training may run in a function other than `fit`'s.
        self.blocks = causal_blocks(width, num_layers, BLOCK_KINDS[self.design], **options)
        streaming = streaming_model(self.blocks, one_step=False)
        # Keras does not store a method, so a file holds the weights under `blocks` alone.
        self._continue_blocks = streaming.__call__
        self._blocks_state_size = streaming.input["state"].shape[1]

    def output_weights(self) -> tuple[Tensor, Tensor]:
        """Gives the output layer, which turns `features` into logits.

        Returns:
            A tuple of the token vectors, of shape `[vocabulary_size, embedding_size]`, and the
                biases, of shape `[vocabulary_size]`.
        """
        vectors = self.vectors if self.output_vectors is None else self.output_vectors
        bias, unused = ops.cast(self.output_bias, self.compute_dtype), self._arguments["unused_id"]
        if unused is not None:
            bias = ops.where(ops.arange(bias.shape[0]) == unused, -50.0, bias)
        return ops.cast(vectors, self.compute_dtype), bias

    def get_initial_state(self, batch_size: Any) -> Tensors:
        """Creates the state for the start of a text.

        Args:
            batch_size: Number of samples, an integer or a scalar tensor.

        Returns:
            A list of zero tensors. They hold the vectors of the last `window` steps, a mask that
                is 1 for each of those steps that exists, and each recurrent layer's state.
                A design of blocks has one tensor, their streaming state.
        """
        if self.design in BLOCK_KINDS:
            return [ops.zeros((batch_size, self._blocks_state_size), "float32")]
        shapes = [(batch_size, self.window, self._past_width), (batch_size, self.window)]
        inner = [x for layer in self.stack for x in layer.cell.get_initial_state(batch_size)]
        return [*(ops.zeros(shape, self.compute_dtype) for shape in shapes), *inner]

    def features(
        self, ids: Tensor, state: Tensors | None = None, training: bool = False
    ) -> tuple[Tensor, Tensor, Tensors]:
        """Runs the model up to its output layer, optionally continuing from an earlier call.

        Args:
            ids: Integer tensor of shape `[batch, steps]`.
            state: Optional state that an earlier call returned. Defaults to `get_initial_state`.
            training: Whether to apply dropout. Defaults to `False`.

        Returns:
            A tuple of the features, of shape `[batch, steps, embedding_size]`, the attention
                weights, and the final state. The weights have shape `[batch, steps, window]`, with
                the most recent step first, or `[batch, steps, 0]` in a design that has none or
                is made of blocks.
        """
        state = state or self.get_initial_state(ops.shape(ids)[0])
        tables = [self.key_vectors, self.vectors] if self.design == "memn2n" else [self.vectors]
        x = ops.concatenate([ops.take(table, ids, axis=0) for table in tables], axis=-1)
        x = self.dropout(ops.cast(x, self.compute_dtype), training=training)
        if self.design in BLOCK_KINDS:
            reply = self._continue_blocks({"inputs": x, "state": state[0]}, training=training)
            return reply["outputs"], x[:, :, :0], [reply["next_state"]]
        past, is_real, *inner = state
        after: Tensors = []
        for layer in self.stack:
            count = len(inner) // len(self.stack)
            x, last = layer(x, inner[len(after) : len(after) + count], training=training)
            x, after = self.dropout(x, training=training), [*after, *last]
        weights = x[:, :, :0]
        if self.design not in CELLS:
            whole = ops.concatenate([past, x], axis=1)
            real = ops.concatenate([is_real, ops.ones_like(x[:, :, 0])], axis=1)
            if self.design in WINDOW_PARTS:
                x, weights = self.attention(
                    x, past=past, past_mask=is_real > 0, return_attention_scores=True
                )
            elif self.design == "ngram-rnn":
                parts = enumerate(ops.split(whole, self.window, axis=-1))
                delayed = [ops.roll(part, i, 1)[:, self.window :] for i, part in parts]
                x = self.joiner(ops.concatenate(delayed, -1))
            else:
                x, weights = self._hops(whole, real, ops.shape(ids)[1])
            past, is_real = whole[:, -self.window :], real[:, -self.window :]
        if self.projection is not None:
            x = ops.matmul(x, ops.cast(self.projection, self.compute_dtype))
        return x, weights, [past, is_real, *after]

    def _hops(self, words: Tensor, is_real: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """The memory includes the current word. The weights are the mean over the hops."""

        def recent(x: Tensor) -> Tensor:
            found = windows(ops.concatenate([x, x[:, -1:]], axis=1), self.window, steps)
            return ops.reshape(found, (-1, self.window, *x.shape[2:]))

        slots = recent(words) + ops.cast(self.time_vectors, words.dtype)
        keys, values = ops.split(slots, 2, axis=-1)
        query, mask, hops = ops.ones_like(keys[:, 0]) * 0.1, recent(is_real) > 0, []
        half = query.shape[1] // 2
        for _ in range(self._arguments["num_layers"]):
            query, weights = self.hop(query, keys, values, mask, return_attention_scores=True)
            query = ops.concatenate([query[:, :half], ops.relu(query[:, half:])], axis=-1)
            hops.append(weights)
        mean = ops.reshape(ops.mean(ops.stack(hops), axis=0), (-1, steps, self.window))
        return ops.reshape(query, (-1, steps, query.shape[1])), mean

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        vectors, bias = self.output_weights()
        return ops.matmul(self.features(ids, None, training)[0], ops.transpose(vectors)) + bias

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), **self._arguments}
