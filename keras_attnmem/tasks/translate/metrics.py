"""BLEU and chrF from sacreBLEU, exact match, and the character error rate."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import sacrebleu
import tensorflow as tf

from keras_attnmem.errors import InputError

WORDS_PER_GROUP = 10
_SAMPLE_LINES = 1000
_SPLIT_BY_CHARACTER = ("HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def tokenizer_for(references: Sequence[str]) -> str:
    """sacreBLEU's tokenizer for their script. That for Japanese needs MeCab, so it gets `char`."""
    letters = filter(str.isalpha, "".join(references[:: 1 + len(references) // _SAMPLE_LINES]))
    scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in letters)
    if sum(scripts[name] for name in _SPLIT_BY_CHARACTER) > 0.1 * scripts.total():
        return "char"
    return "zh" if scripts["CJK"] > 0.2 * scripts.total() else "13a"


def bleu_metric(references: Sequence[str], tokenizer: str | None) -> sacrebleu.BLEU:
    """BLEU with `tokenizer`, or else with that for the script of `references`."""
    try:
        return sacrebleu.BLEU(force=True, tokenize=tokenizer or tokenizer_for(references))
    except RuntimeError:
        raise InputError(
            f"The `bleu_tokenizer` {tokenizer!r} needs MeCab. Choose 'char', or install it: "
            f"pip install 'sacrebleu[{str(tokenizer)[:2]}]'."
        ) from None


def corpus_metrics(
    translations: Sequence[str], references: Sequence[str], bleu: sacrebleu.BLEU
) -> dict[str, float]:
    """BLEU and chrF from 0 to 100, and exact match and the character error rate as shares."""
    sides = [tf.strings.unicode_decode(list(x), "UTF-8") for x in (translations, references)]
    edits = tf.edit_distance(*(side.to_sparse() for side in sides), normalize=False)
    num_exact = sum(ours == right for ours, right in zip(translations, references, strict=True))
    return {
        "bleu": bleu.corpus_score(translations, [references]).score,
        "chrf": sacrebleu.CHRF().corpus_score(translations, [references]).score,
        "exact_match": num_exact / len(references),
        "character_error_rate": float(tf.reduce_sum(edits)) / max(sum(map(len, references)), 1),
    }


def translation_metrics(
    sources: Sequence[str],
    translations: Sequence[str],
    references: Sequence[str],
    tokenizer: str | None = None,
) -> dict[str, Any]:
    """`corpus_metrics`, BLEU's signature, and BLEU by the number of words in the source."""
    bleu = bleu_metric(references, tokenizer)
    groups: dict[int, tuple[list[str], list[str]]] = {}
    for source, translation, reference in zip(sources, translations, references, strict=True):
        low = max(len(source.split()) - 1, 0) // WORDS_PER_GROUP * WORDS_PER_GROUP
        ours, right = groups.setdefault(low, ([], []))
        ours.append(translation)
        right.append(reference)
    return {
        **corpus_metrics(translations, references, bleu),
        "signature": str(bleu.get_signature()),
        "num_examples": len(sources),
        "by_length": {
            f"{low + 1}-{low + WORDS_PER_GROUP}": {
                "bleu": bleu.corpus_score(ours, [right]).score,
                "num_examples": len(ours),
            }
            for low, (ours, right) in sorted(groups.items())
        },
    }
