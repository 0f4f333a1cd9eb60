"""Functional Keras models, with the callbacks that train them."""

# Importing these registers what they hold, so that saved models reload.
from keras_attnmem.models import (  # noqa: F401
    answer_loss,
    dialog_network,
    mention_reader,
    ngram_model,
    response_network,
)
from keras_attnmem.models.causal_blocks import causal_blocks
from keras_attnmem.models.encoder_decoder import EncoderDecoder
from keras_attnmem.models.language_network import LanguageNetwork
from keras_attnmem.models.linear_start import LinearStart
from keras_attnmem.models.memory_network import memn2n
from keras_attnmem.models.sequence_models import sequence_model, story_reader, story_seq2seq
from keras_attnmem.models.streaming import streaming_model, streaming_obstacles

__all__ = [
    "EncoderDecoder",
    "LanguageNetwork",
    "LinearStart",
    "causal_blocks",
    "memn2n",
    "sequence_model",
    "story_reader",
    "story_seq2seq",
    "streaming_model",
    "streaming_obstacles",
]
