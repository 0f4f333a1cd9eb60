"""How transformers names the sizes and the weights of BERT, DistilBERT and RoBERTa."""

from typing import Any

import numpy as np
import safetensors

from keras_attnmem.pretrained.hub import WEIGHTS, ModelFiles
from keras_attnmem.pretrained.network import Bert, BertReader

_MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
# Each of our names, with BERT's and DistilBERT's.
_SIZES = {
    "vocabulary_size": ("vocab_size", "vocab_size"),
    "num_positions": ("max_position_embeddings", "max_position_embeddings"),
    "width": ("hidden_size", "dim"),
    "inner_width": ("intermediate_size", "hidden_dim"),
    "num_layers": ("num_hidden_layers", "n_layers"),
    "num_heads": ("num_attention_heads", "n_heads"),
}
_BLOCKS = "encoder.layer", "transformer.layer"
_LAYERS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "mix": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "expand": ("intermediate.dense", "ffn.lin1"),
    "contract": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_REQUIRED = {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute"}


class Architecture:
    """That of a model with this `config.json`. `sizes` are the arguments of `Bert`."""

    def __init__(self, config: dict[str, Any]) -> None:
        kind = config["model_type"]
        if kind not in _MODEL_TYPES:
            raise ValueError(f"its model_type is {kind!r}")
        for key, value in _REQUIRED.items():
            if config.get(key, value) != value:
                raise ValueError(f"its {key} is {config[key]!r}, and not {value!r}")
        self.is_roberta, self._is_distilled = kind.endswith("roberta"), kind == "distilbert"
        self._first_position = config.get("pad_token_id", 1) + 1 if self.is_roberta else 0
        self.sizes = {ours: config[self._own(names)] for ours, names in _SIZES.items()}
        self.sizes["num_positions"] -= self._first_position
        self.sizes["epsilon"] = config.get("layer_norm_eps", 1e-12)

    def _own(self, names: tuple[str, str]) -> str:
        return names[1] if self._is_distilled else names[0]

    def load_weights(self, network: Bert, files: ModelFiles) -> None:
        """Fills `network` from the model's safetensors."""
        with safetensors.safe_open(files.path(WEIGHTS), "numpy") as stored:
            names = {_plain_name(name): name for name in stored.keys()}  # noqa: SIM118

            def read(name: str) -> np.ndarray:
                return stored.get_tensor(names[name]).astype("float32", copy=False)

            network.words.assign(read("embeddings.word_embeddings.weight"))
            positions = read("embeddings.position_embeddings.weight")
            network.positions.assign(positions[self._first_position :])
            if not self._is_distilled:
                segments = read("embeddings.token_type_embeddings.weight")
                network.segment.assign(segments[0])
                if isinstance(network, BertReader) and len(segments) > 1 and not self.is_roberta:
                    network.story_shift.assign(segments[1] - segments[0])
            for layer, name in self._layers(network):
                layer.set_weights([read(f"{name}.weight").T, read(f"{name}.bias")])

    def _layers(self, network: Bert) -> list[tuple[Any, str]]:
        layers = [(network.norm, "embeddings.LayerNorm")]
        for index, block in enumerate(network.blocks):
            for ours, names in _LAYERS.items():
                name = f"{self._own(_BLOCKS)}.{index}.{self._own(names)}"
                layers.append((getattr(block, ours), name))
        if isinstance(network, BertReader):
            layers.append((network.pointer, "qa_outputs"))
        return layers


def _plain_name(name: str) -> str:
    """Without the model's type in front. The first BERTs have other names for a norm's weights."""
    for kind in _MODEL_TYPES:
        name = name.removeprefix(f"{kind}.")
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
