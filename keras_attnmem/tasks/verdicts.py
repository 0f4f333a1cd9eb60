"""The line that ends a training, on how good the model is."""

UNMEASURED = (
    "Without data that is sure to have been held out, it is not known how good the model is. "
    "Measure it with `evaluate`, on examples that it has not seen."
)
POOR_ACCURACY = 0.5


def verdict(finding: str, is_poor: bool) -> str:
    """`finding`, which goes on from the words "On held-out data"."""
    advice = " That is too poor to use: it needs more data, or more training." if is_poor else ""
    return f"On held-out data, {finding}.{advice}"


def of_accuracy(accuracy: float | None, what: str = "examples") -> str:
    """For a model whose results are right or wrong."""
    if accuracy is None:
        return UNMEASURED
    return verdict(f"it gets {accuracy:.1%} of the {what} right", accuracy < POOR_ACCURACY)
