"""Optimisers as several tasks set them up."""

import keras


def muon(learning_rate: float, clipnorm: float, weight_decay: float | None) -> keras.Optimizer:
    """Muon (Jordan et al. 2024) for the matrices, and Adam for embeddings and vectors."""
    return keras.optimizers.Muon(
        learning_rate,
        momentum=0.9,
        global_clipnorm=clipnorm,
        weight_decay=weight_decay,
        adam_weight_decay=weight_decay,
    )
