"""Functional Keras models, with the callbacks that train them."""

from keras_attnmem.models import answer_loss  # noqa: F401  (registers its loss)
from keras_attnmem.models.dialog_network import DialogNetwork
from keras_attnmem.models.encoder_decoder import EncoderDecoder
from keras_attnmem.models.language_network import LanguageNetwork
from keras_attnmem.models.linear_start import LinearStart
from keras_attnmem.models.memory_network import memn2n
from keras_attnmem.models.ngram_model import NgramModel
from keras_attnmem.models.sequence_models import sequence_model, story_reader, story_seq2seq

__all__ = [
    "DialogNetwork",
    "EncoderDecoder",
    "LanguageNetwork",
    "LinearStart",
    "NgramModel",
    "memn2n",
    "sequence_model",
    "story_reader",
    "story_seq2seq",
]
