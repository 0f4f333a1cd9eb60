"""The side of transformers in reading.py: a job a line in, its result out. It has the usual
windows of 384 tokens that overlap by 128, and spans of at most 30."""

import collections
import copy
import functools
import json
import os
import random
import re
import sys
import tempfile
import time

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

torch.manual_seed(0)
torch.set_num_threads(len(os.sched_getaffinity(0)))
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForQuestionAnswering.from_pretrained(sys.argv[1]).eval()


def windows(row):
    options = {"truncation": "only_second", "max_length": 384, "stride": 128}
    question = row["question"].strip()
    return tokenizer(question, row["context"], return_overflowing_tokens=True, **options).encodings


def torch_logits(ids):
    with torch.inference_mode():
        found = model(torch.tensor([ids]))
    return found.start_logits[0].numpy(), found.end_logits[0].numpy()


@functools.cache
def onnx_session():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        file, axes = f"{folder}/model.onnx", {"ids": {1: "tokens"}}
        ids = torch.tensor([tokenizer("Who?", "Ada.").input_ids])
        torch.onnx.export(model, (ids,), file, input_names=["ids"], dynamic_axes=axes, dynamo=False)
        return onnxruntime.InferenceSession(file, options)


def onnx_logits(ids):
    return [x[0] for x in onnx_session().run(None, {"ids": np.array([ids])})]


def answer_one(row, can_decline=False, logits=torch_logits):
    best, null = (-np.inf, ""), np.inf
    for window in windows(row):
        starts, ends = logits(window.ids)
        story = [i for i, part in enumerate(window.sequence_ids) if part == 1]
        lengths = np.array(story) - np.array(story)[:, None]
        scores = np.where((lengths >= 0) & (lengths < 30), starts[story, None] + ends[story], -1e9)
        first, last = (window.offsets[story[i]] for i in divmod(scores.argmax(), len(story)))
        best = max(best, (scores.max(), row["context"][first[0] : last[1]]))
        null = min(null, starts[0] + ends[0])
    return "" if can_decline and null > best[0] else best[1]


def answer(rows, can_decline=False):
    return [answer_one(row, can_decline) for row in rows]


def seconds(rows, runtime):
    started = time.perf_counter()
    for row in rows:
        answer_one(row, logits={"torch": torch_logits, "onnx": onnx_logits}[runtime])
    return time.perf_counter() - started


def labelled(row):
    """Each window, with the tokens of the first answer, or with 0 where it does not hold them."""
    start = row["answers"]["answer_start"][0]
    end = start + len(row["answers"]["text"][0])
    for window in windows(row):
        story = [i for i, part in enumerate(window.sequence_ids) if part == 1]
        inside = [i for i in story if window.offsets[i][1] > start and window.offsets[i][0] < end]
        is_whole = window.offsets[story[0]][0] <= start and end <= window.offsets[story[-1]][1]
        yield window.ids, *((inside[0], inside[-1]) if inside and is_whole else (0, 0))


def overlap(rows):
    """The mean F1 of the words, for choosing weights."""

    def f1(*texts):
        a, b = (collections.Counter(re.findall(r"\w+", text.lower())) for text in texts)
        return 2 * (a & b).total() / max(a.total() + b.total(), 1)

    replies = zip(answer(rows), rows, strict=True)
    return np.mean([max(f1(x, text) for text in row["answers"]["text"]) for x, row in replies])


def fine_tune(train, valid, test, minutes):
    """AdamW at 3e-5 with batches of 12. The rate rises for a tenth of the time, and then falls."""
    before, started = answer(test), time.monotonic()
    samples = [x for row in train for x in labelled(row)]
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    best, kept, epochs, share = overlap(valid), copy.deepcopy(model.state_dict()), 0, 0
    while share < 1:
        random.Random(epochs).shuffle(samples)
        model.train()
        for first in range(0, len(samples), 12):
            if (share := (time.monotonic() - started) / (60 * minutes)) >= 1:
                break
            optimizer.param_groups[0]["lr"] = 3e-5 * min(10 * share, (1 - share) / 0.9)
            ids, starts, ends = zip(*samples[first : first + 12], strict=True)
            batch = tokenizer.pad({"input_ids": list(ids)}, return_tensors="pt")
            targets = {"start_positions": torch.tensor(starts), "end_positions": torch.tensor(ends)}
            model(**batch, **targets).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            epochs += len(ids) / len(samples)
        model.eval()
        if (score := overlap(valid)) > best:
            best, kept = score, copy.deepcopy(model.state_dict())
    elapsed = time.monotonic() - started
    model.load_state_dict(kept)
    return epochs, elapsed, before, answer(test)


for line in sys.stdin:
    job, *arguments = json.loads(line)
    jobs = {"answer": answer, "seconds": seconds, "fine_tune": fine_tune}
    print(json.dumps(jobs[job](*arguments)), flush=True)
