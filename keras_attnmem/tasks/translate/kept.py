"""The new names, the numbers and the markup of a source, which its translation should hold."""

from collections import Counter
from collections.abc import Mapping, Sequence

import regex
import tensorflow as tf

from keras_attnmem.text.casing import upper
from keras_attnmem.text.literals import CURRENCY_AFTER, PATTERNS, TAG, Literals
from keras_attnmem.text.subwords import tidy

_WORD = r"[\pL\pM]+|\pN+"
_NAME = r"\p{Lu}[\pL\pM]+"
_SAMPLE_PAIRS = 10_000
_BENEFIT_OF_DOUBT = 10
"""Most pairs have little markup, and some of that is a typing error."""
_MARK = r"[.,'’\p{Zs}]"
_QUANTITY = (
    r"[-+−]?\p{Sc}?(?:[0-9]+[.,][0-9]+|[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?"
    r"|[0-9]{1,3}(?:\.[0-9]{3}){1,2}(?:,[0-9]+)?)" + CURRENCY_AFTER
)
"""A number with a decimal mark or groups of digits, and no date or time."""
_BEFORE_VERSION = r".*(?:\p{Lu}\pL*|version|release|section|chapter|figure|table|step) "
"""As in Python 3.10. Such a number keeps its point."""


def kinds_kept(sources: Sequence[str], targets: Sequence[str]) -> list[str]:
    """Of "names", "numbers" and "markup", those that the targets mostly leave unchanged. Here a
    name has a capital inside a sentence, and occurs once."""
    sentences = [regex.findall(_WORD, source) for source in sources]
    counts = Counter(word.upper() for words in sentences for word in words)
    votes = dict.fromkeys(["names", "numbers", "markup"], 0)
    for words, target in zip(sentences, targets, strict=True):
        for word in words[1:]:
            is_number = word.isnumeric() and len(word) > 1
            if is_number or (counts[word.upper()] == 1 and regex.fullmatch(_NAME, word)):
                kind = "numbers" if is_number else "names"
                votes[kind] += 1 if word in regex.findall(_WORD, target) else -1
    step = 1 + len(sources) // _SAMPLE_PAIRS
    for source, target in zip(sources[::step], targets[::step], strict=True):
        for literal in regex.findall(PATTERNS["markup"], source):
            votes["markup"] += 1 if literal in target else -1
    votes["markup"] += _BENEFIT_OF_DOUBT
    return [kind for kind, balance in votes.items() if balance >= 0]


def number_marks(sources: Sequence[str], targets: Sequence[str]) -> dict[str, str]:
    """What the targets mostly write for a point and for a comma in a number, if either changes."""
    votes = {".": Counter[str](), ",": Counter[str]()}
    number = regex.compile(PATTERNS["numbers"])
    for source, target in zip(sources, targets, strict=True):
        for found in number.findall(source):
            if regex.fullmatch(_QUANTITY, found):
                groups = map(regex.escape, regex.split("[.,]", found))
                if written := regex.search(f"({_MARK}?)".join(groups), target):
                    typed = regex.findall("[.,]", found)
                    for old, new in zip(typed, written.groups(), strict=True):
                        votes[old][new] += 1
    marks = {old: max(counts, key=counts.__getitem__) for old, counts in votes.items() if counts}
    for old, other in (".,", ",."):  # No mark may come to stand for both.
        if marks.get(other) == old and marks.get(old, old) == old:
            marks[old] = other
    return {old: new for old, new in marks.items() if old != new}


def with_marks(literals: Literals, marks: Mapping[str, str]) -> Literals:
    """`literals`, with their numbers written as `number_marks` says."""
    if not marks:
        return literals
    typed = literals.parts.values
    written = tf.strings.regex_replace(typed, ",", "\t")
    written = tf.strings.regex_replace(written, r"\.", marks.get(".", "."))
    written = tf.strings.regex_replace(written, "\t", marks.get(",", ","))
    is_quantity = literals.is_literal & tf.strings.regex_full_match(typed, _QUANTITY)
    follows_name = tf.strings.regex_full_match(tf.roll(typed, 1, axis=0), _BEFORE_VERSION)
    is_quantity &= ~(follows_name & tf.strings.regex_full_match(typed, r"[0-9]+\.[0-9]{1,2}"))
    for old, new in marks.items():
        if new not in (".", ","):  # Only a mark between thousands may go, or become a space.
            is_decimal = rf".*[{old}](?:[0-9]{{1,2}}|[0-9]{{4,}})\D*|\D*0[{old}].*"
            is_quantity &= ~tf.strings.regex_full_match(typed, is_decimal)
    parts = literals.parts.with_values(tf.where(is_quantity, written, typed))
    return literals._replace(parts=parts)


def count_missing_names(
    sources: tf.Tensor, translations: tf.Tensor, known: tf.lookup.StaticHashTable
) -> tf.Tensor:
    """How many new names of `sources` `[batch]` each of their `translations` `[batch, beams]`
    lacks. `known` has the words of training, in capitals."""
    words = _words(sources)
    is_name = tf.strings.regex_full_match(words.values, _NAME)
    is_new = known.lookup(upper(words.values)) == ""
    names = tf.ragged.boolean_mask(words, words.with_values(is_name & is_new))
    counts = _occurrences(names, _words(tf.reshape(translations, [-1])), tf.shape(translations))
    return _totals(counts == 0, names)


def count_changed_literals(
    sources: Literals, translations: tf.Tensor, kinds: Sequence[str]
) -> tuple[tf.Tensor, tf.Tensor]:
    """How many numbers of `sources` each of their `translations` `[batch, beams]` has more or less
    often, and the same for markup. Tags in another order count as one more."""
    shape = tf.shape(translations)
    given = sources.found()
    written = Literals.of(tidy(tf.reshape(translations, [-1])), kinds).found()
    is_changed = _occurrences(given, written, shape) != _occurrences(given, given, [shape[0], 1])
    is_number = tf.strings.regex_full_match(given.values, PATTERNS["numbers"])[:, None]
    is_reordered = tf.reshape(_tags(written), shape) != _tags(given)[:, None]
    markup = _totals(is_changed & ~is_number, given) + tf.cast(is_reordered, tf.int32)
    return _totals(is_changed & is_number, given), markup


def _occurrences(wanted: tf.RaggedTensor, found: tf.RaggedTensor, shape: tf.Tensor) -> tf.Tensor:
    """`[wanted, beams]`: how often each of the flat values is in each beam of its row."""
    flat = found.to_tensor()
    by_beam = tf.reshape(flat, tf.concat([shape, tf.shape(flat)[1:]], axis=0))
    is_same = tf.gather(by_beam, wanted.value_rowids()) == wanted.values[:, None, None]
    return tf.reduce_sum(tf.cast(is_same, tf.int32), axis=2)


def _totals(flags: tf.Tensor, layout: tf.RaggedTensor) -> tf.Tensor:
    counts = tf.cast(flags, tf.int32)
    return tf.math.unsorted_segment_sum(counts, layout.value_rowids(), layout.nrows())


def _tags(literals: tf.RaggedTensor) -> tf.Tensor:
    tags = tf.where(tf.strings.regex_full_match(literals.values, TAG), literals.values, "")
    return tf.strings.unsorted_segment_join(tags, literals.value_rowids(), literals.nrows())


def _words(text: tf.Tensor) -> tf.RaggedTensor:
    return tf.strings.split(tf.strings.regex_replace(text, _WORD, " \\0 "))
