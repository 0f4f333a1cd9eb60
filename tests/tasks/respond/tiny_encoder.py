"""A sentence encoder with random weights, in the files that sentence-transformers saves."""

import json
import string

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS = 16, 2
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "open", "cafe", "##ing", "你", "?", "#"]
PIECES += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
DENSE = ["attention.self.query", "attention.self.key", "attention.self.value"]
DENSE += ["attention.output.dense", "intermediate.dense", "output.dense"]


def write(folder, pooling="mean_tokens", modules=("Transformer", "Pooling"), **changes):
    """Writes the encoder, and returns its weights."""
    rng = np.random.default_rng(0)
    shapes = {
        "embeddings.word_embeddings.weight": (len(PIECES), WIDTH),
        "embeddings.position_embeddings.weight": (64, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
    }
    norms = ["embeddings.LayerNorm"]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
        for name in DENSE:
            shapes |= {f"{layer}.{name}.weight": (WIDTH, WIDTH), f"{layer}.{name}.bias": (WIDTH,)}
    shapes |= {f"{name}.{part}": (WIDTH,) for name in norms for part in ("weight", "bias")}
    weights = {name: rng.normal(0, 0.3, shape).astype("float32") for name, shape in shapes.items()}
    weights |= {f"{name}.weight": 1 + weights[f"{name}.weight"] for name in norms}
    config = {
        "model_type": "bert",
        "vocab_size": len(PIECES),
        "max_position_embeddings": 64,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": HEADS,
    }
    files = {
        "config.json": config | changes,
        "modules.json": [{"type": f"models.{name}", "path": name} for name in modules],
        "Pooling/config.json": {f"pooling_mode_{pooling}": True},
        "sentence_bert_config.json": {"max_seq_length": 48},
    }
    (folder / "Pooling").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n", encoding="utf-8")
    save_file(weights, folder / "model.safetensors")
    return weights
