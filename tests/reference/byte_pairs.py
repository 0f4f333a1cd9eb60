"""Byte-level BPE (Sennrich et al. 2016; Radford et al. 2019), for one text."""

import itertools

import regex

WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def pieces(text, letters, merges):
    """`letters` spell the 256 bytes, and `merges` are two pieces with a space between them."""
    found = []
    for word in regex.findall(WORD, text):
        parts = [letters[byte] for byte in word.encode()]
        while True:
            pairs = [" ".join(pair) for pair in itertools.pairwise(parts)]
            merge = next((merge for merge in merges if merge in pairs), None)
            if merge is None:
                break
            place = pairs.index(merge)
            parts[place : place + 2] = [merge.replace(" ", "")]
        found += parts
    return found
