"""Outputs that are either bits or one-hot groups, and their loss."""

from typing import Any

import keras
from keras import ops

from keras_attnmem.layers.registry import register
from keras_attnmem.ops import Tensor


def grouped(outputs: Tensor, num_classes: int) -> Tensor:
    """`[..., outputs]` as `[..., groups, classes]`."""
    return ops.stack(ops.split(outputs, outputs.shape[-1] // num_classes, axis=-1), axis=-2)


def probabilities(logits: Tensor, num_classes: int) -> Tensor:
    """The chance that each output is 1. With `num_classes` 0 they are independent bits."""
    if not num_classes:
        return ops.sigmoid(logits)
    return ops.concatenate(ops.unstack(ops.softmax(grouped(logits, num_classes)), axis=-2), -1)


@register
class AnswerLoss(keras.losses.Loss):
    """Cross-entropy, summed over a sequence's answers and averaged over `batch_size`."""

    def __init__(self, num_classes: int, batch_size: int = 1) -> None:
        super().__init__(reduction="sum")
        self.num_classes, self.batch_size = num_classes, batch_size

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if self.num_classes:
            groups = grouped(y_true, self.num_classes), grouped(y_pred, self.num_classes)
            losses = ops.categorical_crossentropy(*groups, from_logits=True)
        else:
            losses = ops.binary_crossentropy(y_true, y_pred, from_logits=True)
        return ops.sum(losses, axis=-1) / self.batch_size

    def get_config(self) -> dict[str, Any]:
        return {"num_classes": self.num_classes, "batch_size": self.batch_size}
