"""Linear start: train a memory network without its softmaxes first."""

from typing import Any

import keras

from keras_attnmem import checks
from keras_attnmem.errors import InputError


class LinearStart(keras.callbacks.Callback):
    """Callback that trains a memory network without its softmaxes for the first epochs.

    This is the "linear start" of Sukhbaatar et al. 2015, which keeps the network out of the local
    minimum in which it ignores its later hops. It acts on every `MemN2NHop(use_linear_start=True)`
    in the model, which must have at least one. The softmaxes are always restored when training
    ends.

    Args:
        epochs: Number of epochs to train without the softmaxes.

    Example:

        >>> model = keras_attnmem.models.memn2n(10, 4, units=4, num_hops=1, use_linear_start=True)
        >>> model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        >>> x = {"story": np.ones((2, 3, 5), "int32"), "question": np.ones((2, 5), "int32")}
        >>> callback = keras_attnmem.models.LinearStart(epochs=1)
        >>> model.fit(x, np.zeros(2), epochs=2, callbacks=[callback], verbose=0).epoch
        [0, 1]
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
