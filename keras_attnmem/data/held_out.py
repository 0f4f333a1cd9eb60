"""Holding out part of the training data, when no validation data is given."""

import collections
import logging
import re
from collections.abc import Hashable, Sequence, Sized
from typing import TypeVar

import numpy as np

MIN_ITEMS = 50
"""Fewer cannot spare any."""
MAX_HELD_OUT_LINES = 3000
_MIN_TEXT_CHARACTERS = 10_000

Item = TypeVar("Item")
Items = TypeVar("Items", bound=Sized)


def hold_out(
    items: Sequence[Item],
    seed: int | None,
    *,
    groups: Sequence[Hashable] | None = None,
    labels: Sequence[Hashable] | None = None,
    limit: int | None = None,
) -> tuple[list[Item], list[Item]]:
    """The items to train on, and about a tenth to validate on, each in the order drawn.

    Args:
        seed: of the draw. With None, items are drawn from the last to the first.
        groups: each item's group, such as its story. A group is held out whole or not at all, so
            it can take the share up to a fifth.
        labels: each item's class. Training keeps two items of each.
        limit: the most to hold out.
    """
    members = collections.defaultdict(list)
    for row, group in enumerate(groups or range(len(items))):
        members[group].append(row)
    parts = list(members.values())
    if seed is None:
        parts.reverse()
    else:
        parts = [parts[i] for i in np.random.default_rng(seed).permutation(len(parts))]

    wanted = min(len(items) // 10, limit or len(items)) if len(items) >= MIN_ITEMS else 0
    left = collections.Counter(labels or ())
    train: list[Item] = []
    valid: list[Item] = []
    for rows in parts:
        is_held = len(valid) < wanted and len(valid) + len(rows) <= 2 * wanted
        if is_held and labels:
            taken = collections.Counter(labels[row] for row in rows)
            is_held = all(left[label] - count >= 2 for label, count in taken.items())
            if is_held:
                left.subtract(taken)
        (valid if is_held else train).extend(items[row] for row in rows)
    if groups and len(valid) < wanted / 2:
        logging.getLogger(__name__).warning(
            f"Only {len(valid)} of the {len(items):,} examples could be held out, since stories "
            f"and dialogs are held out whole, and there are {len(parts)}. Give validation data."
        )
    return train, valid


def hold_out_text(lines: list[str]) -> tuple[list[str], list[str]]:
    """`hold_out` of running text, from its end. Of a few long lines, the tenth is cut off at a
    space."""
    train, valid = hold_out(lines, None, limit=MAX_HELD_OUT_LINES)
    if valid:
        return train[::-1], valid[::-1]
    text = "\n".join(lines).strip()
    if len(text) < _MIN_TEXT_CHARACTERS:
        return lines, []
    cut = len(text) * 9 // 10
    if space := re.search(r"\s\S", text[cut : cut + 100]):
        cut += space.start()
    return text[:cut].strip().split("\n"), text[cut:].strip().split("\n")


def validation_set(train: Items, valid: Items) -> Items:
    """`valid`, or if nothing could be held out, `train` with a warning."""
    if len(valid):
        return valid
    logging.getLogger(__name__).warning(
        "There is too little data to hold any out, so the validation figures are those of "
        "the training data. Give validation data to measure properly."
    )
    return train
