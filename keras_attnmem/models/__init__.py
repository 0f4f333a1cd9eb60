"""Functional Keras models, with the callbacks that train them."""

from keras_attnmem.models import answer_loss  # noqa: F401  (registers its loss)
from keras_attnmem.models.encoder_decoder import EncoderDecoder
from keras_attnmem.models.linear_start import LinearStart
from keras_attnmem.models.memn2n import memn2n
from keras_attnmem.models.response_network import ResponseNetwork
from keras_attnmem.models.sequence_models import sequence_model, story_reader

__all__ = [
    "EncoderDecoder",
    "LinearStart",
    "ResponseNetwork",
    "memn2n",
    "sequence_model",
    "story_reader",
]
