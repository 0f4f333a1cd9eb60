"""The DNC's temporal links: the order in which slots were written."""

from keras import ops

from keras_attnmem.ops.addressing import read
from keras_attnmem.tensors import Tensor


def update_links(links: Tensor, precedence: Tensor, write_weights: Tensor) -> Tensor:
    """Records a write in the temporal link matrix: L_ij = (1 - w_i - w_j) L_ij + w_i p_j.

    L_ij is the degree to which slot i was written right after slot j. The diagonal stays zero.

    Args:
        links: Tensor of shape `[batch, slots, slots]`, the previous link matrix L.
        precedence: Tensor of shape `[batch, slots]`, the precedence p from before this write.
        write_weights: Tensor of shape `[batch, slots]`, this step's write weighting w.

    Returns:
        The new link matrix, of shape `[batch, slots, slots]`.

    Example:

        >>> precedence, written = ops.array([[1.0, 0.0]]), ops.array([[0.0, 1.0]])
        >>> links = keras_attnmem.ops.update_links(ops.zeros((1, 2, 2)), precedence, written)
        >>> print(ops.convert_to_numpy(links))
        [[[0. 0.]
          [1. 0.]]]
    """
    w_i, w_j = write_weights[:, :, None], write_weights[:, None, :]
    p_j = precedence[:, None, :]
    off_diagonal = 1 - ops.eye(links.shape[-1], dtype=ops.dtype(links))
    # Regrouped so that no op spreads both a row and a column, which is slow outside XLA.
    return ((1 - w_j) * links + w_i * (p_j - links)) * off_diagonal


def update_precedence(precedence: Tensor, write_weights: Tensor) -> Tensor:
    """Updates the degree to which each slot was the last one written: p = (1 - Σ w) p + w.

    Args:
        precedence: Tensor of shape `[batch, slots]`, the previous precedence p.
        write_weights: Tensor of shape `[batch, slots]`, this step's write weighting w.

    Returns:
        The new precedence, of shape `[batch, slots]`.

    Example:

        >>> precedence, written = ops.array([[1.0, 0.0]]), ops.array([[0.0, 0.75]])
        >>> print(ops.convert_to_numpy(keras_attnmem.ops.update_precedence(precedence, written)))
        [[0.25 0.75]]
    """
    return (1 - ops.sum(write_weights, axis=-1, keepdims=True)) * precedence + write_weights


def follow_links(links: Tensor, read_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Moves read weightings one write backward and one write forward along the temporal links.

    Args:
        links: Tensor of shape `[batch, slots, slots]`, the link matrix L.
        read_weights: Tensor of shape `[batch, heads, slots]`, the previous read weightings w.

    Returns:
        A tuple of the backward weightings Lᵀw and the forward weightings Lw, each of shape
            `[batch, heads, slots]`.

    Example:

        >>> links = ops.array([[[0.0, 0.0], [1.0, 0.0]]])  # Slot 1 was written after slot 0.
        >>> backward, forward = keras_attnmem.ops.follow_links(links, ops.array([[[1.0, 0.0]]]))
        >>> print(ops.convert_to_numpy(forward))
        [[[0. 1.]]]
    """
    return ops.matmul(read_weights, links), read(links, read_weights)
