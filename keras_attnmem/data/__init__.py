"""File readers and generators of training data."""

from keras_attnmem.data.algorithms import algorithm_dataset
from keras_attnmem.data.dialogs import Turn, read_dialogs
from keras_attnmem.data.generated_dialogs import generate_dialogs
from keras_attnmem.data.generated_notes import generate_notes
from keras_attnmem.data.generated_pairs import generate_pairs
from keras_attnmem.data.generated_stories import generate_stories
from keras_attnmem.data.pairs import Pair, read_pairs
from keras_attnmem.data.stories import Example, read_stories
from keras_attnmem.data.tables import Exchange, read_table

__all__ = [
    "Example",
    "Exchange",
    "Pair",
    "Turn",
    "algorithm_dataset",
    "generate_dialogs",
    "generate_notes",
    "generate_pairs",
    "generate_stories",
    "read_dialogs",
    "read_pairs",
    "read_stories",
    "read_table",
]
