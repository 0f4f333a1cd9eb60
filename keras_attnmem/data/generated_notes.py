"""Delivery notes with questions, whose answers are spans or are missing."""

import random

from keras_attnmem import checks
from keras_attnmem.data.stories import Example

_PEOPLE = "Ada Bob Chen Dara Emil Farah Gus Hana Ivo Jo Kemi Lars".split()
_PLACES = "Luton Leeds Derby York Bath Hull Ely Wells".split() + ["Milton Keynes", "Port Talbot"]
_GOODS = "kettles lamps chairs desks rugs clocks mirrors fans".split()
_NOTES = (
    "{person} delivered {number} {goods} to {place}.",
    "{person} took {number} {goods} to {place} by van.",
    "In {place}, {person} dropped off {number} {goods}.",
    "{number} {goods} reached {place} with {person}.",
)
_QUESTIONS = (
    ("Who went to {place}?", "person"),
    ("Who brought the {goods}?", "person"),
    ("Where did {person} go?", "place"),
    ("How many {goods} were delivered?", "number"),
    ("What did {person} deliver?", "goods"),
)


def generate_notes(count: int, seed: int = 0, has_new_words: bool = False) -> list[Example]:
    """Generates delivery notes with questions, to try a `QuestionAnswerer` on quoted answers.

    A story has one to five notes, and the answer is a span of it. A fifth of the questions ask
    about what the story does not say, and have an empty answer.

    Args:
        count: Number of stories. Each has one question.
        seed: Random seed. The same seed gives the same stories. Defaults to `0`.
        has_new_words: Whether to use names, places and numbers that otherwise never occur, for a
            test of generalisation. Defaults to `False`.

    Returns:
        A list of `count` `Example`s.

    Example:

        >>> examples = keras_attnmem.data.generate_notes(100)
        >>> len(examples), all(example.answer in example.story for example in examples)
        (100, True)
    """
    rng = random.Random(seed)

    def name() -> str:
        syllables = (rng.choice("bdgklmnrstvz") + rng.choice("aeiouë") for _ in range(4))
        return "".join(syllables).title()

    examples = []
    for _ in range(checks.integer("count", count, low=0)):
        size = rng.randint(1, 5) + 1
        columns = {
            "person": rng.sample(_PEOPLE, size),
            "place": rng.sample(_PLACES, size),
            "goods": rng.sample(_GOODS, size),
            "number": list(map(str, rng.sample(range(2, 100), size))),
        }
        if has_new_words:
            columns["person"] = [name() for _ in range(size)]
            columns["place"] = [
                f"{name()} {name()}" if rng.random() < 0.5 else name() for _ in range(size)
            ]
            columns["number"] = list(map(str, rng.sample(range(100, 10_000), size)))
        *told, untold = ({key: values[i] for key, values in columns.items()} for i in range(size))
        story = " ".join(rng.choice(_NOTES).format(**facts) for facts in told)
        asked = untold if rng.random() < 0.2 else rng.choice(told)
        question, key = rng.choice(_QUESTIONS)
        answer = "" if asked is untold else asked[key]
        examples.append(Example(story, question.format(**asked), answer))
    return examples
