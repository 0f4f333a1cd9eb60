"""The NTM (Graves et al. 2014) and the DNC (Graves et al. 2016) in float64 NumPy.

One sequence at a time, with the papers' symbols and their N × W memory. `p` maps names to weights.
"""

import numpy as np

from tests.reference.attention import softmax

EPS = 1e-6


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def oneplus(x):
    return 1 + np.log1p(np.exp(x))


def control(kind, p, x, state):
    z = x @ p["controller/kernel"]
    if kind == "feedforward":
        return np.tanh(z + p["controller/bias"]), state
    h, c = state
    recurrent = h @ p["controller/recurrent_kernel"]
    if kind == "lstm":
        i, f, g, o = np.split(z + recurrent + p["controller/bias"], 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    else:
        x_z, x_r, x_h = np.split(z + p["controller/bias"][0], 3)
        h_z, h_r, h_h = np.split(recurrent + p["controller/bias"][1], 3)
        update = sigmoid(x_z + h_z)
        h = update * h + (1 - update) * np.tanh(x_h + sigmoid(x_r + h_r) * h_h)
    return h, (h, c)


def lookup(memory, key, beta, mask=1.0):
    def cosine(a, b):
        return a @ b / (np.sqrt(a @ a + EPS) * np.sqrt(b @ b + EPS))

    return softmax(np.array([beta * cosine(key * mask, row * mask) for row in memory]))


def allocation(usage):
    a, product = np.zeros(len(usage)), 1.0
    for slot in np.argsort(usage, kind="stable"):
        a[slot] = (1 - usage[slot]) * product
        product *= usage[slot]
    return a


def sharpen(w, power):
    return (w + EPS) ** power / np.sum((w + EPS) ** power)


def reader(vector):
    """A function that takes the next entries off the interface vector."""
    entries = iter(vector)
    return lambda *shape: np.array([next(entries) for _ in range(np.prod(shape))]).reshape(shape)


def dnc(xs, p, config):
    n, w, r = config["memory_size"], config["word_size"], config["num_reads"]
    state = (np.zeros(config["controller_units"]),) * 2
    memory, link, reads, w_r = (
        np.zeros((n, w)),
        np.zeros((n, n)),
        np.zeros((r, w)),
        np.zeros((r, n)),
    )
    usage, precedence, w_w = np.zeros((3, n))
    outputs, trace = [], []
    for x in xs:
        h, state = control(config["controller"], p, np.concatenate([x, *reads]), state)
        xi = h @ p["interface/kernel"] + p["interface/bias"]
        if config["use_layer_norm"]:
            xi = (xi - xi.mean()) / np.sqrt(xi.var() + 1e-3)
            xi = xi * p["interface_norm/gamma"] + p["interface_norm/beta"]
        take = reader(xi)
        k_r, beta_r, k_w, beta_w = take(r, w), oneplus(take(r)), take(w), oneplus(take(1))[0]
        e, v, f, (g_a, g_w) = sigmoid(take(w)), take(w), sigmoid(take(r)), sigmoid(take(2))
        pi = [softmax(row) for row in take(r, 3)] if config["use_links"] else [(0, 1, 0)] * r
        masks = 0.1 + 0.9 * sigmoid(take(r + 1, w)) if config["use_lookup_mask"] else [1] * (r + 1)
        powers = oneplus(take(r, 2)) if config["use_link_sharpening"] else None

        psi = np.prod([1 - f[i] * w_r[i] for i in range(r)], axis=0)
        usage = (usage + w_w - usage * w_w) * psi
        w_w = g_w * (g_a * allocation(usage) + (1 - g_a) * lookup(memory, k_w, beta_w, masks[r]))
        if config["use_deallocation"]:
            memory = memory * psi[:, None]
        memory = memory * (1 - np.outer(w_w, e)) + np.outer(w_w, v)
        for i in range(n):
            for j in range(n):
                kept = (1 - w_w[i] - w_w[j]) * link[i, j]
                link[i, j] = 0 if i == j else kept + w_w[i] * precedence[j]
        precedence = (1 - w_w.sum()) * precedence + w_w
        for i in range(r):
            backward, forward = link.T @ w_r[i], link @ w_r[i]
            if powers is not None:
                backward, forward = sharpen(backward, powers[i, 0]), sharpen(forward, powers[i, 1])
            content = lookup(memory, k_r[i], beta_r[i], masks[i])
            w_r[i] = pi[i][0] * backward + pi[i][1] * content + pi[i][2] * forward
        reads = w_r @ memory
        outputs.append(np.concatenate([h, *reads]) @ p["output/kernel"] + p["output/bias"])
        trace.append({"read_weights": w_r.copy(), "write_weights": w_w[None], "usage": usage})
    return np.array(outputs), trace


def _address(memory, previous, k, beta, g, s, gamma):
    n = len(memory)
    gated = sigmoid(g) * lookup(memory, np.tanh(k), oneplus(beta) - 1) + (1 - sigmoid(g)) * previous
    shifted = np.zeros(n)
    for j in range(n):
        for offset, share in zip((-1, 0, 1), softmax(s), strict=True):
            shifted[(j + offset) % n] += gated[j] * share
    return sharpen(shifted, oneplus(gamma))


def ntm(xs, p, config):
    n, w, r = config["memory_size"], config["word_size"], config["num_reads"]
    writes = config["num_writes"]
    state = (np.zeros(config["controller_units"]),) * 2
    memory, reads = np.zeros((n, w)), np.zeros((r, w))
    w_r, w_w = np.eye(n)[[0] * r], np.eye(n)[[0] * writes]
    outputs, trace = [], []
    for x in xs:
        h, state = control(config["controller"], p, np.concatenate([x, *reads]), state)
        take = reader(h @ p["interface/kernel"] + p["interface/bias"])
        read_heads, write_heads = (
            [take(c, w), take(c), take(c), take(c, 3), take(c)] for c in (r, writes)
        )
        e, a = sigmoid(take(writes, w)), np.tanh(take(writes, w))
        w_w = np.array([_address(memory, *head) for head in zip(w_w, *write_heads, strict=True)])
        for i in range(writes):
            memory = memory * (1 - np.outer(w_w[i], e[i]))
        for i in range(writes):
            memory = memory + np.outer(w_w[i], a[i])
        w_r = np.array([_address(memory, *head) for head in zip(w_r, *read_heads, strict=True)])
        reads = w_r @ memory
        outputs.append(np.concatenate([h, *reads]) @ p["output/kernel"] + p["output/bias"])
        trace.append({"read_weights": w_r, "write_weights": w_w})
    return np.array(outputs), trace
