"""The `dnc` package's side of dnc_speed.py and gpu_speed.py:
a request a line in, its median seconds out."""

import functools
import statistics
import sys
import time

import torch
from dnc import DNC

DEVICE = torch.device(sys.argv[1].replace("gpu", "cuda"))


@functools.cache
def build(features, slots, word, reads, units):
    model = DNC(
        input_size=features,
        hidden_size=units,
        num_hidden_layers=1,
        nr_cells=slots,
        cell_size=word,
        read_heads=reads,
        batch_first=True,
        gpu_id=DEVICE.index if DEVICE.type == "cuda" else -1,
    ).to(DEVICE)
    return model, torch.optim.Adam(model.parameters())


for line in sys.stdin:
    mode, *numbers = line.split()
    features, batch, steps, *sizes = map(int, numbers)
    model, optimizer = build(features, *sizes)
    x = torch.randn(batch, steps, features, device=DEVICE)
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        with torch.set_grad_enabled(mode == "train"):
            y, _ = model(x, (None, None, None), reset_experience=True)
        if mode == "train":
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(y, x).backward()
            optimizer.step()
        y.sum().item()  # Waits for the device.
        seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds), flush=True)
