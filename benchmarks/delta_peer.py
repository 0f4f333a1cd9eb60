"""The side of transformers in delta_speed.py and gpu_speed.py:
a request a line in, its seconds out."""

import functools
import statistics
import sys
import time

import torch
from transformers import DynamicCache, Qwen3NextConfig
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

# `torch.set_default_device` would slow every op.
DEVICE = torch.device(sys.argv[1].replace("gpu", "cuda"))


@functools.cache
def build(width, heads, size):
    config = Qwen3NextConfig(
        hidden_size=width,
        num_hidden_layers=1,
        layer_types=["linear_attention"],
        linear_num_key_heads=heads,
        linear_num_value_heads=heads,
        linear_key_head_dim=size,
        linear_value_head_dim=size,
    )
    block = Qwen3NextGatedDeltaNet(config, 0).to(DEVICE)
    return config, block, torch.optim.Adam(block.parameters())


for line in sys.stdin:
    mode, *numbers = line.split()
    count, batch, steps, width, heads, size = map(int, numbers)
    config, block, optimizer = build(width, heads, size)
    x = torch.randn((1, 1, width) if mode == "step" else (batch, steps, width), device=DEVICE)
    cache, seconds = DynamicCache(config=config) if mode == "step" else None, []
    for step in range(count):
        started = time.perf_counter()
        with torch.set_grad_enabled(mode == "train"):
            y = block(x, cache)
        if mode == "train":
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(y, x).backward()
            optimizer.step()
        if DEVICE.type == "cuda" and step == count - 1:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    # A GPU's steps overlap, as ours do, so only their mean tells.
    average = statistics.mean if DEVICE.type == "cuda" else statistics.median
    print(average(seconds), flush=True)
