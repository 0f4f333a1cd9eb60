"""Answers a message from stored pairs, which can be edited without training."""
