"""`SlidingWindowAttention`, against attention that is written out step by step."""

import numpy as np
import pytest

import keras_attnmem as ka
from tests.helpers import assert_close, check, normal, randomize


def reference(x, query_kernel, query_bias, key_kernel, value_kernel, bias, kernel, output_bias):
    heads, window = bias.shape
    parts = x @ query_kernel + query_bias, x @ key_kernel, x @ value_kernel
    q, k, v = (part.reshape(len(x), heads, -1) for part in parts)
    context, shown = np.zeros(q.shape), np.zeros((len(x), window))
    for t, head in np.ndindex(len(x), heads):
        seen = np.arange(t, max(t - window, -1), -1)
        scores = k[seen, head] @ q[t, head] / np.sqrt(q.shape[2]) + bias[head, t - seen]
        weights = np.exp(scores) / np.exp(scores).sum()
        context[t, head] = weights @ v[seen, head]
        shown[t, t - seen] += weights / heads
    return context.reshape(len(x), -1) @ kernel + output_bias, shown


@pytest.mark.parametrize(
    ("window", "steps"), [(1, 3), (3, 1), (3, 35), (20, 7), (20, 45), (130, 140)]
)
def test_outputs_weights_and_gradients(window, steps):
    layer = ka.SlidingWindowAttention(window, num_heads=2)
    check(layer, [normal(2, steps, 5)], reference, return_attention_scores=True)


def test_a_masked_step_takes_no_place_in_a_window():
    layer, x, mask = ka.SlidingWindowAttention(3), normal(1, 40, 4), normal(1, 40) > 0
    layer.build(x.shape)
    randomize(layer)
    outputs = np.array(layer(np.where(mask[..., None], x, np.nan), mask=mask))
    assert_close(outputs[mask], layer(x[:, mask[0]])[0])
    assert not outputs[~mask].any()
