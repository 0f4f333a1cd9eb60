"""Registration with Keras, so that saved models reload."""

import keras

register = keras.saving.register_keras_serializable(package="keras_attnmem")
"""Registers a class under its own name. Saved files hold that name, so it must not change."""
