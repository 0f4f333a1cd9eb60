"""Generated English phrases with their French, for trials and tests."""

import numpy as np

from keras_attnmem import checks
from keras_attnmem.data.pairs import Pair

_NOUNS = {
    "cat": "le chat",
    "dog": "le chien",
    "horse": "le cheval",
    "bicycle": "le vélo",
    "cow": "la vache",
    "mouse": "la souris",
    "goat": "la chèvre",
    "car": "la voiture",
}
_ADJECTIVES = {
    "": ("", ""),
    "red": ("rouge", "rouge"),
    "black": ("noir", "noire"),
    "white": ("blanc", "blanche"),
    "green": ("vert", "verte"),
}
_VERBS = {"sees": "voit", "follows": "suit", "pushes": "pousse", "avoids": "évite"}


def generate_pairs(count: int, seed: int = 0) -> list[Pair]:
    """Generates short English sentences with their French, to try a `Translator` on.

    The French adjective follows its noun, and agrees with it in gender.

    Args:
        count: Number of pairs.
        seed: Random seed. The same seed gives the same pairs. Defaults to `0`.

    Returns:
        A list of `count` `Pair`s.

    Example:

        >>> keras_attnmem.data.generate_pairs(100)[0].source
        'The black mouse avoids the red horse.'
    """
    rng = np.random.default_rng(seed)

    def pick(words: dict) -> str:
        return list(words)[rng.integers(len(words))]

    def phrase() -> tuple[str, str]:
        noun, adjective = pick(_NOUNS), pick(_ADJECTIVES)
        agreeing = _ADJECTIVES[adjective][_NOUNS[noun].startswith("la")]
        return f"the {adjective} {noun}", f"{_NOUNS[noun]} {agreeing}"

    pairs = []
    for _ in range(checks.integer("count", count)):
        verb = pick(_VERBS)
        sides = zip(phrase(), (verb, _VERBS[verb]), phrase(), strict=True)
        pairs.append(Pair(*(" ".join(" ".join(side).split()).capitalize() + "." for side in sides)))
    return pairs
