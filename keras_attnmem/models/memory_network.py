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
    """Builds an end-to-end memory network, which answers a question about a story.

    Sukhbaatar et al. 2015, "End-To-End Memory Networks". The matrices A and C embed the story's
    sentences, B embeds the question, `MemN2NHop` layers read the story, and W scores the answers.

    Args:
        vocabulary_size: The largest word id, plus 1.
        num_answers: Number of answers, less than `vocabulary_size`. Adjacent tying scores answer i
            with the embedding of word id i + 1, so give the answer words the first ids.
        units: Size of the embeddings, d. Defaults to `20`.
        num_hops: Number of hops, K. Defaults to `3`.
        num_times: Number of most recent sentences that have a temporal encoding of their own.
            Older sentences share the last one. Defaults to `50`.
        tying: With `"adjacent"`, each hop's A is the previous hop's C, B is the first A, and W is
            the last C. With `"layerwise"`, all hops share one A and one C, and u ← H u + o.
            Defaults to `"adjacent"`.
        encoding: How `SentenceEncoder` weights the words of a sentence: `"position"`,
            `"centered"` or `"bag"`. Defaults to `"centered"`.
        num_positions: A fixed sentence length for that encoding. Defaults to `None`, which uses
            each sentence's own length.
        noise: The most blank memories inserted at random in training, as a fraction of the
            number of sentences. Defaults to `0.1`.
        use_linear_start: Whether the callback `LinearStart` can switch the softmaxes off.
            Defaults to `False`.
        use_blank_slots: Whether a story of fewer than `num_times` sentences is filled up with
            blank slots that take part in the softmax, as in the authors' code. Defaults to `True`.
        use_gate: Whether each hop gates its update, which the paper's model does not. A gated
            hop's result is doubled, after any activation, so that a gate of 0.5 gives the plain
            hop. Defaults to `False`.
        use_order: Whether a hop can prefer the sentences before or after the one that the
            previous hop read, which the paper's model cannot. Defaults to `False`.
        activation: Activation after each hop, `"relu"` or `"tanh"`. Defaults to `None`, as in the
            paper.
        return_attention_scores: Whether the attention weights, of shape
            `[batch, num_hops, slots]`, are a second output. Defaults to `False`.

    Returns:
        A functional model that outputs logits of shape `[batch, num_answers]`. It takes a
            dictionary of word ids, with 0 for padding: `"story"` of shape `[batch, slots, words]`,
            oldest sentence first, and `"question"` of shape `[batch, words]`.

    Example:

        >>> model = keras_attnmem.models.memn2n(vocabulary_size=10, num_answers=4, units=4)
        >>> x = {"story": np.ones((2, 3, 5), "int32"), "question": np.ones((2, 5), "int32")}
        >>> tuple(model(x).shape)
        (2, 4)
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
