"""Translates sentences with an encoder-decoder, from raw text to raw text."""
