"""Interpolated modified Kneser-Ney with fixed discounts, straight from its definition."""

from collections import Counter

DISCOUNTS = (0, 0.5, 1, 1.5)


def kneser_ney(sentences, order, vocabulary):
    """Returns p(word, context)."""
    padded = [("<s>", *words, "</s>") for words in sentences]
    grams = Counter(
        s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1)
    )

    def adjusted(gram):
        if len(gram) == order or gram[0] == "<s>":
            return grams[gram]
        return sum(other[1:] == gram for other in grams)

    def p(word, context):
        lower = p(word, context[1:]) if context else 1 / len(vocabulary)
        counts = {w: adjusted((*context, w)) for w in vocabulary}
        if not (total := sum(counts.values())):
            return lower
        freed = sum(DISCOUNTS[min(count, 3)] for count in counts.values())
        return (counts[word] - DISCOUNTS[min(counts[word], 3)] + freed * lower) / total

    return p
