"""The DNC's temporal links: the order in which slots were written."""

from keras_attnmem.backend.fused.compiling import equation
from keras_attnmem.backend.fused.matrices import (
    ONE,
    ZERO,
    Array,
    add_product,
    add_product_transposed,
    dot,
    zeros,
)


@equation
def update_links(links: Array, precedence: Array, weights: Array) -> None:
    """L_ij = (1 - w_i - w_j) L_ij + w_i p_j with a zero diagonal, in place."""
    for i in range(len(links)):
        w_i = weights[0, i]
        for j in range(len(links)):
            links[i, j] = (ONE - w_i - weights[0, j]) * links[i, j] + w_i * precedence[0, j]
        links[i, i] = ZERO


@equation
def update_links_gradient(
    d: Array, links: Array, precedence: Array, weights: Array, d_precedence: Array, d_weights: Array
) -> None:
    """Turns `d` into the gradient of `links`, which are those before."""
    for i in range(len(links)):
        d[i, i] = ZERO
        w_i, d_w_i = weights[0, i], ZERO
        for j in range(len(links)):
            d_link, link = d[i, j], links[i, j]
            d_w_i += d_link * (precedence[0, j] - link)
            d_weights[0, j] -= d_link * link
            d_precedence[0, j] += d_link * w_i
            d[i, j] = d_link * (ONE - w_i - weights[0, j])
        d_weights[0, i] += d_w_i


@equation
def update_precedence(new: Array, precedence: Array, weights: Array) -> None:
    """p = (1 - Σ w) p + w."""
    kept = ONE - weights.sum()
    for n in range(precedence.shape[1]):
        new[0, n] = kept * precedence[0, n] + weights[0, n]


@equation
def update_precedence_gradient(
    d: Array, precedence: Array, weights: Array, d_precedence: Array, d_weights: Array
) -> None:
    """Of `update_precedence`."""
    kept, d_kept = ONE - weights.sum(), dot(d[0], precedence[0])
    for n in range(precedence.shape[1]):
        d_precedence[0, n] += kept * d[0, n]
        d_weights[0, n] += d[0, n] - d_kept


@equation
def follow_links(links: Array, read_weights: Array) -> tuple[Array, Array]:
    """The backward weighting Lᵀw and the forward weighting Lw."""
    heads, slots = read_weights.shape
    backward, forward = zeros(heads, slots), zeros(heads, slots)
    add_product(backward, read_weights, links)
    add_product_transposed(forward, read_weights, links)
    return backward, forward


@equation
def follow_links_gradient(
    d_backward: Array, d_forward: Array, links: Array, weights: Array, d_links: Array, d_w: Array
) -> None:
    """Of `follow_links`."""
    add_product(d_links, weights.T, d_backward)
    add_product(d_links, d_forward.T, weights)
    add_product_transposed(d_w, d_backward, links)
    add_product(d_w, d_forward, links)
