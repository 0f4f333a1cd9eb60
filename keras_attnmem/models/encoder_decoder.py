"""Encoder-decoders, with and without attention."""

from typing import Any, NamedTuple

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import ATTENTIONS, NUM_EXTRA_IDS, UNKNOWN_ID
from keras_attnmem.errors import InputError
from keras_attnmem.layers import (
    Attention,
    AttentionDecoder,
    BahdanauAttention,
    CoverageAttention,
    LocalAttention,
    LocationSensitiveAttention,
    LuongAttention,
    MultiHeadAttention,
    PointerGenerator,
)
from keras_attnmem.layers.attention.pointer_generator import NEVER
from keras_attnmem.layers.registry import register
from keras_attnmem.models.building import built
from keras_attnmem.models.context_decoder import ContextDecoder
from keras_attnmem.models.recurrence import CELLS
from keras_attnmem.models.source_encoder import SourceEncoder, scaled_embedding
from keras_attnmem.ops import Tensor, Tensors
from keras_attnmem.search.bound_step import BoundStep, Step


class Design(NamedTuple):
    """What tells one named model from another."""

    reading: str
    """See `SourceEncoder`."""
    order: str | None
    """That of `AttentionDecoder`, or None without attention."""
    attention: str | None
    readout: str
    """`"maxout"` (a deep output), `"plain"`, or `"tied"`: normalised, then the embedding."""
    cell: str
    has_bridge: bool
    """Whether the decoder's first state is learned from the encoder's last, or is that state."""


DESIGNS = {
    "default": Design("residual", "luong", "additive", "tied", "gru", True),
    "cho": Design("forward", None, None, "maxout", "gru", True),
    "sutskever": Design("backward", None, None, "plain", "lstm", False),
    "bahdanau": Design("both", "bahdanau", "additive", "maxout", "gru", True),
    "luong": Design("backward", "luong", "general", "plain", "lstm", False),
    "bidirectional-luong": Design("both", "luong", "general", "plain", "gru", True),
}


