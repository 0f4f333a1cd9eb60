"""Pairs with a made-up name, number or character on both sides, which teach a network to copy.

Real pairs seldom show it: their names are few, and none of their characters is unknown.
"""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Sequence

import regex

from keras_attnmem.data.pairs import Pair

UNKNOWN = "\ue000\ue001\ue002"
"""Characters of Unicode's private use area, which a vocabulary lacks."""
_LITERALS = "\ue003\ue004\ue005"
"""To the network, a literal is one more unknown character."""
_SAMPLE_PAIRS = 10_000
_WORD = regex.compile(r"[\pL\pM\pN]+")


def with_unknown_character(pair: Pair, rng: random.Random) -> Pair:
    """`pair`, with an unknown character in place of one that both sides have equally often."""
    source, target = pair[:2]
    shared = [c for c in source if c.isalpha() and source.count(c) == target.count(c)]
    if not shared:
        return Pair(source, target)
    old = rng.choice(shared)
    return Pair(source.replace(old, UNKNOWN[0]), target.replace(old, UNKNOWN[0]))


class MadeUpWords:
    """Puts a word into both sides of a pair like those of `pairs`.

    It makes no names if the two sides differ in script, and no numbers if the targets spell theirs
    out, since those are then not to be copied.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        sample = pairs[:: 1 + len(pairs) // _SAMPLE_PAIRS]
        sides = [" ".join(pair[side] for pair in sample).lower() for side in (0, 1)]
        self._words = sorted({w for side in sides for w in _WORD.findall(side) if w.isalpha()})
        self._letters = sorted(set("".join(self._words)))
        self._dictionary = _dictionary(sample)
        letters = [Counter(filter(str.isalpha, side)) for side in sides]
        shared = sum(
            min(side[letter] / side.total() for side in letters)
            for letter in letters[0] & letters[1]
        )
        source_digits, target_digits = (sum(map(str.isdigit, side)) for side in sides)
        self._makers = [self._symbols]
        self._makers += [self._names] * 6 if shared > 0.3 else []
        self._makers += [self._number] * 3 if target_digits >= source_digits / 2 else []

    def __call__(self, pair: Pair, rng: random.Random) -> Pair:
        pair = self._insert(rng.choice(self._makers)(rng), pair, rng)
        for symbol in _LITERALS[: rng.choice([0, 0, 0, 1, 1, 2, 3])]:
            change = rng.choice([self._insert, self._replace, self._enclose])
            pair = change(symbol, pair, rng)
        return pair

    def _replace(self, new: str, pair: Pair, rng: random.Random) -> Pair:
        """As a placeholder stands for a word."""
        return self._rewrite(lambda word: new, pair, rng)

    def _enclose(self, new: str, pair: Pair, rng: random.Random) -> Pair:
        """As tags stand around a word."""
        return self._rewrite(lambda word: f"{new} {word} {new}{UNKNOWN[0]}", pair, rng)

    def _rewrite(self, change: Callable[[str], str], pair: Pair, rng: random.Random) -> Pair:
        if not (anchors := self._anchors(pair)):
            return pair
        words = rng.choice(anchors)
        return Pair(*(w.string[: w.start()] + change(w[0]) + w.string[w.end() :] for w in words))

    def _insert(self, new: str, pair: Pair, rng: random.Random) -> Pair:
        anchors = self._anchors(pair)
        if anchors and rng.random() < 0.8:
            words = rng.choice(anchors)
            forms = ["{before}{new}", "{before}{word} {new}", "{before}{new} {word}"]
            before = [word.string[: word.start()] for word in words]
            if max(map(len, before)) < 12 and before[0].count(" ") == before[1].count(" "):
                forms += ["{new}"]  # It stands for the whole subject.
            form = rng.choice(forms)
            source, target = (
                form.format(before=start, word=word[0], new=new) + word.string[word.end() :]
                for start, word in zip(before, words, strict=True)
            )
            return Pair(source, target)
        form = rng.choice(
            ["{new} {text}{end}", "{new}: {text}{end}", "{new}, {text}{end}", "{text}{end} {new}"]
            + ["{text} {new}{end}", "{text}, {new}{end}", "{text} ({new}){end}"]
        )
        texts = [side.rstrip(".!?。 ") for side in pair[:2]]
        source, target = (
            form.format(new=new, text=text, end=side[len(text) :])
            for side, text in zip(pair, texts, strict=False)
        )
        return Pair(source, target)

    def _anchors(self, pair: Pair) -> list[tuple[regex.Match, regex.Match]]:
        """The words of the source and of the target that translate each other."""
        source, target = map(_single_words, pair[:2])
        return [
            (match, target[other])
            for word, match in source.items()
            for other in (word, *self._dictionary.get(word, ()))
            if other in target
        ]

    def _names(self, rng: random.Random) -> str:
        return " ".join(self._name(rng) for _ in range(rng.choice([1, 1, 1, 2])))

    def _name(self, rng: random.Random) -> str:
        """Parts of real words, now and then with an odd letter, a hyphen or an inner capital."""
        parts = []
        for word in rng.choices(self._words, k=rng.choice([2, 2, 3])):
            start = rng.choice([0, rng.randrange(len(word))])
            parts.append(word[start : start + rng.randint(1, 5)])
        for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
            odd = rng.choice([UNKNOWN, self._letters, self._letters])
            parts.insert(rng.randint(0, len(parts)), rng.choice(odd))
        if rng.random() < 0.08:
            parts[-1] = rng.choice(["-", "-", "'", ""]) + parts[-1].capitalize()
        name = "".join(parts)
        return name.upper() if rng.random() < 0.04 else name[0].upper() + name[1:]

    def _number(self, rng: random.Random) -> str:
        digits = "".join(rng.choices("0123456789", k=rng.choice([2, 3, 3, 4, 4, 5, 6, 7])))
        if rng.random() < 0.25:
            place, mark = rng.randrange(1, len(digits)), rng.choice(".,:-/")
            return digits[:place] + mark + digits[place:]
        return rng.choice("ABCKXZ#") + digits if rng.random() < 0.1 else digits

    def _symbols(self, rng: random.Random) -> str:
        return " ".join(rng.choices(UNKNOWN, k=rng.choice([1, 1, 2])))


def _single_words(text: str) -> dict[str, regex.Match]:
    """The words that occur once, in lower case."""
    matches = list(_WORD.finditer(text))
    counts = Counter(match[0].lower() for match in matches)
    return {match[0].lower(): match for match in matches if counts[match[0].lower()] == 1}


def _dictionary(pairs: Sequence[Pair]) -> dict[str, list[str]]:
    """For a source word, the target words with which its Dice coefficient is over a half."""
    sources, targets, both = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for pair in pairs:
        source, target = (list(_single_words(side))[:30] for side in pair[:2])
        sources.update(source)
        targets.update(target)
        both.update(itertools.product(source, target))
    found: dict[str, list[str]] = {}
    for (word, other), count in both.items():
        if count >= 3 and 4 * count > sources[word] + targets[other]:
            found.setdefault(word, []).append(other)
    return found
