"""The base class of the layers that read a padded sequence."""

import inspect
import warnings
from typing import Any, ClassVar

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.backend.keras_compat import as_dense, mask_droppers, mask_of
from keras_attnmem.ops import Tensor


class MaskedLayer(keras.Layer):
    """Base class of the layers that read a padded sequence.

    In a functional model, it warns if an earlier layer dropped the mask of a padded argument.

    Args:
        *args: Positional arguments of the next base class.
        restore_mask: Whether, in a functional model, an earlier `RNN`, `Bidirectional` or
            `TimeDistributed` is made to pass on the mask that it drops in Keras 3.16.
            Defaults to `True`.
        **kwargs: Base layer arguments, such as `name` and `dtype`.
    """

    _padded_arguments: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *args: Any, restore_mask: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.restore_mask = checks.flag("restore_mask", restore_mask)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, keras.KerasTensor) for x in (*args, *kwargs.values())):
            given = inspect.signature(self.call).bind_partial(*args, **kwargs).arguments | kwargs
            for name in self._padded_arguments:
                masks = given.get(f"{name}_mask"), given.get("mask"), mask_of(given.get(name))
                if isinstance(given.get(name), keras.KerasTensor) and all(x is None for x in masks):
                    self._look_for_mask(name, given[name])
        return super().__call__(*args, **kwargs)

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = keras.tree.map_structure(as_dense, (args, kwargs))
        return super().compute_output_spec(*args, **kwargs)

    def _look_for_mask(self, name: str, sequences: keras.KerasTensor) -> None:
        if droppers := mask_droppers(sequences, self.restore_mask):
            is_named = f"{name}_mask" in inspect.signature(self.call).parameters
            argument = f"{name}_mask" if is_named else "mask"
            warnings.warn(
                f"{self.name!r} gets no mask for `{name}`, so it reads any padding too. "
                f"{droppers[0].name!r}, before it, drops the mask. Pass it yourself, as "
                f"`{argument}=ids > 0`.",
                stacklevel=3,
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "restore_mask": self.restore_mask}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # The constructor of a user's subclass may not take the argument.
        layer = super().from_config({k: v for k, v in config.items() if k != "restore_mask"})
        layer.restore_mask = config.get("restore_mask", True)
        return layer


def joint_mask(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """What neither mask hides."""
    if first is None or second is None:
        return second if first is None else first
    return ops.logical_and(first, second)
