"""Models with random weights, in the files that sentence-transformers and transformers save."""

import json
import string

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS = 16, 2
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "open", "cafe", "##ing", "你", "?", "#"]
PIECES += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
DENSE = ["attention.self.query", "attention.self.key", "attention.self.value"]
DENSE += ["attention.output.dense", "intermediate.dense", "output.dense"]
HIDDEN = [*range(33), *range(127, 161), 173]
BYTES = [chr(256 + HIDDEN.index(b) if b in HIDDEN else b) for b in range(256)]
MERGES = ["a a", "Ġ t", "h e", "Ġt he", "aa aa", "Ã ©", "Ġ a", "Ċ Ċ", "t he", "a t", "' s", "Ġ Ġ"]
BPE_PIECES = ["<s>", "<pad>", "</s>", "<unk>", *BYTES, *(x.replace(" ", "") for x in MERGES)]
DISTILLED = {
    "encoder.": "transformer.",
    "attention.self.query": "attention.q_lin",
    "attention.self.key": "attention.k_lin",
    "attention.self.value": "attention.v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
}


def random_bert(vocabulary_size):
    """Its weights and its configuration."""
    rng = np.random.default_rng(0)
    shapes = {
        "embeddings.word_embeddings.weight": (vocabulary_size, WIDTH),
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
        "vocab_size": vocabulary_size,
        "max_position_embeddings": 64,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": HEADS,
    }
    return weights, config


def write_reader(folder, kind="roberta", **changes):
    """Writes a reader, and returns its weights under BERT's names."""

    def renamed(name):
        for old, new in DISTILLED.items() if kind == "distilbert" else ():
            name = name.replace(old, new)
        return name

    folder.mkdir(exist_ok=True)
    if kind == "roberta":
        (folder / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(BPE_PIECES)}))
        (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES]) + "\n", "utf-8")
    else:
        (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n", "utf-8")
    weights, config = random_bert(len(BPE_PIECES if kind == "roberta" else PIECES))
    stored = {f"{kind}.{renamed(name)}": x for name, x in weights.items()}
    pointer = np.random.default_rng(1).normal(0, 0.3, (2, WIDTH + 1)).astype("float32")
    head = {"qa_outputs.weight": pointer[:, 1:].copy(), "qa_outputs.bias": pointer[:, 0].copy()}
    save_file(stored | head, folder / "model.safetensors")
    config = {renamed(key): value for key, value in config.items()} | {"model_type": kind}
    (folder / "config.json").write_text(json.dumps(config | changes))
    return weights | head


def write_encoder(folder, pooling="mean_tokens", modules=("Transformer", "Pooling"), **changes):
    """Writes a sentence encoder, and returns its weights."""
    weights, config = random_bert(len(PIECES))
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
