"""Users' text, made safe to show."""

import re

_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_FORMULA = re.compile(r"'*\s*[=+@-]")


def guarded(text: str) -> str:
    """`text` after an apostrophe, if a spreadsheet would take it for a formula, or `unguarded`
    would take one away."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The text that `guarded` was given."""
    return text.removeprefix("'") if _FORMULA.match(text) else text


def printable(text: str) -> str:
    """`text` with the characters that would steer a terminal, or break XML, spelled out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
