"""Search on a model small enough to list every sequence."""

import functools
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.search import BoundStep, beam_search, greedy_search, sample
from tests.helpers import assert_close, normal

SIZE, END = 4, 1
EMBED, MIX, OUT = 1.5 * normal(SIZE, 5), normal(5, 5), normal(5, SIZE)
IDS = {"start_id": 0, "end_id": END}


def step(ids, state):
    hidden = tf.tanh(tf.gather(EMBED, ids) + state["hidden"] @ MIX)
    return tf.nn.log_softmax(hidden @ OUT), {"hidden": hidden}


def follow(first, tokens):
    """The log-probability of `tokens` and the end, and the state at each step, in NumPy."""
    total, states, hidden = 0, [], first
    for before, token in itertools.pairwise([0, *tokens, END]):
        hidden = np.tanh(EMBED[before] + hidden @ MIX)
        logits = hidden @ OUT
        total += logits[token] - np.log(np.exp(logits).sum())
        states.append(hidden)
    return total, np.array(states)


def tokens_of(ids, length):
    assert (ids[length:] == END).all()
    return tuple(ids[:length])


@pytest.mark.parametrize(("alpha", "banned"), [(0, ()), (1.5, ()), (0.6, (2,))])
def test_a_beam_as_wide_as_the_space_finds_every_sequence_in_order(alpha, banned):
    first, limits = normal(2, 5), [3, 2]
    found = beam_search(
        step,
        {"hidden": first},
        **IDS,
        max_length=limits,
        beam_width=45,
        length_penalty=alpha,
        banned_ids=banned,
    )
    for row, limit in enumerate(limits):
        words = sorted({0, 2, 3} - set(banned))
        space = [s for n in range(limit + 1) for s in itertools.product(words, repeat=n)]
        scores = {s: follow(first[row], s)[0] / ((6 + len(s)) / 6) ** alpha for s in space}
        ranked = sorted(space, key=scores.get, reverse=True)
        listed = list(map(tokens_of, found.ids[row].numpy(), found.lengths[row].numpy()))
        assert listed[: len(space)] == ranked
        assert_close(found.scores[row, : len(space)], np.array([scores[s] for s in ranked]))
        assert (found.scores[row, len(space) :].numpy() == np.float32(-1e30)).all()


@pytest.mark.parametrize("width", [2, 3])
def test_scores_and_alignments_follow_their_beams_alone_and_in_a_batch(width):
    first, limits = normal(12, 5), np.arange(12) % 7

    @tf.function(input_signature=[tf.TensorSpec([None, 5]), tf.TensorSpec([None], tf.int64)])
    def run(first, limits):
        options = {"max_length": limits, "beam_width": width, "record": lambda s: s["hidden"]}
        return beam_search(step, {"hidden": first}, **IDS, **options)

    together = tf.nest.map_structure(np.asarray, run(first, limits))
    for row in range(12):
        alone = run(first[row : row + 1], limits[row : row + 1])
        assert (alone.ids[0] == together.ids[row, :, : alone.ids.shape[2]]).numpy().all()
        for ids, length, log_prob, _, looked in zip(*(x[row] for x in together), strict=True):
            if log_prob > -1e29:
                total, states = follow(first[row], tokens_of(ids, length))
                assert length <= limits[row]
                assert_close([log_prob, looked[: length + 1]], [total, states])
                assert not looked[length + 1 :].any()


@pytest.mark.parametrize(
    ("width", "batch", "from_logits"), [(1, 5, False), (3, 20, True), (6, 1, False), (2, 0, True)]
)
def test_ended_examples_leave_a_bound_step_and_nothing_else_changes(width, batch, from_logits):
    first, memory, limits = normal(batch, 5), normal(batch, 1, 5), np.arange(batch) % 7 + 1
    num_rows = tf.Variable(0)

    def bind(memory, _, shift=0.0):
        def with_memory(ids, hidden):
            num_rows.assign_add(tf.size(ids))
            hidden = tf.reshape(hidden, [tf.shape(memory)[0], -1, 5]) + memory
            log_probs, state = step(ids, {"hidden": tf.reshape(hidden, [-1, 5])})
            return log_probs + shift * hidden[0, 0, 0], state["hidden"]

        return with_memory

    @tf.function(input_signature=[tf.TensorSpec([None, 5]), tf.TensorSpec([None, 1, 5])])
    def leaving(first, memory):
        shifted = functools.partial(bind, shift=5.0 * from_logits)
        return beam_search(
            BoundStep(shifted, memory, None, from_logits=from_logits), first, **options
        )

    options = {**IDS, "max_length": limits, "beam_width": width, "record": lambda s: s}
    found, rows_with_leaving = leaving(first, memory), int(num_rows)
    assert_close(found, beam_search(bind(memory, None), first, **options))
    assert rows_with_leaving <= 0.9 * (num_rows - rows_with_leaving).numpy()


