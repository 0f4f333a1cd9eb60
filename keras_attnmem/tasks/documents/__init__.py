"""Answers questions from a folder of documents, with a pretrained reader."""
