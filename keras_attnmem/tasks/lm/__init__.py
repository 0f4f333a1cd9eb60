"""Gives text a probability, predicts the next word, and writes."""
