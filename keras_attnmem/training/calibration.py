"""Fitting a confidence to how often held-out answers were right."""

from typing import Any

import numpy as np

LEAST_SLOPE = 0.2


def platt_scaling(log_odds: np.ndarray, is_right: np.ndarray) -> list[float]:
    """a and b of σ(a + b × log-odds), with a pull to no change. However few the examples, the
    order of the confidences stays."""
    evidence = np.stack([np.ones_like(log_odds), log_odds], axis=1)
    fitted = logistic_regression(evidence, is_right, [0, 1], 1.0)
    if fitted[1] >= LEAST_SLOPE:
        return fitted
    mean = float(log_odds.mean())
    return [fitted[0] + (fitted[1] - LEAST_SLOPE) * mean, LEAST_SLOPE]


def logistic_regression(
    x: np.ndarray, y: np.ndarray, prior: Any, pull: float, offset: Any = 0.0
) -> list[float]:
    """The coefficients β, by Newton's method, with a penalty of `pull` × |β − prior|² / 2.
    `offset` is added to each row's log-odds."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(30):
        chances = 1 / (1 + np.exp(-x @ coefficients - offset))
        slope = x.T @ (chances - y) + pull * (coefficients - prior)
        curvature = x.T * (chances * (1 - chances)) @ x + pull * np.eye(x.shape[1])
        coefficients -= np.linalg.solve(curvature, slope)
    return coefficients.tolist()
