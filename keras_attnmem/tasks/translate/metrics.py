"""BLEU and chrF, from sacreBLEU with its defaults."""

from collections.abc import Sequence
from typing import Any

import sacrebleu

WORDS_PER_GROUP = 10


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    """Corpus BLEU, from 0 to 100."""
    return sacrebleu.BLEU(force=True).corpus_score(translations, [references]).score


def translation_metrics(
    sources: Sequence[str], translations: Sequence[str], references: Sequence[str]
) -> dict[str, Any]:
    """BLEU with its signature, chrF, and BLEU by the number of words in the source."""
    metric = sacrebleu.BLEU(force=True)
    groups: dict[int, list[tuple[str, str]]] = {}
    for source, *texts in zip(sources, translations, references, strict=True):
        group = max(len(source.split()) - 1, 0) // WORDS_PER_GROUP
        groups.setdefault(group * WORDS_PER_GROUP, []).append((texts[0], texts[1]))
    return {
        "bleu": metric.corpus_score(translations, [references]).score,
        "signature": str(metric.get_signature()),
        "chrf": sacrebleu.CHRF().corpus_score(translations, [references]).score,
        "num_examples": len(sources),
        "by_length": {
            f"{low + 1}-{low + WORDS_PER_GROUP}": {
                "bleu": bleu(*zip(*rows, strict=True)),
                "num_examples": len(rows),
            }
            for low, rows in sorted(groups.items())
        },
    }
