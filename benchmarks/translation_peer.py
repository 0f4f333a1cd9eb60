"""JoeyNMT's side of translation_speed.py: batches of ids in, seconds out, as JSON Lines."""

import json
import sys
import time
from types import SimpleNamespace

import torch
from joeynmt.batch import Batch
from joeynmt.model import build_model
from joeynmt.search import search
from joeynmt.vocabulary import Vocabulary

device = torch.device(sys.argv[1].replace("gpu", "cuda"))
size, units, embedding, dropout = json.loads(sys.stdin.readline())
symbols = SimpleNamespace(
    **{f"{name}_token": f"<{name}>" for name in ("unk", "pad", "bos", "eos")},
    unk_id=0,
    pad_id=1,
    bos_id=2,
    eos_id=3,
    sep_token=None,
    lang_tags=[],
)
vocabulary = Vocabulary([str(i) for i in range(size - 4)], symbols)
side = {
    "type": "recurrent",
    "rnn_type": "gru",
    "hidden_size": units,
    "embeddings": {"embedding_dim": embedding, "scale": True},
    "dropout": dropout,
    "num_layers": 1,
}
decoder = {"attention": "bahdanau", "input_feeding": True, "hidden_dropout": dropout}
config = {"encoder": {**side, "bidirectional": True}, "decoder": {**side, **decoder}}
model = build_model(config, vocabulary, vocabulary).to(device)
model.loss_function = "crossentropy", 0.1
optimizer = torch.optim.Adam(model.parameters())
print(sum(weights.numel() for weights in model.parameters()), flush=True)


def padded(rows, start=()):
    rows = [torch.tensor([*start, *(max(i, 4) for i in row), symbols.eos_id]) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(rows, True, symbols.pad_id)


def batch_of(sources, targets=None):
    batch = Batch(
        src=padded(sources),
        src_length=torch.tensor([len(row) + 1 for row in sources]),
        src_prompt_mask=None,
        trg=targets and padded(targets, [symbols.bos_id]),
        trg_prompt_mask=None,
        indices=torch.arange(len(sources)),
        device=device,
        pad_index=symbols.pad_id,
        eos_index=symbols.eos_id,
    )
    batch.sort_by_src_length()
    return batch


def train(batch):
    """The steps of JoeyNMT's own training loop."""
    (model(return_type="loss", **vars(batch))[0] / batch.ntokens).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    model.zero_grad()


for line in sys.stdin:
    mode, given = json.loads(line)
    model.train(mode == "train")
    batches = [batch_of(*part) if mode == "train" else batch_of(part[0]) for part in given]
    started = time.perf_counter()
    for batch, (_, rest) in zip(batches, given, strict=True):
        if mode == "train":
            train(batch)
        else:
            found = search(model, batch, rest + 1, 5, 1.0, min_output_length=rest + 1)[0]
            assert found.shape[1] >= rest
    next(model.parameters()).sum().item()  # Waits for the device.
    print(time.perf_counter() - started, flush=True)
