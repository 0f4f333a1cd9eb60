"""The cross-entropy of tokens, with few passes over the tokens × vocabulary matrix."""

from collections.abc import Callable

import tensorflow as tf

from keras_attnmem.layers.attention.pointer_generator import NEVER
from keras_attnmem.models import EncoderDecoder
from keras_attnmem.text.subwords import previous_ids


def target_losses(
    network: EncoderDecoder,
    source: tf.Tensor,
    target: tf.Tensor,
    smoothing: float = 0,
    training: bool = False,
) -> tf.Tensor:
    """The loss of each token of `target` that is not padding, row after row."""
    features, weights = network.decode(source, previous_ids(target), training)
    places = tf.where(target > 0)
    real, ids = tf.gather_nd(features, places), tf.gather_nd(target, places)
    (vectors, bias), known = network.output_weights(), network.without_extra_ids(ids)
    losses = token_losses(real, vectors, bias, known, smoothing)
    if network.pointer is None or weights is None:
        return losses

    # The label's share of the loss becomes that of the mixture. The smoothed share stays.
    def logits(vectors: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reduce_sum(real * vectors, axis=-1) + bias, tf.float32)

    label = logits(tf.gather(vectors, known), tf.gather(bias, known))
    mean = logits(tf.reduce_mean(vectors, axis=0), tf.reduce_mean(bias))
    written = smoothing * (label - mean) - losses
    holds_label = tf.cast(target[:, :, None] == source[:, None], weights.dtype)
    copied = tf.gather_nd(tf.reduce_sum(weights * holds_label, axis=-1), places)
    mixed = network.pointer.mix(tf.where(ids == known, written, NEVER), real, copied)
    return losses + (1 - smoothing) * (written - mixed)


def token_losses(
    features: tf.Tensor, vectors: tf.Tensor, bias: tf.Tensor, ids: tf.Tensor, smoothing: float = 0
) -> tf.Tensor:
    """-log softmax(features vectorsᵀ + bias) at `ids`, `[tokens]`, with label smoothing.

    The loss is the logarithm of the softmax's sum, less the logit of the smoothed label. Only the
    first term needs the whole matrix.
    """
    # The bias joins the product as one more column, which saves two passes.
    features = tf.pad(tf.cast(features, tf.float32), [[0, 0], [0, 1]], constant_values=1)
    vectors = tf.cast(tf.concat([vectors, bias[:, None]], axis=1), tf.float32)

    @tf.custom_gradient
    def losses(features: tf.Tensor, vectors: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        logits = tf.matmul(features, vectors, transpose_b=True)
        top = tf.reduce_max(logits, axis=-1, keepdims=True)
        shares = tf.exp(logits - top)
        totals = tf.reduce_sum(shares, axis=-1, keepdims=True)
        label = tf.gather(vectors, ids)
        if smoothing:
            label += smoothing * (tf.reduce_mean(vectors, axis=0) - label)

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            # The softmax's division is applied to the narrow factors, and not to `shares`.
            upstream, size = tf.convert_to_tensor(upstream)[:, None], tf.shape(vectors)[0]
            weighted = features * upstream
            d_vectors = tf.matmul(shares, weighted / totals, transpose_a=True)
            if smoothing:
                d_vectors -= smoothing / tf.cast(size, tf.float32) * tf.reduce_sum(weighted, axis=0)
            d_vectors = tf.tensor_scatter_nd_sub(
                d_vectors, ids[:, None], (1 - smoothing) * weighted
            )
            return [(tf.matmul(shares, vectors) / totals - label) * upstream, d_vectors]

        return (top + tf.math.log(totals))[:, 0] - tf.reduce_sum(features * label, -1), gradient

    return losses(features, vectors)
