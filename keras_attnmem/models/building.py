"""Layers that have their weights as soon as their model is constructed."""

import keras

from keras_attnmem import checks


def built(layer: keras.Layer, input_shape: checks.Shape) -> keras.Layer:
    """`layer`, after building it."""
    layer.build(input_shape)
    return layer
