"""Chooses the next response in a dialog from a list of candidates."""
