"""Text to ids with TensorFlow ops alone, so that an export takes raw strings."""

from keras_attnmem.text.subwords import Subwords
from keras_attnmem.text.vocabulary import Vocabulary
from keras_attnmem.text.words import normalize, split_sentences, split_words

__all__ = ["Subwords", "Vocabulary", "normalize", "split_sentences", "split_words"]
