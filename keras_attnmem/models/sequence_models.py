"""Models that are one recurrent layer, usually with a memory."""

from typing import Any

import keras

from keras_attnmem import checks
from keras_attnmem.constants import SEQUENCE_CELLS
from keras_attnmem.layers.memory.dnc import DNC
from keras_attnmem.layers.memory.ntm import NTM


def sequence_model(cell: str, input_size: int, output_size: int, **arguments: Any) -> keras.Model:
    """Maps `inputs` `[batch, steps, input_size]` to logits `[batch, steps, output_size]`.

    Args:
        cell: `"dnc"` or `"ntm"`, in a layer named `memory`, or `"lstm"` for the papers' baseline
            of three LSTM layers without a memory.
        input_size: features in.
        output_size: logits out.
        **arguments: those of `DNC`, `NTM` or `keras.layers.LSTM` (256 `units` by default).
    """
    x = inputs = keras.Input((None, checks.integer("input_size", input_size)), name="inputs")
    if checks.choice("cell", cell, SEQUENCE_CELLS) == "lstm":
        for _ in range(3):
            x = keras.layers.LSTM(**{"units": 256, **arguments}, return_sequences=True)(x)
        x = keras.layers.Dense(output_size)(x)
    else:
        layer = DNC if cell == "dnc" else NTM
        x = layer(output_size, return_sequences=True, name="memory", **arguments)(x)
    return keras.Model(inputs, x, name=cell)


def story_reader(
    vocabulary_size: int, num_answers: int, *, units: int = 32, **arguments: Any
) -> keras.Model:
    """A DNC that reads `words` `[batch, steps]`, a story and then its question, and gives
    logits `[batch, num_answers]` at the last word. Id 0 is padding.

    Args:
        vocabulary_size: the largest word id, plus 1.
        num_answers: the number of answers.
        units: the width of the word embeddings.
        **arguments: those of `DNC`, which is the layer named `memory`.
    """
    words = keras.Input((None,), dtype="int32", name="words")
    vectors = keras.layers.Embedding(
        vocabulary_size,
        units,
        embeddings_initializer=keras.initializers.RandomNormal(stddev=0.5),
        name="embedding",
    )(words)
    logits = DNC(num_answers, name="memory", **arguments)(vectors, mask=words > 0)
    return keras.Model(words, logits, name="story_reader")


def story_seq2seq(
    vocabulary_size: int, num_answers: int, *, units: int = 64, dropout: float = 0.2
) -> keras.Model:
    """The baseline without a memory. One LSTM reads `words` as `story_reader` does, and a second
    starts from its last state and writes the answer, which is one token, as logits.

    Args:
        vocabulary_size: the largest word id, plus 1.
        num_answers: the number of answers.
        units: the width of the embeddings and of both LSTMs.
        dropout: on the embeddings and the decoder's output.
    """
    words = keras.Input((None,), dtype="int32", name="words")
    initializer = keras.initializers.RandomNormal(stddev=0.5)
    embed, drop = keras.layers.Embedding(vocabulary_size, units, initializer), keras.layers.Dropout
    encoder = keras.layers.LSTM(units, return_state=True, use_cudnn=False)
    encoder.supports_masking = True  # Or Keras 3.16 warns that the mask ends here.
    _, *state = encoder(drop(dropout)(embed(words)), mask=words > 0)
    start = embed(words[:, :1] * 0)  # The id of padding is free to start the decoder.
    written = keras.layers.LSTM(units, use_cudnn=False)(start, initial_state=state)
    logits = keras.layers.Dense(num_answers)(drop(dropout)(written))
    return keras.Model(words, logits, name="story_seq2seq")
