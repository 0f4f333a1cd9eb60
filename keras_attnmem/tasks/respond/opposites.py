"""Whether a message says the opposite of a stored one, which a sentence encoder hardly notices.

The words are English, with the plain negations of some other languages.
"""

import tensorflow as tf

from keras_attnmem.tasks.respond.word_attention import Alignment
from keras_attnmem.text.words import rewritten

_NOT, _REFUSAL = "¬", "⊘"
"""In place of a negation, and of one that says that something is not wanted."""
_NEGATIONS = (
    "not|no|never|without|cannot|unable|nothing|nicht|kein|keine|keinen|ohne|pas|jamais|sans|nao"
    "|nunca|niet|geen|inte|ikke|не|нет|不|没"
)
_FILLERS = "to|a|an|the|any|my|be|been|yet|even"
_STOPS = "stop|undo|skip|quit|avoid|prevent|opt out(?: of)?"
_REWRITES = (
    (rf" (?:(?:need|must|ai|ca|wo)n ?t|stopped|{_NEGATIONS}) ", f" {_NOT} "),
    (rf" (?:(?:do|does|did|is|are|am|has|have|would|will|can) )?{_NOT} ", f" {_NOT} "),
    (rf" {_NOT} (?:know|sure|understand|only|remember) |^ {_NOT} {_NOT} | or {_NOT} ", " "),
    (
        rf" {_NOT}(?: (?:longer|more|really|ever|want|wanna|need|wish|like|ask(?:ed)? for))+ ",
        f" {_REFUSAL} ",
    ),
    (
        rf"(?:^| please) {_NOT} |(^|[^{_NOT}]) (?:{_STOPS}) ",
        rf"\1 {_REFUSAL} ",
    ),
    (rf"([{_NOT}{_REFUSAL}])(?: (?:{_FILLERS}))+ ", r"\1 "),
)
_ENDS = rf"{_REFUSAL}|cancel\w*|delet\w*|remov\w*|unsubscrib\w*|disabl\w*|off|leave|close|end"
_FAILS = rf"{_NOT}|fail\w*|broken?|still|waiting|yet|keeps|missing|lost|stuck|problem|trouble|error"
"""Words that say as much as a refusal, and as a plain negation."""
_QUESTION = "how|where|when"
_DECAY = 0.6
"""A negation covers each word less than the one before, by this factor."""
_OPPOSITES = (
    ("on|enabl\\w*|activat\\w*|start|resume", "off|disabl\\w*|deactivat\\w*|pause"),
    ("in|login|signin|checkin", "out|logout|signout|checkout"),
    ("add|adding|join|joining|create|set|register", "remov\\w*|delet\\w*|leave|leaving|erase"),
    (
        "increas\\w*|raise|higher|high|larger|bigger|more",
        "decreas\\w*|reduc\\w*|lower|low|smaller|less",
    ),
    ("open|opens", "close|closes"),
    ("early|earlier", "late|later"),
    ("before", "after"),
    ("recover|restore|keep", "erase|destroy|discard"),
    ("max|maximum|most|longest", "min|minimum|least|shortest"),
    ("import\\w*", "export\\w*"),
    ("upgrad\\w*", "downgrad\\w*"),
    ("download\\w*", "upload\\w*"),
    ("deposit\\w*", "withdraw\\w*"),
    ("i buy|buying", "i sell|selling"),
    ("send|sending", "receive|receiving"),
    ("show|display", "hide"),
    ("accept\\w*|approv\\w*|allow\\w*", "reject\\w*|declin\\w*|deny|denied"),
    ("arriv\\w*", "depart\\w*"),
    ("hot|warm", "cold"),
    ("big|large|long", "small|short"),
    ("public", "private"),
    ("over|above|older", "under|below|younger"),
    ("allow\\w*|permit\\w*", "ban|banned|forbid\\w*|prohibit\\w*"),
)
"""The second side decides, since `on` and `in` are common without any such meaning."""
_UNDOING = r"^(?:un|de|dis|non)(\pL{4,})$"
_ARTICLES = "(?:(?:the|a|an|my|your|our|another|old|new) )*"


