"""The line that says what was read from a file, so that a misreading shows at once."""

import logging

_SHOWN_CHARACTERS = 100


def log_reading(log: logging.Logger, kind: str, source: object, count: int, *first: str) -> None:
    """Logs that `source` held `count` examples of a `kind`, and the fields of the `first`."""
    log.info(f"{kind} read from {source}: {count:,}. The first: {' → '.join(map(_shown, first))}")


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
