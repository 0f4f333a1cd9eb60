"""Searches and traces of masked sequences. As a script, it saves the results on the current back
end, under `jax.jit` if that is JAX, and without TensorFlow."""

import sys

if __name__ == "__main__":
    sys.modules["tensorflow"] = None

import keras
import numpy as np
from keras import ops

import keras_attnmem as ka
from keras_attnmem.search import BoundStep, beam_search, greedy_search, sample

IDS = np.array([[2, 3, 0], [3, 0, 0], [1, 2, 3], [4, 4, 0]], "int32")
OPTIONS = {"start_id": 0, "end_id": 1, "max_length": [3, 0, 2, 3], "record": lambda s: s[0]}


def results():
    embed, dnc = keras.layers.Embedding(5, 5, mask_zero=True), ka.DNC(2, 4, 3, use_kernel=False)
    decoder = ka.AttentionDecoder(keras.layers.GRUCell(5), ka.LuongAttention(), order="luong")
    decoder(embed(IDS), embed(IDS)), dnc(embed(IDS))
    for seed, weight in enumerate([*embed.weights, *decoder.weights, *dnc.weights]):
        weight.assign(np.random.default_rng(seed).normal(size=weight.shape))

    def bind(memory):
        advance, _ = decoder.start(memory)
        return lambda ids, state: advance(ops.one_hot(ids, 5), state)

    def run(ids):
        memory = embed(ids)
        step, first = BoundStep(bind, memory, from_logits=True), decoder.start(memory)[1]
        return [
            beam_search(step, first, **OPTIONS, beam_width=3, length_penalty=1.0, banned_ids=[0]),
            greedy_search(step, first, **OPTIONS, banned_ids=[1]),
            sample(step, first, **OPTIONS, top_k=1, seed=3, banned_ids=[1]),
            dnc.trace(memory)["reads"],
        ]

    found = [run(ops.convert_to_tensor(IDS))]
    if keras.backend.backend() == "jax":
        import jax

        run = jax.jit(run)
    found.append(run(ops.convert_to_tensor(IDS)))
    return [ops.convert_to_numpy(x) for x in keras.tree.flatten(found)]


if __name__ == "__main__":
    np.savez(sys.argv[1], *results())
