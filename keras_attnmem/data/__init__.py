"""File readers and generators of training data."""

from keras_attnmem.data.algorithms import algorithm_dataset
from keras_attnmem.data.generated_stories import generate_stories
from keras_attnmem.data.stories import Example, read_stories

__all__ = ["Example", "algorithm_dataset", "generate_stories", "read_stories"]
