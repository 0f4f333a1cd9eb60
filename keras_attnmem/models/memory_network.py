"""The end-to-end memory network."""

import keras
from keras import ops

from keras_attnmem import checks
from keras_attnmem.constants import TYINGS
from keras_attnmem.layers.memory.memn2n_hop import MemN2NHop
from keras_attnmem.models.story_embedding import StoryEmbedding, StoryTimes


def memn2n(
    vocabulary_size: int,
    num_answers: int,
    *,
    units: int = 20,
    num_hops: int = 3,
    num_times: int = 50,
    tying: str = "adjacent",
    encoding: str = "centered",
    num_positions: int | None = None,
    noise: float = 0.1,
    use_linear_start: bool = False,
    use_blank_slots: bool = True,
    use_gate: bool = False,
    use_order: bool = False,
    activation: str | None = None,
    return_attention_scores: bool = False,
) -> keras.Model:
    """An end-to-end memory network (Sukhbaatar et al. 2015).

    Its inputs are `story` `[batch, slots, words]`, oldest sentence first, and `question`
    `[batch, words]`. Both hold word ids, with 0 for padding. Its output is logits
    `[batch, num_answers]`.

    Args:
        vocabulary_size: the largest word id, plus 1.
        num_answers: the number of answers. Adjacent tying scores answer i against the word with
            id i + 1, so give the answers the first ids.
        units: d, the width of the embeddings.
        num_hops: K.
        num_times: how many ages of a sentence have a temporal encoding of their own; older
            sentences share the last.
        tying: `"adjacent"` (each hop's A is the last one's C, B is the first A, and W the last
            C), or `"layerwise"` (one A and one C for all hops, and u ← H u + o).
        encoding: see `SentenceEncoder`.
        num_positions: see `SentenceEncoder`.
        noise: the share of blank memories put between sentences in training.
        use_linear_start: whether the callback `LinearStart` can switch the softmaxes off.
        use_blank_slots: whether a story of fewer than `num_times` sentences is filled up with
            blank slots, as in the authors' code; see `min_slots` of `MemN2NHop`.
        use_gate, use_order, activation: see `MemN2NHop`. The paper's model has none of them. A
            gated hop's result is doubled, after any activation, so that a half-open gate gives
            the plain hop.
        return_attention_scores: whether the weights `[batch, hops, slots]` are a second output.
    """
    checks.integer("vocabulary_size", vocabulary_size, low=2)
    checks.integer("num_answers", num_answers, high=vocabulary_size - 1)
    for name, value in {"units": units, "num_hops": num_hops, "num_times": num_times}.items():
        checks.integer(name, value)
    adjacent = checks.choice("tying", tying, TYINGS) == "adjacent"

    def embedding(name: str, times: int = num_times) -> StoryEmbedding:
        return StoryEmbedding(vocabulary_size, units, times, encoding, num_positions, name=name)

    story = keras.Input((None, None), dtype="int32", name="story")
    question = keras.Input((None,), dtype="int32", name="question")
    present = ops.any(story > 0, axis=-1)
    times = StoryTimes(num_times, noise, name="times")(present)
    embeddings = [embedding(f"embedding_{k}") for k in range(num_hops + 1 if adjacent else 2)]
    memories = [embed(story, times) for embed in embeddings]
    query = (embeddings[0] if adjacent else embedding("question_embedding", 0))(question)

    attention: list[keras.KerasTensor] = []
    hop = None
    for k in range(num_hops):
        if adjacent or hop is None:
            hop = MemN2NHop(
                use_query_kernel=not adjacent,
                use_linear_start=use_linear_start,
                min_slots=num_times if use_blank_slots else 0,
                use_gate=use_gate,
                use_order=use_order and (k > 0 if adjacent else num_hops > 1),
                activation=activation,
                name=f"hop_{k + 1}",
            )
        first = k if adjacent else 0
        order = {"previous_weights": attention[-1]} if use_order and k else {}
        query, weights = hop(
            query, *memories[first : first + 2], present, return_attention_scores=True, **order
        )
        query = 2 * query if use_gate else query
        attention.append(weights)

    if adjacent:
        logits = embeddings[-1](query, num_answers=num_answers)
    else:
        logits = keras.layers.Dense(num_answers, use_bias=False, name="answer")(query)
    outputs = (logits, ops.stack(attention, axis=1)) if return_attention_scores else logits
    return keras.Model({"story": story, "question": question}, outputs, name="memn2n")
