"""A user's `tf.function` runs AutoGraph on our code, which warns of what it cannot convert."""

import keras
import tensorflow as tf

import keras_attnmem as ka
from tests.helpers import assert_close, normal
from tests.layers.cases import SMALL


def test_what_users_call_directly_is_converted(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    dnc, memory = ka.DNC(4, **SMALL), tf.constant(normal(2, 3, 4))
    decoder = ka.AttentionDecoder(keras.layers.GRUCell(4), ka.LuongAttention(), order="luong")
    dnc(memory), decoder(memory, memory)

    def bind(memory):
        advance, _ = decoder.start(memory)
        return lambda ids, state: advance(tf.one_hot(ids, 4), state)

    def run(memory):
        step = ka.search.BoundStep(bind, memory, from_logits=True)
        options = {"start_id": 0, "end_id": 1, "max_length": 2}
        found = ka.search.beam_search(step, decoder.start(memory)[1], **options, beam_width=2)
        return found.log_probs, dnc.trace(memory)["reads"]

    assert_close(tf.function(run)(memory), run(memory))
