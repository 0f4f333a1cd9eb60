"""Sparse matrices, which of the back ends only TensorFlow has in this form."""

import tensorflow as tf


def retain(matrix: tf.SparseTensor, is_kept: tf.Tensor) -> tf.SparseTensor:
    """`matrix` with those of its `values` for which `is_kept` is True."""
    return tf.sparse.retain(matrix, is_kept)


def unit_product(matrix: tf.SparseTensor, dense: tf.Tensor) -> tf.Tensor:
    """matrix @ dense, with each row scaled to length 1."""
    return tf.math.l2_normalize(tf.sparse.sparse_dense_matmul(matrix, dense), axis=1)
