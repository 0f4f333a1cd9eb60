"""How well a responder answers, and declines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attnmem.serving.signature import Arrays

THRESHOLDS = np.arange(10) / 10


def measure(rows: Sequence[Arrays], expected: Sequence[str]) -> dict[str, Any]:
    """The metrics of `ResponseGraph.evidence`'s rows. An empty `expected` has no answer."""
    confidence = np.array([row["confidence"] for row in rows])
    chosen = np.array([row["response"] for row in rows], object)
    has_answer, is_right = np.array(list(map(bool, expected))), chosen == np.array(expected, object)
    is_declined = np.array([row["status"].startswith("declined") for row in rows])
    is_cut = np.array([" cut " in row["status"] for row in rows])

    def at(declines: np.ndarray) -> dict[str, float]:
        return {
            "answered": float(np.mean(~declines)),
            "wrong": float(np.mean(~declines & ~is_right)),
            "overall_accuracy": float(np.mean(np.where(declines, ~has_answer, is_right))),
        }

    def mean(values: np.ndarray) -> float | None:
        return float(np.mean(values[has_answer])) if has_answer.any() else None

    table = {f"{t:.1f}": at((confidence < t) | (chosen == "")) for t in THRESHOLDS}
    metrics: dict[str, Any] = {
        "accuracy": mean(is_right & ~is_declined),
        "mean_confidence": mean(confidence),
        "num_examples": int(has_answer.sum()),
        "num_cut": int(is_cut[has_answer].sum()),
        "num_declined": int(is_declined[has_answer].sum()),
    }
    if not has_answer.all():
        metrics["num_unanswerable"] = int(np.sum(~has_answer))
        if has_answer.any():
            metrics["auroc"] = auroc(confidence[has_answer], confidence[~has_answer])
        metrics["overall_accuracy"] = at(is_declined)["overall_accuracy"]
    # Each right answer gains 1, and each wrong one loses 1.
    best = max(table, key=lambda t: round(table[t]["answered"] - 2 * table[t]["wrong"], 9))
    return metrics | {"recommended_threshold": float(best), "thresholds": table}


def auroc(high: np.ndarray, low: np.ndarray) -> float:
    """The chance that one of `high` is above one of `low`. A tie counts half."""
    below, not_above = (np.searchsorted(np.sort(low), high, side) for side in ("left", "right"))
    return float(np.mean(below + not_above) / 2 / len(low))