def test_a_bound_step_keeps_the_mask_that_its_memory_carries():
    embed = keras.layers.Embedding(SIZE, SIZE, "normal", mask_zero=True)
    decoder = ka.AttentionDecoder(keras.layers.GRUCell(SIZE), ka.LuongAttention(), order="luong")
    memory = embed(np.array([[2, 3, 0], [3, 0, 0], [1, 2, 3]]))
    decoder(memory, memory)

    def bind(memory):
        advance, _ = decoder.start(memory)
        return lambda ids, state: advance(tf.one_hot(ids, SIZE), state)

    bound, first = BoundStep(bind, memory, from_logits=True), decoder.start(memory)[1]
    options = {**IDS, "max_length": 2, "beam_width": 2, "record": lambda state: state[0]}
    found = beam_search(bound, first, **options)
    assert not found.alignments[1, :, :, 1:].numpy().any()
    assert_close(found, beam_search(bound.__call__, first, **options))


@pytest.mark.parametrize("banned", [(), (0, 3)])
def test_beam_one_and_the_best_draw_equal_greedy(banned):
    state, options = {"hidden": normal(30, 5)}, {**IDS, "max_length": 6, "banned_ids": banned}
    greedy = greedy_search(step, state, **options)
    assert len(set(greedy.lengths.numpy())) > 1
    assert_close([x[:, 0] for x in beam_search(step, state, **options, beam_width=1)], greedy)
    assert_close(sample(step, state, **options, top_k=1), greedy)


def test_samples_are_drawn_as_often_as_they_are_probable():
    first = normal(5)
    state, options = {"hidden": np.tile(first, (4000, 1))}, {**IDS, "max_length": 3}
    drawn = sample(step, state, **options, seed=1)
    sequences = list(map(tokens_of, drawn.ids.numpy(), drawn.lengths.numpy()))
    for tokens in {s for s in sequences if len(s) < 3}:
        log_prob = follow(first, tokens)[0]
        assert sequences.count(tokens) / 4000 == pytest.approx(np.exp(log_prob), abs=0.03)
        assert_close(drawn.log_probs[sequences.index(tokens)], log_prob)
    assert_close(sample(step, state, **options, seed=1), drawn)
    assert not np.array_equal(sample(step, state, **options, seed=2).ids, drawn.ids)


@pytest.mark.parametrize("size", [31, 64, 1000])
def test_the_best_tokens_are_found_in_a_vocabulary_of_any_size(size):
    log_probs = tf.nn.log_softmax(normal(1, size))

    def unigram(ids, state):
        return tf.repeat(log_probs - 99 * tf.one_hot(END, size), len(ids), axis=0), state

    found = beam_search(unigram, tf.zeros([1]), **IDS, max_length=1, beam_width=7)
    assert list(found.ids[0, :, 0]) == [i for i in np.argsort(-log_probs[0]) if i != END][:7]


def test_the_best_ended_hypothesis_is_never_lost():
    table = np.log([[0.69, 0.29, 0.01, 0.01], [0.25] * 4, [0.49, 0.01, 0.49, 0.01], [0.25] * 4])
    table = table[:, [2, 1, 0, 3]].astype("float32")  # After the start, 2 or the end; then a fork.

    def bigram(ids, first):
        return tf.gather(table, tf.where(first, 0, 2)), tf.zeros_like(first)

    found = beam_search(bigram, np.ones(1, bool), **IDS, max_length=4, beam_width=2)
    assert found.lengths[0, 0] == 0 and found.log_probs[0, 0] == table[0, END]


@pytest.mark.parametrize("name", ["beam_width", "max_length", "length_penalty"])
def test_a_wrong_argument_is_named(name):
    with pytest.raises(ka.InputError, match=f"{name}=-1"):
        beam_search(step, {"hidden": normal(1, 5)}, **IDS, **{"max_length": 3, name: -1})