def with_negations(sentences: tf.Tensor) -> tf.Tensor:
    """`sentences` of plain words, with one of two signs for each negation."""
    return rewritten(" " + sentences + " ", _REWRITES)


def is_negated(sentences: tf.Tensor) -> tf.Tensor:
    """Whether each result of `with_negations` has one."""
    return tf.strings.regex_full_match(sentences, f".*[{_NOT}{_REFUSAL}].*")


def is_opposite(sentences: tf.Tensor, aligned: Alignment) -> tf.Tensor:
    """`[batch]`: whether the message contradicts each of the stored messages. `sentences` are
    those of `aligned`."""
    by_message = (
        _negates(aligned)
        | _has_opposite_word(sentences[:, :-1])
        | _undoes(aligned.words[:, :-1])
        | _reverses(sentences[:, :-1])
    )
    return tf.reduce_all(by_message, axis=1)


def _negates(aligned: Alignment) -> tf.Tensor:
    """One side alone has a negation, and the other has most of what that covers. A complaint, as
    "I cannot log in", does not contradict a question, as "How do I log in?"."""
    words, importance = aligned.words[:, :-1], aligned.importance[:, :-1]
    places = tf.range(tf.shape(words)[2], dtype=tf.float32)
    distances = places[None] - places[:, None]
    reach = tf.where(distances > 0, _DECAY ** tf.abs(distances), 0.0)
    ends, fails = (tf.strings.regex_full_match(words, x) for x in (_ENDS, _FAILS))
    is_sign = (words == _NOT) | (words == _REFUSAL)
    asks = tf.reduce_any(tf.strings.regex_full_match(words[:, :, :4], _QUESTION), axis=2)
    sides = [(slice(1), aligned.asked_matches), (slice(1, None), aligned.stored_matches)]
    found = []
    for sign, is_like_sign in ((_REFUSAL, ends), (_NOT, ends | fails)):
        covered = importance * tf.einsum("btw,wv->btv", tf.cast(words == sign, tf.float32), reach)
        for (one, matches), (other, other_matches) in (sides, sides[::-1]):
            balance = tf.reduce_sum(covered[:, one] * (matches[:, :-1] - 0.5), axis=2)
            is_own = is_sign[:, other] | (other_matches[:, :-1] < 0.5)
            agrees = tf.reduce_any(is_like_sign[:, other] & is_own, axis=2)
            found.append((balance > 0) & ~agrees & ~(asks[:, other] & (sign == _NOT)))
    return tf.reduce_any(found, axis=0)


def _has_opposite_word(sentences: tf.Tensor) -> tf.Tensor:
    first, second = (
        tf.stack([tf.strings.regex_full_match(sentences, f".* (?:{x}) .*") for x in side], axis=2)
        for side in zip(*_OPPOSITES, strict=True)
    )
    first &= ~second
    differs = first[:, :1] & second[:, 1:] | second[:, :1] & first[:, 1:]
    negated = is_negated(sentences)
    return tf.reduce_any(differs, axis=2) & (negated[:, :1] == negated[:, 1:])


def _undoes(words: tf.Tensor) -> tf.Tensor:
    """One side has a word, and the other only that word after `un`, `de` or `dis`."""
    stems = tf.strings.regex_replace(words, _UNDOING, r"\1")
    same_stem = stems[:, :1, :, None] == stems[:, 1:, None]
    same_word = words[:, :1, :, None] == words[:, 1:, None]
    is_lone = ~tf.reduce_any(same_word, 3, keepdims=True) & ~tf.reduce_any(same_word, 2, True)
    return tf.reduce_any(same_stem & is_lone, axis=[2, 3])


def _reverses(sentences: tf.Tensor) -> tf.Tensor:
    """What follows `from` on one side follows `to` on the other."""
    origin, goal = (
        tf.strings.regex_replace(sentences, rf"^.* {word} {_ARTICLES}(\S+) .*$|^.*$", r"\1")
        for word in ("from", "(?:to|into)")
    )
    is_goal = (origin[:, :1] == goal[:, 1:]) & (origin[:, :1] != "")
    is_origin = (goal[:, :1] == origin[:, 1:]) & (goal[:, :1] != "")
    return (is_goal | is_origin) & (origin[:, :1] != origin[:, 1:])
