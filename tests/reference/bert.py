"""BERT (Devlin et al. 2019) in NumPy, for one text."""

import math

import numpy as np


def states(ids, weights, num_layers, num_heads, segments=0, first_position=0):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids].astype(float)
    x += weights["embeddings.position_embeddings.weight"][first_position:][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][segments], "embeddings")
    for layer in (f"encoder.layer.{i}" for i in range(num_layers)):
        parts = (dense(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value"))
        heads = []
        for q, k, v in zip(*(np.split(part, num_heads, axis=1) for part in parts), strict=True):
            p = np.exp(q @ k.T / math.sqrt(q.shape[1]))
            heads.append(p / p.sum(axis=1, keepdims=True) @ v)
        mixed = dense(np.hstack(heads), f"{layer}.attention.output.dense")
        x = norm(x + mixed, f"{layer}.attention.output")
        inner = dense(x, f"{layer}.intermediate.dense")
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(x + dense(inner, f"{layer}.output.dense"), f"{layer}.output")
    return x
