"""Reads a story and answers a question about it."""
