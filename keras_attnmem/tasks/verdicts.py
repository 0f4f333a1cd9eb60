"""The line that ends a training, on how good the model is."""

UNMEASURED = (
    "Without data that is sure to have been held out, it is not known how good the model is. "
    "Measure it with `evaluate`, on examples that it has not seen."
)
POOR_ACCURACY = 0.5
ADVICE = "it needs more data, or more training"


def verdict(finding: str, is_poor: bool, advice: str = ADVICE) -> str:
    """`finding`, which goes on from the words "On held-out data"."""
    warning = f" That is too poor to use: {advice}." if is_poor else ""
    return f"On held-out data, {finding}.{warning}"


def of_accuracy(accuracy: float | None, what: str = "examples") -> str:
    """For a model whose results are right or wrong."""
    if accuracy is None:
        return UNMEASURED
    return verdict(f"it gets {accuracy:.1%} of the {what} right", accuracy < POOR_ACCURACY)
