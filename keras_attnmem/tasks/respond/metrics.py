"""How well a responder answers, and tells what it cannot answer."""

from typing import Any

import numpy as np

from keras_attnmem.tasks.declining import Outcomes


def measure(outcomes: Outcomes, threshold: float) -> dict[str, Any]:
    """The metrics that only a responder has."""
    confidence, has_answer = outcomes.confidence, outcomes.has_answer

    def mean(values: np.ndarray) -> float | None:
        return float(np.mean(values[has_answer])) if has_answer.any() else None

    metrics: dict[str, Any] = {
        "accuracy": mean(outcomes.right(threshold)),
        "accuracy_without_threshold": mean(outcomes.right(0)),
        "mean_confidence": mean(confidence),
        "num_examples": int(has_answer.sum()),
        "num_cut": int(outcomes.is_cut[has_answer].sum()),
        "num_declined": int(np.sum(~outcomes.answered(threshold)[has_answer])),
    }
    if not has_answer.all():
        metrics["num_unanswerable"] = int(np.sum(~has_answer))
        if has_answer.any():
            metrics["auroc"] = auroc(confidence[has_answer], confidence[~has_answer])
        metrics["overall_accuracy"] = float(outcomes.right(threshold).mean())
        metrics["recommended_threshold"] = max((t / 10 for t in range(10)), key=outcomes.gain)
    return metrics


def auroc(high: np.ndarray, low: np.ndarray) -> float:
    """The chance that one of `high` is above one of `low`. A tie counts half."""
    below, not_above = (np.searchsorted(np.sort(low), high, side) for side in ("left", "right"))
    return float(np.mean(below + not_above) / 2 / len(low))
