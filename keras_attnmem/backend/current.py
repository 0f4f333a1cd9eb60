"""Which back end Keras runs on."""

import keras

BACKEND = keras.backend.backend()
ON_TENSORFLOW = BACKEND == "tensorflow"
