"""Keras layers and cells, one to a file. They import from `keras_attnmem`."""
