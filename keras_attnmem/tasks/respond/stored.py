"""What a responder's file holds beside its description."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_attnmem.layers.registry import register
from keras_attnmem.tasks.respond.encodings import EncodedTexts


@register
class StoredResponder(keras.Model):
    """The network, and the encodings of the stored texts, so that `load` need not make them again.

    Args:
        texts: gives the messages and the responses by name, each with what encodes them.
    """

    def __init__(
        self, network: keras.Model, texts: Callable[[], dict[str, tuple[EncodedTexts, list[str]]]]
    ) -> None:
        super().__init__()
        self.network, self._texts = network, texts
        self.built = True

    def save_own_variables(self, store: Any) -> None:
        for side, (encoded, texts) in self._texts().items():
            for name, array in encoded.arrays(texts).items():
                store[f"{side}_{name}"] = array

    def load_own_variables(self, store: Any) -> None:
        for side, (encoded, texts) in self._texts().items():
            names = [key for key in store.keys() if key.startswith(side)]  # noqa: SIM118
            if arrays := {name.removeprefix(f"{side}_"): np.array(store[name]) for name in names}:
                encoded.restore(texts, arrays)
