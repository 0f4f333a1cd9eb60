"""Generated dialogs at a ticket office, for trials and tests."""

from collections.abc import Sequence

import numpy as np

from keras_attnmem import checks
from keras_attnmem.data.dialogs import Turn


def generate_dialogs(count: int, cities: Sequence[str], seed: int = 0) -> list[Turn]:
    """Generates dialogs at a ticket office, to try a `DialogAgent` on.

    A traveller names a city, and may then change it. Each dialog ends with the response
    `Booked to CITY.`

    Args:
        count: Number of dialogs. Each has three to five turns.
        cities: The names of the cities to draw from.
        seed: Random seed. The same seed gives the same dialogs. Defaults to `0`.

    Returns:
        A list of `Turn`s, one dialog after the other.

    Example:

        >>> turns = keras_attnmem.data.generate_dialogs(1, ["Rome"])
        >>> turns[1].message, turns[-1].response
        ('To Rome, please.', 'Booked to Rome.')
    """
    rng, turns = np.random.default_rng(seed), []
    for _ in range(checks.integer("count", count)):
        named = rng.choice(cities, rng.integers(1, 4))
        script = [
            (str(rng.choice(["Hello.", "Good morning."])), "Where to?"),
            (f"To {named[0]}, please.", "Anything else?"),
            *((f"Make that {city}.", "Anything else?") for city in named[1:]),
            (str(rng.choice(["No.", "That is all."])), f"Booked to {named[-1]}."),
        ]
        for index, (message, response) in enumerate(script):
            history = "\n".join(map("\t".join, script[:index]))
            turns.append(Turn(history, message, response, index == 0))
    return turns
