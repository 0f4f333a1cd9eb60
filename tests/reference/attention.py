"""Bahdanau, Luong and Sukhbaatar et al. 2015 in float64 NumPy, one example at a time."""

import numpy as np


def softmax(x):
    e = np.exp(x - np.max(x))
    return e / e.sum()


def bahdanau(query, values, keys, w, u, b, v):
    energies = np.array([v @ np.tanh(w.T @ query + u.T @ key + b) for key in keys])
    alpha = softmax(energies)
    return sum(a * value for a, value in zip(alpha, values, strict=True)), alpha


def luong(query, values, keys, w_key=None, w_query=None, v=None, scale=1):
    if w_key is None:
        scores = [query @ key for key in keys]
    elif w_query is None:
        scores = [query @ w_key.T @ key for key in keys]
    else:
        w = np.concatenate([w_query, w_key]).T
        scores = [v @ np.tanh(w @ np.concatenate([query, key])) for key in keys]
    alpha = softmax(scale * np.array(scores))
    return alpha @ values, alpha


def sentence(words, encoding, num_positions=None):
    d = words.shape[1]
    big_j = num_positions or len(words)
    total = np.zeros(d)
    for index, word in enumerate(words, 1):
        j = min(index, big_j)
        for k in range(1, d + 1):
            weight = {
                "bag": 1,
                "position": (1 - j / big_j) - (k / d) * (1 - 2 * j / big_j),
                "centered": 1 + 4 * (k - (d + 1) / 2) * (j - (big_j + 1) / 2) / (d * big_j),
            }[encoding]
            total[k - 1] += weight * word[k - 1]
    return total


def hop(u, m, c, h=None, linear=False, min_slots=0):
    count = len(m)
    blank = np.zeros((max(min_slots - count, 0), len(u)))
    m, c = np.concatenate([m, blank]), np.concatenate([c, blank])
    p = m @ u if linear else softmax(m @ u)
    return (u if h is None else h.T @ u) + p @ c, p[:count]


def ordered_gated_hop(u, m, c, previous, w, b, r, r_bias):
    """The gate of Liu & Perez 2017, order, and a ReLU."""
    before, same = r.T @ u + r_bias
    p = softmax(
        np.array(
            [m[i] @ u + before * sum(previous[i + 1 :]) + same * previous[i] for i in range(len(m))]
        )
    )
    t = 1 / (1 + np.exp(-(w.T @ u + b)))
    return np.maximum((p @ c) * t + u * (1 - t), 0), p


def key_value(q, keys, values, rs, projection=None):
    """Miller et al. 2016."""
    hops = []
    for r in [*rs, None]:
        hops.append(softmax(keys @ q))
        o = hops[-1] @ values
        if r is not None:
            q = r.T @ (q + (o if projection is None else projection.T @ o))
    return o, np.array(hops)


def window(mode, size, states, w_h, w_y, w, w_r, w_x):
    """Daniluk et al. 2017."""
    parts = np.split(states, states.shape[1] // len(w), axis=1)
    k, v, p = {"attention": parts * 3, "key-value": [*parts, parts[-1]]}.get(mode, parts)
    outputs, alphas = [], np.zeros((len(states), size))
    for t in range(len(states)):
        before = list(range(t - 1, max(t - size, 0) - 1, -1))
        if before:
            energies = [w @ np.tanh(w_y.T @ k[i] + w_h.T @ k[t]) for i in before]
            alphas[t, : len(before)] = softmax(np.array(energies))
        outputs.append(np.tanh(w_r.T @ (alphas[t, : len(before)] @ v[before]) + w_x.T @ p[t]))
    return outputs, alphas


def memn2n(story, question, hops, b, w, h, encoding, linear, min_slots, extras=None):
    """`hops` holds (A, T_A, C, T_C) for each hop; `story` is a list of lists of ids. `extras`
    holds the kernel and bias of each hop's gate and of its order, and adds a tanh."""

    def memories(words, times):
        ages = [min(age, len(times) - 1) for age in reversed(range(len(story)))]
        return np.array([sentence(words[s], encoding) for s in story]) + times[ages]

    u = sentence(b[question], encoding)
    p = np.zeros(len(story))
    for k, (a, t_a, c, t_c) in enumerate(hops):
        m, c = memories(a, t_a), memories(c, t_c)
        if extras is None:
            u, _ = hop(u, m, c, h, linear, min_slots)
            continue
        gate, gate_bias, order, order_bias = extras[k]
        before, same = order.T @ u + order_bias if k else (0, 0)
        scores = [m[i] @ u + before * sum(p[i + 1 :]) + same * p[i] for i in range(len(m))]
        blanks = np.zeros(max(min_slots - len(m), 0))
        p = m @ u if linear else softmax(np.concatenate([scores, blanks]))[: len(m)]
        t = 1 / (1 + np.exp(-(gate.T @ u + gate_bias)))
        u = 2 * np.tanh((p @ c) * t + (u if h is None else h.T @ u) * (1 - t))
    return w @ u


def local(queries, values, window, w_key, w_p=None, v_p=None):
    """Luong's local-m, or with `w_p` and `v_p` local-p, on the general score."""
    size, found = len(values), []
    for t, query in enumerate(queries):
        p = min(t, size - 1)
        if w_p is not None:
            p = size / (1 + np.exp(-v_p[:, 0] @ np.tanh(w_p.T @ query)))
        near = np.array([s for s in range(size) if p - window <= s <= p + window])
        alpha = np.zeros(size)
        alpha[near] = luong(query, values[near], values[near], w_key)[1]
        if w_p is not None:
            alpha *= np.exp(-((np.arange(size) - p) ** 2) / (2 * (window / 2) ** 2))
        found.append((alpha @ values, alpha))
    return list(zip(*found, strict=True))


def location_sensitive(queries, values, w, u, b, v, filters, to_hidden):
    """Chorowski et al. 2015, equations 8 and 9."""
    alpha, found, reach = np.zeros(len(values)), [], len(filters) // 2
    for query in queries:
        f = np.array([np.correlate(np.pad(alpha, reach), row) for row in filters.T]).T
        hidden = query @ w + values @ u + f @ to_hidden + b
        alpha = softmax(np.tanh(hidden) @ v)
        found.append((alpha @ values, alpha))
    return list(zip(*found, strict=True))


def coverage(queries, values, w, u, b, v, w_c):
    """See et al. 2017, equations 10 and 11."""
    alphas = []
    for query in queries:
        covered = sum(alphas, np.zeros(len(values)))
        alphas.append(softmax(np.tanh(query @ w + values @ u + np.outer(covered, w_c) + b) @ v))
    return np.array(alphas) @ values, alphas


def multi_head(queries, values, num_heads, w_q, w_k, w_v, w_o):
    """Vaswani et al. 2017, section 3.2.2."""
    heads, alphas = [], []
    for q, k, v in zip(*(np.split(w, num_heads, axis=1) for w in (w_q, w_k, w_v)), strict=True):
        scores = (queries @ q) @ (values @ k).T / np.sqrt(q.shape[1])
        alphas.append(np.array([softmax(row) for row in scores]))
        heads.append(alphas[-1] @ (values @ v))
    return np.concatenate(heads, axis=1) @ w_o, np.mean(alphas, axis=0)
