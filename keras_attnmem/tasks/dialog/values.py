"""The names, numbers and addresses in a reply, which belong to the conversation that it is from.

An agent gives such a reply only in a conversation that holds them too.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence

import regex
import tensorflow as tf

from keras_attnmem.data.dialogs import Turn
from keras_attnmem.text.vocabulary import Vocabulary
from keras_attnmem.text.words import SPELLED_NUMBERS, WEEKDAYS, split_words

STOCK_CONVERSATIONS = 10
"""A reply of so many conversations is nobody's own. Of few, a fifth will do, but never under 3."""
RARE_CONVERSATIONS = 3
MAX_WORDS = 4
"""A longer value is required in parts of this many words."""
_TOKEN = regex.compile(r"[\pL\pM\pN_]+(?:[-'’:.,/@+][\pL\pM\pN_]+)*|[.!?。]|\S")
_CODE = regex.compile(r"[\pN_@]|\pL\pL\.\pL\pL")
_MONTHS = "january february march april june july august september october november december"
_SPELLED = frozenset([*SPELLED_NUMBERS, *WEEKDAYS, *_MONTHS.split(), "noon", "midnight"])
_HOUR = regex.compile(r"o['’]clock|[ap]\.m|pm")
_TITLES = frozenset(["Mr", "Mrs", "Ms", "Dr", "Prof"])
_AFTER_SUBJECT = frozenset(["will", "is", "was", "has", "can", "would", "and", "from", "lives"])
_SUBJECTS = regex.compile(
    r"it|s?he|we|you|they|there|here|that|this|which|wh(?:o|at|ere|en|y)|how|one|all|\w+thing"
)
_NO_NAMES = frozenset(["i", "ok", "am", "pm", "a.m", "p.m"])


def private_values(
    turns: Sequence[Turn], replies: Sequence[str], public: Collection[str]
) -> list[list[str]]:
    """For each of `replies`, its values, each as normalised words with spaces between.

    A stock reply has none. Nor is a value private if all its words are `public`.
    """
    corpus = _Corpus(turns)
    found = [[] if corpus.is_stock(reply) else corpus.values(reply) for reply in replies]
    words = iter(words_in([value for values in found for value in values]))
    return [
        sorted(
            {
                " ".join(row[start : start + MAX_WORDS])
                for row in itertools.islice(words, len(values))
                if not all(word in public for word in row)
                for start in range(0, len(row), MAX_WORDS)
            }
        )
        for values in found
    ]


def words_in(texts: Sequence[str]) -> list[list[str]]:
    """The normalised words of each text."""
    rows = split_words(tf.constant(texts, tf.string)).to_list()
    return [[word.decode() for word in row] for row in rows]


class _Corpus:
    """In how many conversations each reply and word occurs, and how words are written."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self.replies, self.words = Counter[str](), Counter[str]()
        self.said, self.echoed = Counter[str](), Counter[str]()
        self.lower_case: set[str] = set()
        numbers = itertools.accumulate(turn.opens_dialog for turn in turns)
        groups = itertools.groupby(zip(numbers, turns, strict=True), key=lambda pair: pair[0])
        conversations = {tuple(turn[:3] for _, turn in group) for _, group in groups}
        self.size = len(conversations)
        for conversation in conversations:
            history, message, _ = conversation[-1]
            replies = {reply for _, _, reply in conversation}
            heard = [line.split("\t")[0] for line in history.split("\n")] + [message]
            told = {word.casefold() for text in heard for word in _TOKEN.findall(text)}
            typed = {word for reply in replies for word in _TOKEN.findall(reply)}
            said = {word.casefold() for word in typed}
            self.lower_case.update(filter(str.islower, typed))
            self.replies.update(replies)
            self.words.update(said | told)
            self.said.update(said)
            self.echoed.update(said & told)

    def is_stock(self, reply: str) -> bool:
        return self.replies[reply] >= min(STOCK_CONVERSATIONS, max(self.size / 5, 3))

    def values(self, reply: str) -> list[str]:
        """Its runs of words that are values."""
        tokens = _TOKEN.findall(reply)
        has_case = reply != reply.lower()
        flags = [self._is_value(tokens, place, has_case) for place in range(len(tokens))]
        runs = itertools.groupby(zip(flags, tokens, strict=True), key=lambda pair: pair[0])
        return [" ".join(token for _, token in run) for is_value, run in runs if is_value]

    def _is_value(self, tokens: list[str], place: int, has_case: bool) -> bool:
        """A number, a time or an address; a name, by its capital; a word that the agent only ever
        repeats; or a rare word, unless its case shows that it is no name."""
        title, before, token, after = ["", ".", *tokens, ""][place : place + 4]
        word = token.casefold()
        if not token[0].isalnum() or regex.split("['’]", word)[0] in _NO_NAMES:
            return False
        if _CODE.search(token) or word in _SPELLED or _HOUR.fullmatch(after):
            return True
        if token[0].isupper() and (before not in '.!?。"“' or title in _TITLES):
            return True
        is_ordinary = has_case and word in self.lower_case
        may_be_name = token[0].isupper() and not is_ordinary and not _SUBJECTS.fullmatch(word)
        if may_be_name and after in _AFTER_SUBJECT:
            return True
        if self.words[word] >= max(self.size / 5, RARE_CONVERSATIONS):
            return False
        is_rare = self.words[word] < (STOCK_CONVERSATIONS if may_be_name else RARE_CONVERSATIONS)
        is_echoed = self.echoed[word] >= 0.9 * self.said[word]
        return is_echoed or (self.size >= 20 and is_rare and not is_ordinary)


class ValueCheck:
    """Tells which candidates a conversation allows, from the `private_values` of each."""

    def __init__(self, values: Sequence[Sequence[str]]) -> None:
        # A table may not be empty, and no value is a space.
        self.vocabulary = Vocabulary([" ", *itertools.chain.from_iterable(values)])
        self._needed = tf.ragged.constant(values, tf.string, ragged_rank=1)

    def __call__(self, utterances: tf.RaggedTensor) -> tf.Tensor:
        """`[batch, candidates]`, for the texts `[batch, (utterances)]`."""
        distinct, places = tf.unique(utterances.values)
        runs = tf.strings.ngrams(split_words(distinct), [*range(1, MAX_WORDS + 1)])
        ids = utterances.with_values(tf.gather(self.vocabulary(runs), places)).merge_dims(1, 2)
        cells = tf.stack([tf.cast(ids.values, tf.int64), ids.value_rowids()], axis=1)
        counts = tf.scatter_nd(cells, tf.ones_like(ids.values), [len(self.vocabulary), ids.nrows()])
        is_missing = tf.gather(counts, self.vocabulary(self._needed.values)) == 0
        missing = tf.math.unsorted_segment_sum(
            tf.cast(is_missing, tf.int32), self._needed.value_rowids(), self._needed.nrows()
        )
        return tf.transpose(missing == 0)
