"""Linear start: train a memory network without its softmaxes first."""

from typing import Any

import keras

from keras_attnmem import checks
from keras_attnmem.errors import InputError


class LinearStart(keras.callbacks.Callback):
    """Switches off the softmax of every `MemN2NHop(use_linear_start=True)` for the first epochs.

    It keeps a memory network out of the local minimum in which it ignores its later hops. The
    softmaxes are back when training ends.

    Args:
        epochs: how many epochs are linear.
    """

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self.epochs = checks.integer("epochs", epochs, low=0)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        set_linear(self.model, epoch < self.epochs)

    def on_train_end(self, logs: Any = None) -> None:
        set_linear(self.model, False)


def set_linear(model: keras.Model, is_linear: bool) -> None:
    """Switches the softmaxes of `model`'s hops off or on."""
    switches = [w for w in model.non_trainable_weights if w.name == "is_linear"]
    if not switches:
        raise InputError("LinearStart needs a model with a MemN2NHop(use_linear_start=True).")
    for switch in switches:
        switch.assign(float(is_linear))
