"""Splitting running text into sentences, without breaking it at abbreviations or addresses."""

import tensorflow as tf

from keras_attnmem.text.words import CLOSERS, SENTENCE_ENDS, repair

_MARK = "\x01"
_WORD_START = r"(?:^|[\s\p{Ps}\p{Pi}\"'.\x01])"
_ABBREVIATIONS = (
    r"\p{Lu}",  # J. Smith
    r"\pL\.\pL",  # e.g.
    r"[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{1,3}",  # Mrs., Dr., St.
    r"MRS?|MS|DR|ST|PROF|Prof|Gen|Rev|Capt|Col|Sen|Mme|Mlle|Sra|vs|cf|ca|bzw|approx|incl",
)


def split_prose(text: tf.Tensor, at_line_breaks: bool = False) -> tf.RaggedTensor:
    """The sentences of `[batch]` strings, each with the spaces that follow it. A row has at least
    one, which may be empty.

    A sentence ends at a blank line, and at closing punctuation before a space. It goes on after an
    initial or a common abbreviation, and where lower case follows a quotation.
    """

    def replace(pattern: str, replacement: str) -> tf.Tensor:
        return tf.strings.regex_replace(text, pattern, replacement)

    text = tf.strings.strip(repair(text))
    text = replace(rf"\r\n|[\r\x{{85}}\x{{2028}}\x{{2029}}{_MARK}]", "\n")
    text = replace(rf"([.{SENTENCE_ENDS}](?:[{CLOSERS}]| ?»)*\s+)", rf"\1{_MARK}")
    text = replace(rf"([。｡！？][。｡！？{CLOSERS}]*)([^\s。｡！？{CLOSERS}])", rf"\1{_MARK}\2")
    for _ in range(2):  # Matches cannot overlap, and those of J. R. R. Tolkien would.
        text = replace(rf"({_WORD_START}(?:{'|'.join(_ABBREVIATIONS)})\. +){_MARK}", r"\1")
    text = replace(rf"((?:{_WORD_START}\pL\pL?\.|\.\.\.|[…{CLOSERS}]) +){_MARK}(\p{{Ll}})", r"\1\2")
    text = replace(rf"((?:etc|Inc|Ltd|Co|Corp)\. +){_MARK}(\p{{Ll}})", r"\1\2")
    text = replace(rf"({_WORD_START}\p{{Lu}}\pL\pL?\. +){_MARK}(\pN)", r"\1\2")  # No. 10, Jan. 5
    text = replace(rf"{_MARK}([^\pL\pN{_MARK}]*)($|{_MARK})", r"\1\2")  # No word is in between.
    breaks = r"\n\s*" if at_line_breaks else r"\n[ \t]*\n\s*"
    text = replace(rf"({breaks}){_MARK}?", rf"\1{_MARK}")
    return tf.strings.split(text, _MARK)
