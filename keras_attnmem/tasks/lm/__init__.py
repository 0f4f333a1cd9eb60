"""Scores text, predicts the next word, and generates text."""
