"""The papers' data sets for tensorflow-datasets. Importing this package registers them there."""

from keras_attnmem.datasets.builders import Babi, Banking77, DialogBabi, Multi30k, Ptb
from keras_attnmem.datasets.catalogue import Splits, load

__all__ = ["Babi", "Banking77", "DialogBabi", "Multi30k", "Ptb", "Splits", "load"]
