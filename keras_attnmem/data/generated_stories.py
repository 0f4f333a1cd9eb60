"""Invented stories in the manner of bAbI, for the demo, the examples and tests."""

import random

from keras_attnmem import checks
from keras_attnmem.data.stories import Example

PEOPLE = ("Ada", "Bruno", "Chen", "Zoë")
PLACES = ("attic", "café", "cellar", "garden", "kitchen", "music room")
THINGS = ("key", "lamp", "map", "violin")
MOVES = ("went to", "moved to", "walked to")
TAKES = ("took", "picked up")


def generate_stories(count: int, seed: int = 0) -> list[Example]:
    """Generates stories in the manner of bAbI, to try a `QuestionAnswerer` on.

    A story has two to eight sentences. "Where is Ada?" rests on one fact. "Where is the key?"
    rests on two: who took it, and where that person is now.

    Args:
        count: Number of stories. Each has one question.
        seed: Random seed. The same seed gives the same stories. Defaults to `0`.

    Returns:
        A list of `count` `Example`s, whose `support` names the facts.

    Example:

        >>> example = keras_attnmem.data.generate_stories(100)[0]
        >>> example.question, example.answer
        ('Where is the violin?', 'kitchen')
    """
    rng = random.Random(seed)
    return [_story(rng) for _ in range(checks.integer("count", count))]


def _story(rng: random.Random) -> Example:
    sentences: list[str] = []
    places: dict[str, tuple[str, int]] = {}
    holders: dict[str, tuple[str, int]] = {}
    for line in range(rng.randint(2, 8)):
        person, thing, place = rng.choice(PEOPLE), rng.choice(THINGS), rng.choice(PLACES)
        if person in places and thing not in holders and rng.random() < 0.7:
            sentences.append(f"{person} {rng.choice(TAKES)} the {thing}.")
            holders[thing] = person, line
        else:
            sentences.append(f"{person} {rng.choice(MOVES)} the {place}.")
            places[person] = place, line
    story = "\n".join(sentences)
    if holders and rng.random() < 0.6:
        thing, (person, taken) = rng.choice(list(holders.items()))
        place, moved = places[person]
        return Example(story, f"Where is the {thing}?", place, (taken, moved))
    person, (place, moved) = rng.choice(list(places.items()))
    return Example(story, f"Where is {person}?", place, (moved,))
