"""Models that are one recurrent layer, usually with a memory."""

from typing import Any

import keras

from keras_attnmem import checks
from keras_attnmem.constants import SEQUENCE_CELLS
from keras_attnmem.layers.memory.dnc import DNC
from keras_attnmem.layers.memory.ntm import NTM


def sequence_model(cell: str, input_size: int, output_size: int, **arguments: Any) -> keras.Model:
    """Builds a recurrent model that outputs logits at every time step.

    Args:
        cell: `"dnc"` or `"ntm"` for one such layer, named `memory`, or `"lstm"` for the papers'
            baseline of three LSTM layers without an external memory.
        input_size: Number of input features at each step.
        output_size: Number of logits at each step.
        **arguments: Arguments of `DNC`, `NTM` or `keras.layers.LSTM`, such as `memory_size`. The
            LSTMs default to `units=256`.

    Returns:
        A functional model from `inputs` of shape `[batch, steps, input_size]` to logits of shape
            `[batch, steps, output_size]`.

    Example:

        >>> model = keras_attnmem.models.sequence_model("ntm", 5, 4, memory_size=8)
        >>> model.output_shape
        (None, None, 4)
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
    """Builds a DNC that reads a story and then a question, and answers at the last word.

    Args:
        vocabulary_size: The largest word id, plus 1.
        num_answers: Number of answers.
        units: Size of the word embeddings. Defaults to `32`.
        **arguments: Arguments of the `DNC` layer, which is named `memory`, such as `memory_size`.

    Returns:
        A functional model from `words`, ids of shape `[batch, steps]` with 0 for padding, to
            logits of shape `[batch, num_answers]`.

    Example:

        >>> model = keras_attnmem.models.story_reader(10, num_answers=4, units=4, memory_size=8)
        >>> model.output_shape
        (None, 4)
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
    """Builds the baseline for `story_reader`: an LSTM encoder-decoder without an external memory.

    One LSTM reads the story and then the question. A second starts from its final state and
    predicts the answer, which is a single token.

    Args:
        vocabulary_size: The largest word id, plus 1.
        num_answers: Number of answers.
        units: Size of the embeddings and of both LSTMs. Defaults to `64`.
        dropout: Dropout rate on the embeddings and on the decoder's output. Defaults to `0.2`.

    Returns:
        A functional model from `words`, ids of shape `[batch, steps]` with 0 for padding, to
            logits of shape `[batch, num_answers]`.

    Example:

        >>> model = keras_attnmem.models.story_seq2seq(10, num_answers=4, units=4)
        >>> model.output_shape
        (None, 4)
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
