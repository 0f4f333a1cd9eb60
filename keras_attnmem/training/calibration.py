"""Fitting a confidence to how often held-out answers were right."""

from typing import Any

import numpy as np


def logistic_regression(x: np.ndarray, y: np.ndarray, prior: Any, pull: float) -> list[float]:
    """The coefficients β, by Newton's method, with a penalty of `pull` × |β − prior|² / 2."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(30):
        chances = 1 / (1 + np.exp(-x @ coefficients))
        slope = x.T @ (chances - y) + pull * (coefficients - prior)
        curvature = x.T * (chances * (1 - chances)) @ x + pull * np.eye(x.shape[1])
        coefficients -= np.linalg.solve(curvature, slope)
    return coefficients.tolist()