@register
class EncoderDecoder(keras.Model):
    """A recurrent sequence-to-sequence model, from source ids to the logits of the target tokens.

    | `design` | Encoder | Decoder | Output layer |
    |---|---|---|---|
    | `cho` | Forward GRU | Receives the encoder's final state at each step | Maxout |
    | `sutskever` | Backward LSTM | Starts from the encoder's final state | Linear |
    | `bahdanau` | Bidirectional GRU | Attends, then runs the cell | Maxout |
    | `luong` | Backward LSTM | Runs the cell, then attends; input feeding | Linear |
    | `bidirectional-luong` | Bidirectional GRU | As `luong` | Linear |
    | `default` | Two residual bidirectional GRUs | As `luong`, additive score | Normalised, tied |

    The designs follow Cho et al. 2014, Sutskever et al. 2014, Bahdanau et al. 2015 and Luong et
    al. 2015. Unlike the papers' models they have one layer, and their GRU is Keras's, which applies
    the reset gate after the recurrent product.

    Id 0 is padding, which must come after the tokens. The logits are masked where `previous` is 0.
    Make it 0 wherever the target is 0, so that losses and metrics ignore the padding.

    Args:
        source_size: Size of the source vocabulary, including the padding id.
        target_size: Size of the target vocabulary, including the padding id.
        design: One of the designs in the table. Defaults to `"default"`.
        cell: `"gru"` or `"lstm"`. Defaults to `None`, which uses the design's cell.
        attention: One of `"additive"`, `"dot"`, `"general"`, `"concat"`, `"local-m"`, `"local-p"`,
            `"location"`, `"coverage"` and `"multi-head"` (four heads). `cho` and `sutskever` take
            none. Defaults to `None`, which uses `"general"` in the two Luong designs and
            `"additive"` in `bahdanau` and `default`.
        units: Size of the recurrent layers. Defaults to `256`.
        embedding_size: Size of the embeddings, and of the encoder's outputs in the default
            design. Defaults to `256`.
        dropout: Dropout rate on the embeddings and on the outputs of the encoder and the decoder.
            Defaults to `0.2`.
        use_copying: Whether a `PointerGenerator` copies tokens from the source. It needs a design
            with attention, and one vocabulary for both sides, which then share their embedding.
            32 extra ids follow the vocabulary, for unknown words: they are embedded as id 1 and
            can only be copied. Defaults to `False`.
        **kwargs: Base model arguments, such as `name`.

    Call arguments:
        inputs: Dictionary of two integer tensors. `"source"` has shape `[batch, slots]`, and
            `"previous"` has shape `[batch, steps]` and holds the id before each target token.
        training: Whether to apply dropout. Defaults to `False`.

    Returns:
        Logits of shape `[batch, steps, target_size]`. With `use_copying=True`, log-probabilities
            of shape `[batch, steps, target_size + 32]`.

    Example:

        >>> model = keras_attnmem.models.EncoderDecoder(10, 12, units=4, embedding_size=4)
        >>> logits = model({"source": np.array([[4, 7, 5, 0]]), "previous": np.array([[2, 9, 3]])})
        >>> tuple(logits.shape)
        (1, 3, 12)
    """

    def __init__(
        self,
        source_size: int,
        target_size: int,
        design: str = "default",
        *,
        cell: str | None = None,
        attention: str | None = None,
        units: int = 256,
        embedding_size: int = 256,
        dropout: float = 0.2,
        use_copying: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.design = plan = DESIGNS[checks.choice("design", design, DESIGNS)]
        cell = checks.choice("cell", cell or plan.cell, CELLS)
        if attention and not plan.order:
            raise InputError(f"The model {design!r} has no `attention`. Omit it.")
        if use_copying and not plan.order:
            raise InputError(f"The model {design!r} has no attention to copy with. Omit copying.")
        if use_copying and source_size != target_size:
            expected = f"{source_size}, to copy from the source"
            raise checks.refuse("target_size", expected, target_size)
        if plan.attention:
            attention = checks.choice("attention", attention or plan.attention, ATTENTIONS)
        self._arguments = {
            "source_size": checks.integer("source_size", source_size),
            "target_size": checks.integer("target_size", target_size),
            "design": design,
            "cell": cell,
            "attention": attention,
            "units": checks.integer("units", units, low=2),
            "embedding_size": checks.integer("embedding_size", embedding_size, low=2),
            "dropout": checks.fraction("dropout", dropout),
            "use_copying": checks.flag("use_copying", use_copying),
        }
        self.encoder = SourceEncoder(
            source_size, plan.reading, cell, units, embedding_size, dropout, name="encoder"
        )
        self.encoder.build((None, None))
        if use_copying:
            self.embedding = self.encoder.embedding
        else:
            self.embedding = built(scaled_embedding(target_size, embedding_size), (None, None))
        self.dropout = keras.layers.Dropout(dropout)
        self._build_decoder(CELLS[cell](units), attention)
        self._build_output(target_size, units, embedding_size)
        self.pointer = PointerGenerator() if use_copying else None
        if self.pointer:
            self.pointer.build((None, target_size), (None, self.output_weights()[0].shape[1]))
        self.built = True

    def _build_decoder(self, cell: keras.Layer, attention: str | None) -> None:
        plan, units = self.design, cell.units
        if attention == "dot" and units != self.encoder.width:
            raise InputError(
                f"The `attention` 'dot' needs a memory as wide as `units` ({units}), but this "
                f"model's is {self.encoder.width} wide. Choose 'general', or the model 'luong'."
            )
        if plan.order and attention:
            score = _named_attention(attention, units)
            self.decoder = AttentionDecoder(cell, score, plan.order, name="decoder")
        else:
            self.decoder = ContextDecoder(cell, plan.readout == "maxout", name="decoder")
        self.decoder.build(
            (None, None, self.embedding.output_dim), (None, None, self.encoder.width)
        )
        count = len(keras.tree.flatten(cell.state_size)) if plan.has_bridge else 0
        shape = (None, self.encoder.stack[-1].directions()[-1].units)
        self.bridges = [built(keras.layers.Dense(units, "tanh"), shape) for _ in range(count)]

    def _build_output(self, size: int, units: int, embedding_size: int) -> None:
        width, readout = self.decoder.output_size, self.design.readout
        if readout == "maxout":
            shape = (None, width + embedding_size)
            self.deep_output = built(keras.layers.Dense(units // 2 * 2), shape)
            width = units // 2
        if readout == "tied":
            self.deep_output = built(keras.layers.Dense(embedding_size), (None, width))
            self.norm = built(keras.layers.LayerNormalization(), (None, None, embedding_size))
        else:
            initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
            self.output_vectors = self.add_weight((size, width), initializer, name="output_vectors")
        self.output_bias = self.add_weight((size,), "zeros", name="output_bias")

    def output_weights(self) -> tuple[Tensor, Tensor]:
        """Gives the output layer, which turns `features` into logits.

        Returns:
            A tuple of the token vectors, of shape `[target_size, n]`, and the biases, of shape
                `[target_size]`.
        """
        is_tied = self.design.readout == "tied"
        weights = self.embedding.embeddings if is_tied else self.output_vectors, self.output_bias
        return ops.cast(weights[0], self.compute_dtype), ops.cast(weights[1], self.compute_dtype)

    def features(self, source: Tensor, previous: Tensor, training: bool = False) -> Tensor:
        """Runs the model up to its output layer, which a loss can then skip for padded steps.

        Args:
            source: Integer tensor of shape `[batch, slots]`, the source ids.
            previous: Integer tensor of shape `[batch, steps]`, the id before each target token.
            training: Whether to apply dropout. Defaults to `False`.

        Returns:
            The inputs of the output layer, of shape `[batch, steps, n]`.
        """
        return self.decode(source, previous, training)[0]

    def decode(
        self, source: Tensor, previous: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Computes `features`, together with the attention weights that copying needs.

        Args:
            source: Integer tensor of shape `[batch, slots]`, the source ids.
            previous: Integer tensor of shape `[batch, steps]`, the id before each target token.
            training: Whether to apply dropout. Defaults to `False`.

        Returns:
            A tuple of the features, of shape `[batch, steps, n]`, and the weights, of shape
                `[batch, steps, slots]`. The weights are `None` unless `use_copying=True`.
        """
        memory, mask, state = self._encode(source, training)
        words = self._embed(previous, training)
        options = {"memory_mask": mask, "initial_state": state, "training": training}
        if self.pointer:
            outputs, weights = self.decoder(words, memory, return_attention_scores=True, **options)
        else:
            outputs, weights = self.decoder(words, memory, **options), None
        return self._read_out(outputs, words, training), weights

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        source, (kernel, bias) = ops.cast(inputs["source"], "int32"), self._output_layer()
        features, weights = self.decode(source, inputs["previous"], training)
        logits = ops.matmul(features, kernel) + bias
        return self.pointer(logits, features, source, weights) if self.pointer else logits

    def _output_layer(self) -> tuple[Tensor, Tensor]:
        """Its kernel and bias. Padding these for the extra ids saves a pass over the logits."""
        vectors, bias = self.output_weights()
        if self.pointer:
            vectors = ops.pad(vectors, [(0, NUM_EXTRA_IDS), (0, 0)])
            bias = ops.pad(bias, [(0, NUM_EXTRA_IDS)], constant_values=NEVER)
        return ops.transpose(vectors), bias

    def compute_mask(self, inputs: dict[str, Tensor], mask: Any = None) -> Tensor:
        return ops.not_equal(inputs["previous"], 0)

    def attention(self, source: Tensor, previous: Tensor) -> Tensor:
        """Computes the attention weights with which each target token is predicted.

        The design must have attention.

        Args:
            source: Integer tensor of shape `[batch, slots]`, the source ids.
            previous: Integer tensor of shape `[batch, steps]`, the id before each target token.

        Returns:
            The weights, of shape `[batch, steps, slots]`.
        """
        if not self.design.order:
            raise InputError(f"The model {self._arguments['design']!r} has no attention to show.")
        memory, mask, state = self._encode(source, False)
        words = self._embed(previous, False)
        return self.decoder(words, memory, mask, state, return_attention_scores=True)[1]

    def start(self, source: Tensor) -> tuple[BoundStep, Tensors]:
        """Encodes the source, and prepares to decode it with `keras_attnmem.search`.

        Args:
            source: Integer tensor of shape `[batch, slots]`, the source ids.

        Returns:
            A tuple of the step function and the initial state. `step(ids, state)` returns the
                log-probabilities of the next token and the next state. The first tensor of a state
                holds the attention weights of the step that produced it.
        """
        encoded, (kernel, bias) = self._encode(source, False), self._output_layer()

        def bind(source: Tensor, *encoded: Any) -> Step:
            advance, _ = self.decoder.start(*encoded)

            def step(ids: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
                words = self._embed(ids, False)
                outputs, state = advance(words, state)
                features = self._read_out(outputs[:, None], words[:, None], False)[:, 0]
                logits = ops.add(ops.matmul(features, kernel), bias)  # Unlike `+`, this is fused.
                if self.pointer:
                    return self.pointer(logits, features, source, state[0]), state
                return logits, state

            return step

        step = BoundStep(bind, source, *encoded, from_logits=not self.pointer)
        return step, self.decoder.start(*encoded)[1]

    def summarize(self, source: Tensor, training: bool = False) -> Tensor:
        """Encodes each source as one vector, the encoder's final output.

        In the design `cho`, `features` and `start` accept these vectors, or mixtures of them, in
        place of the source ids.

        Args:
            source: Integer tensor of shape `[batch, slots]`, the source ids.
            training: Whether to apply dropout. Defaults to `False`.

        Returns:
            A tensor of shape `[batch, units]`. In the default design its size is half of
                `embedding_size`, rounded up.
        """
        return self.encoder(source, training=training)[1][0]

    def _encode(self, source: Tensor, training: bool) -> tuple[Tensor, Tensor | None, Tensors]:
        is_summary = "float" in ops.dtype(source)
        if is_summary:
            memory, last = None, [source]
        else:
            memory, last = self.encoder(self.without_extra_ids(source), training=training)
        state = [bridge(last[0]) for bridge in self.bridges] or last
        return (memory, source > 0, state) if self.design.order else (last[0][:, None], None, state)

    def without_extra_ids(self, ids: Tensor) -> Tensor:
        """Replaces the ids that can only be copied with id 1, the unknown token.

        Args:
            ids: Integer tensor of any shape.

        Returns:
            A tensor of the same shape, which is `ids` itself unless `use_copying=True`.
        """
        return ops.where(ids < self.embedding.input_dim, ids, UNKNOWN_ID) if self.pointer else ids

    def _embed(self, ids: Tensor, training: bool) -> Tensor:
        vectors = self.embedding(self.without_extra_ids(ids)) * self.embedding.output_dim**0.5
        return self.dropout(vectors, training=training)

    def _read_out(self, outputs: Tensor, words: Tensor, training: bool) -> Tensor:
        outputs = self.dropout(outputs, training=training)
        if self.design.readout == "maxout":
            joined = self.deep_output(ops.concatenate([outputs, words], axis=-1))
            return ops.maximum(*ops.split(joined, 2, axis=-1))
        return self.norm(self.deep_output(outputs)) if self.design.readout == "tied" else outputs

    def get_config(self) -> dict[str, Any]:
        return {**keras.Layer.get_config(self), **self._arguments}


def _named_attention(name: str, units: int) -> Attention:
    match name:
        case "additive":
            return BahdanauAttention(units)
        case "local-m":
            return LocalAttention("monotonic", score="concat")
        case "local-p":
            return LocalAttention("predictive", score="concat")
        case "location":
            return LocationSensitiveAttention(units)
        case "coverage":
            return CoverageAttention(units)
        case "multi-head":
            return MultiHeadAttention(4, max(units // 4, 1))
    return LuongAttention(name)
