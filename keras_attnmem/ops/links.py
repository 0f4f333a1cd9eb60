"""The DNC's temporal links: the order in which slots were written."""

from keras import ops

from keras_attnmem.ops.addressing import read
from keras_attnmem.tensors import Tensor


def update_links(links: Tensor, precedence: Tensor, write_weights: Tensor) -> Tensor:
    """L_ij = (1 - w_i - w_j) L_ij + w_i p_j with a zero diagonal; `[batch, slots, slots]`.

    `precedence` is that of the step before.
    """
    w_i, w_j = write_weights[:, :, None], write_weights[:, None, :]
    p_j = precedence[:, None, :]
    off_diagonal = 1 - ops.eye(links.shape[-1], dtype=ops.dtype(links))
    # Regrouped so that no op spreads both a row and a column, which is slow outside XLA.
    return ((1 - w_j) * links + w_i * (p_j - links)) * off_diagonal


def update_precedence(precedence: Tensor, write_weights: Tensor) -> Tensor:
    """p = (1 - Σ w) p + w: how far each slot was the last one written; `[batch, slots]`."""
    return (1 - ops.sum(write_weights, axis=-1, keepdims=True)) * precedence + write_weights


def follow_links(links: Tensor, read_weights: Tensor) -> tuple[Tensor, Tensor]:
    """The backward weighting Lᵀw and the forward weighting Lw, each `[batch, heads, slots]`."""
    return ops.matmul(read_weights, links), read(links, read_weights)
