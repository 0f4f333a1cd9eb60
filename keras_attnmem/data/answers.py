"""Questions with several accepted answers, and how SQuAD scores a reply to them."""

import collections
import re
import string
from collections.abc import Sequence

MIN_F1 = 0.5
"""A span of prose counts as right from this F1 on, since people also differ on where it ends."""
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Answer(str):
    """The first accepted answer, which knows them all.

    Attributes:
        starts: for each accepted text, about where it starts in the story, in characters.
    """

    starts: dict[str, int]

    def __new__(cls, text: str, starts: dict[str, int] | None = None) -> "Answer":
        answer = super().__new__(cls, text)
        answer.starts = starts or {text: 0}
        return answer


def accepted(answer: str) -> list[str]:
    """The texts that are right. Where the story does not say, that is the empty one."""
    return list(answer.starts) if isinstance(answer, Answer) else [answer]


def places_in(story: str, answer: str) -> list[tuple[int, int]]:
    """The start and the end of each accepted text that `story` holds, whatever its case. Of
    several places it takes the nearest to the stated one, and whole words before parts."""
    places = []
    for text, start in (answer.starts if isinstance(answer, Answer) else {answer: 0}).items():
        whole, part = rf"(?<!\w){re.escape(text)}(?!\w)", re.escape(text)
        found = list(re.finditer(whole, story, re.I)) or list(re.finditer(part, story, re.I))
        if text and found:
            places.append(min(found, key=lambda match: abs(match.start() - start)).span())
    return places


def scored_words(text: str) -> list[str]:
    """In lower case, without punctuation or English articles (Rajpurkar et al. 2016)."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def _is_exact(reply: str, text: str) -> bool:
    """An answer such as "A" has no word that is scored, and is still not the lack of one."""
    return (scored_words(reply) or reply.lower()) == (scored_words(text) or text.lower())


def f1_score(reply: str, answer: str) -> float:
    """The harmonic mean of the words' precision and recall, for the nearest accepted text."""

    def against(text: str) -> float:
        given, right = (collections.Counter(scored_words(x)) for x in (reply, text))
        if not given or not right:
            return float(_is_exact(reply, text))
        return 2 * (given & right).total() / (given.total() + right.total())

    return max(map(against, accepted(answer)))


def are_near(replies: Sequence[str], answers: Sequence[str]) -> list[bool]:
    """Whether each reply has `MIN_F1`."""
    return [f1_score(*pair) >= MIN_F1 for pair in zip(replies, answers, strict=True)]


def squad_scores(replies: Sequence[str], answers: Sequence[str]) -> dict[str, float]:
    """Exact match and F1, from 0 to 100."""
    pairs = list(zip(replies, answers, strict=True))
    exact = sum(any(_is_exact(x, text) for text in accepted(answer)) for x, answer in pairs)
    f1 = sum(f1_score(*pair) for pair in pairs)
    return {"exact_match": 100 * exact / len(pairs), "f1": 100 * f1 / len(pairs)}
