"""Splitting running text into sentences, without breaking it at abbreviations or wrapped lines."""

import tensorflow as tf

from keras_attnmem.text.words import CLOSERS, SENTENCE_ENDS, repair

_MARK, _CUT = "\x01", "\x02"
_WORD_START = r"(?:^|[\s\p{Ps}\p{Pi}\"'.\x01])"
_ABBREVIATIONS = (
    r"\p{Lu}",  # J. Smith
    r"\pL\.\pL",  # e.g.
    r"[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{1,3}",  # Mrs., Dr., St.
    r"MRS?|MS|DR|ST|PROF|Prof|Gen|Rev|Capt|Col|Sen|Mme|Mlle|Sra|vs|cf|ca|bzw|approx|incl",
)

LIST_MARK = r"(?:#{1,6}|>+|[-*+•◦▪–—]|\(?(?:\d{1,2}|[a-z])[.)])[ \t]+(?:\[[ xX]\] +)?"
"""What starts a heading, a quotation or an item of a list."""
DASH = "[-–•]"
"""Before a letter, it starts an item without a space."""
_CLOSED = rf"(?s).*[.{SENTENCE_ENDS}][{CLOSERS} ]*"
_BLOCK_END = r"</(?:p|li|h[1-6]|div|t[dhr]|title|option|button)>|<br ?/?>"


def split_prose(text: tf.Tensor, keeps_short_lines: bool = False) -> tf.RaggedTensor:
    """The sentences of `[batch]` strings, each with the spaces that follow it. A row has at least
    one, which may be empty.

    A sentence ends where `split_blocks` says, and at closing punctuation before a space. It goes on
    after an initial or a common abbreviation, and where lower case follows a quotation.
    """

    def replace(pattern: str, replacement: str) -> tf.Tensor:
        return tf.strings.regex_replace(text, pattern, replacement)

    text = _with_line_feeds(text)
    text = replace(rf"([.{SENTENCE_ENDS}](?:[{CLOSERS}]| ?»|</\w+>)*\s+)", rf"\1{_MARK}")
    text = replace(rf"([。｡！？][。｡！？{CLOSERS}]*)([^\s。｡！？{CLOSERS}])", rf"\1{_MARK}\2")
    for _ in range(2):  # Matches cannot overlap, and those of J. R. R. Tolkien would.
        text = replace(rf"({_WORD_START}(?:{'|'.join(_ABBREVIATIONS)})\.\s+){_MARK}", r"\1")
    text = replace(rf"((?:{_WORD_START}\pL\pL?\.|\.\.\.|[…{CLOSERS}]) +){_MARK}(\p{{Ll}})", r"\1\2")
    text = replace(rf"((?:etc|Inc|Ltd|Co|Corp)\. +){_MARK}(\p{{Ll}})", r"\1\2")
    text = replace(rf"({_WORD_START}\p{{Lu}}\pL\pL?\. +){_MARK}(\pN)", r"\1\2")  # No. 10, Jan. 5
    text = replace(rf"{_MARK}([^\pL\pN{_MARK}]*)($|{_MARK})", r"\1\2")  # No word is in between.
    text = replace(rf"(?m)^([ \t{_MARK}]*(?:#+ +)?{LIST_MARK}){_MARK}", r"\1")
    return _split(_with_blocks_marked(text, keeps_short_lines))


def split_blocks(text: tf.Tensor, keeps_short_lines: bool = False) -> tf.RaggedTensor:
    """As `split_prose`, into paragraphs, headings and the items of lists.

    In a text that does not end with closing punctuation, each line is a block. Otherwise a line is
    taken to be wrapped, unless a whole sentence starts after it. With `keeps_short_lines`, it must
    also be long, or have lower case after it in a text where no colon opens a list.
    """
    return _split(_with_blocks_marked(_with_line_feeds(text), keeps_short_lines))


def _with_line_feeds(text: tf.Tensor) -> tf.Tensor:
    breaks = rf"\r\n|[\r\x{{85}}\x{{2028}}\x{{2029}}{_MARK}{_CUT}]"
    return tf.strings.strip(tf.strings.regex_replace(repair(text), breaks, "\n"))


def _with_blocks_marked(text: tf.Tensor, keeps_short_lines: bool) -> tf.Tensor:
    def mark(before: str, after: str = "") -> tf.Tensor:
        return tf.strings.regex_replace(text, f"(?m)({before})({after})", rf"\1{_MARK}\2")

    is_prose = tf.strings.regex_full_match(text, rf"{_CLOSED}(?:\n\s*\n.*)?")
    text = tf.where(is_prose, text, mark(r"\n"))
    text = mark(r"\n[ \t]*\n")
    text = mark(r"\n", rf"[ \t]*(?:{LIST_MARK}|{DASH}\pL|[|<])")
    text = mark(rf"^[ \t{_MARK}]*(?:#{{1,6}} |\|).*\n|{_BLOCK_END}")
    text = mark(r"\p{Ll}{4}[ \t]*\n", r"[ \t]*\p{Lu}\S* \S+ \S")
    if keeps_short_lines:
        text = mark(r"^.{0,50}\n")
        has_list = tf.strings.regex_full_match(text, r"(?s).*: *\n.*")
        wrapped = rf"([\pL\pN,] *\n){_MARK}([ \t]*\p{{Ll}}[^.)])"
        joined = tf.strings.regex_replace(text, wrapped, r"\1\2")
        text = tf.where(is_prose & ~has_list, joined, text)
    return text


def _split(marked: tf.Tensor) -> tf.RaggedTensor:
    """Spaces stay with the part before them."""
    marked = tf.strings.regex_replace(marked, rf"{_MARK}[\s{_MARK}]*", rf"\0{_CUT}")
    marked = tf.strings.regex_replace(marked, rf"{_MARK}|{_CUT}$", "")
    return tf.strings.split(marked, _CUT)
