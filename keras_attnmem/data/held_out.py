"""How much of the training data validates, when no validation data is given."""

MIN_ITEMS = 50
"""Fewer cannot spare any."""


def num_held_out(count: int, limit: int | None = None) -> int:
    """A tenth of `count` items, and at most `limit`."""
    return min(count // 10, limit or count) if count >= MIN_ITEMS else 0
