"""PyTorch's side of lstm_speed.py: a recipe and a number of steps in, seconds out."""

import functools
import json
import sys
import time
from types import SimpleNamespace

import torch
from torch import nn


@functools.cache
def build(**given):
    r = SimpleNamespace(**given)
    device = r.device.replace("gpu", "cuda")
    embed, drop = nn.Embedding(r.words, r.embedding_size), nn.Dropout(r.dropout)
    lstm = nn.LSTM(r.embedding_size, r.units, r.num_layers)
    head = nn.Sequential(nn.Linear(r.embedding_size, r.words))
    nn.init.normal_(embed.weight, std=0.06)
    if r.use_tying:
        head[0].weight = embed.weight
    if r.units != r.embedding_size:
        head.insert(0, nn.Linear(r.units, r.embedding_size, bias=False))
    weights = list(nn.ModuleList([embed, lstm, head]).to(device).parameters())
    kind = torch.optim.SGD if r.sgd_halves_after else torch.optim.AdamW
    optimizer = kind(weights, r.learning_rate, fused=True)

    def train(state):
        ids = torch.randint(r.words, (r.unroll + 1, r.batch_size), device=device)
        outputs, state = lstm(drop(embed(ids[:-1])), state)
        loss = nn.functional.cross_entropy(head(drop(outputs)).flatten(0, 1), ids[1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 0.5)
        optimizer.step()
        assert loss.isfinite()
        return [x.detach() for x in state]

    return train


for line in sys.stdin:
    recipe, steps = json.loads(line)
    train, state, started = build(**recipe), None, time.perf_counter()
    for _ in range(steps):
        state = train(state)
    print(time.perf_counter() - started, flush=True)
