"""Reading a sentence encoder from the Hugging Face hub or a folder. Only JSON, a vocabulary and
safetensors are read, and nothing in them is run."""

import base64
import json
import re
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from keras_attnmem.errors import InputError
from keras_attnmem.models.bert_encoder import BertEncoder
from keras_attnmem.tasks.respond.encoder import TextEncoder
from keras_attnmem.tasks.respond.settings import RECOMMENDED_ENCODER

_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_positions": "max_position_embeddings",
    "width": "hidden_size",
    "inner_width": "intermediate_size",
    "num_layers": "num_hidden_layers",
    "num_heads": "num_attention_heads",
}
_DENSE = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "expand": "intermediate.dense",
    "contract": "output.dense",
}
_NORMS = {"attention_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}
_OWN_TOKENS = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}
_OWN_TOKENS |= {"<s>", "</s>", "<pad>", "<unk>", "<mask>"}
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "mean": "mean", "cls": "cls"}


class _Files:
    """The files of a model. Those of the hub are fetched one by one, as they are needed."""

    def __init__(self, name: str) -> None:
        self.name = name

    def find(self, file: str) -> Path | None:
        if Path(self.name).is_dir():
            return Path(self.name, file) if Path(self.name, file).is_file() else None
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file))
        except RemoteEntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            if isinstance(error, LocalEntryNotFoundError) and self._is_known_to_lack(file):
                return None
            problem = re.split(r"\. |\n", str(error))[0]
            raise InputError(
                f"The encoder {self.name!r} is no folder, and its {file} cannot be had from the "
                f"Hugging Face hub ({problem:.200}). Check the name and the "
                f"network, or give a folder. {RECOMMENDED_ENCODER} is a good choice."
            ) from error

    def _is_known_to_lack(self, file: str) -> bool:
        cached = huggingface_hub.try_to_load_from_cache(self.name, file)
        return cached is huggingface_hub._CACHED_NO_EXIST

    def path(self, file: str) -> Path:
        if found := self.find(file):
            return found
        raise ValueError(f"it has no {file}")

    def json(self, file: str, default: Any = None) -> Any:
        path = self.path(file) if default is None else self.find(file)
        return json.loads(path.read_bytes()) if path else default


def read_encoder(name: str) -> TextEncoder:
    """The encoder in the folder `name`, or else that of this name on the hub."""
    files = _Files(name)
    try:
        usage = files.json("config_sentence_transformers.json", {})
        prompt_name = usage.get("default_prompt_name")
        prompt = usage["prompts"][prompt_name] if prompt_name else ""
        network = _network(files, has_prompt=bool(prompt))
        options = files.json("sentence_bert_config.json", {})
        tokens = files.json("tokenizer_config.json", {})
        longest = options.get("max_seq_length") or tokens.get("model_max_length") or 512
        encoder = TextEncoder(
            {
                "network": network,
                **_tokenizer(files, tokens),
                "max_tokens": int(min(longest, network["num_positions"])),
                "lowers": bool(options.get("do_lower_case")),
                "prompt": prompt,
                "width": min(usage.get("truncate_dim") or network["width"], network["width"]),
            }
        )
        with safetensors.safe_open(files.path("model.safetensors"), "numpy") as weights:
            _assign(encoder.network, weights)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, OSError, safetensors.SafetensorError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"Cannot use the encoder {name!r}: {problem:.200}. Give a BERT of "
            f"sentence-transformers with safetensors, such as {RECOMMENDED_ENCODER}."
        ) from error
    encoder.find_centre()
    return encoder


def _network(files: _Files, has_prompt: bool) -> dict[str, Any]:
    """The arguments of `BertEncoder`."""
    defaults = {"hidden_act": "gelu", "position_embedding_type": "absolute"}
    config, known = defaults | files.json("config.json"), {"model_type": "bert"} | defaults
    for key, value in known.items():
        if config[key] != value:
            raise ValueError(
                f"its {key} is {config[key]!r}, and the architecture must be {value!r}"
            )
    listed = files.json("modules.json")
    modules = {module["type"].split(".")[-1]: module["path"] for module in listed}
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"it has the module {min(others)}")
    pooling = files.json(f"{modules['Pooling']}/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, value in pooling.items() if value is True]
    mode = pooling.get("pooling_mode") or "+".join(f for f in flags if f != "include_prompt")
    if mode not in _POOLINGS:
        raise ValueError(f"it pools by {mode!r}, and not by the mean or the first token")
    if has_prompt and not pooling.get("include_prompt", True):
        raise ValueError("it leaves its default prompt out of the pooling")
    return {
        **{ours: config[theirs] for ours, theirs in _SIZES.items()},
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "pooling": _POOLINGS[mode],
        "is_normalized": "Normalize" in modules,
    }


def _tokenizer(files: _Files, config: dict[str, Any]) -> dict[str, Any]:
    """The `kind` of tokenizer, its arguments, and the ids of `unknown` and of the two `ends`."""
    spec = files.json("tokenizer.json", {})
    _refuse_added_tokens(files, config, spec)
    if not spec:
        pieces = files.path("vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
        return _word_pieces(pieces, config, {})
    model, normalizer = spec["model"], spec["normalizer"] or {}
    kind = model["type"], normalizer.get("type")
    if kind == ("WordPiece", "BertNormalizer"):
        return _word_pieces(sorted(model["vocab"], key=model["vocab"].get), config, normalizer)
    if kind != ("Unigram", "Precompiled"):
        raise ValueError(f"its tokenizer is {kind[0]} with the normalizer {kind[1]}")
    special, types = {token["id"] for token in spec["added_tokens"]}, ModelProto.SentencePiece
    proto = ModelProto(trainer_spec={"model_type": "UNIGRAM"})
    rules = base64.b64decode(normalizer["precompiled_charsmap"])
    proto.normalizer_spec.precompiled_charsmap = rules
    for index, (piece, score) in enumerate(model["vocab"]):
        role = types.CONTROL if index in special else types.NORMAL
        proto.pieces.add(piece=piece, score=score, type=role)
    proto.pieces[model["unk_id"]].type = types.UNKNOWN
    pieces = [piece for piece, _ in model["vocab"]]
    return {
        "kind": "unigram",
        "tokenizer": {"model": base64.b64encode(proto.SerializeToString()).decode()},
        "ends": [pieces.index("<s>"), pieces.index("</s>")],
        "unknown": model["unk_id"],
    }


def _refuse_added_tokens(files: _Files, config: dict[str, Any], spec: dict[str, Any]) -> None:
    """They are found in the text before it is split, which our tokenizers do not do."""
    tokens = [
        *(spec.get("added_tokens", ()) if spec else files.json("added_tokens.json", {})),
        *config.get("added_tokens_decoder", {}).values(),
        *(config.get("additional_special_tokens") or ()),
    ]
    texts = {token["content"] if isinstance(token, dict) else token for token in tokens}
    if added := texts - _OWN_TOKENS:
        raise ValueError(f"its tokenizer has added tokens, such as {min(added)!r}")


def _word_pieces(
    pieces: list[str], config: dict[str, Any], normalizer: dict[str, Any]
) -> dict[str, Any]:
    lowers = config.get("do_lower_case", normalizer.get("lowercase", True))
    strips = config.get("strip_accents", normalizer.get("strip_accents"))
    arguments = {
        "pieces": pieces,
        "unknown": "[UNK]",
        "lowers": lowers,
        "strips_accents": lowers if strips is None else strips,
        "splits_chinese": config.get("tokenize_chinese_chars", True),
    }
    ends = [pieces.index("[CLS]"), pieces.index("[SEP]")]
    return {
        "kind": "wordpiece",
        "tokenizer": arguments,
        "ends": ends,
        "unknown": pieces.index("[UNK]"),
    }


def _assign(network: BertEncoder, weights: Any) -> None:
    """Fills `network` from a safetensors file with the names of Hugging Face's BERT."""
    names = {name.removeprefix("bert."): name for name in weights.keys()}  # noqa: SIM118

    def read(name: str) -> np.ndarray:
        return weights.get_tensor(names[name]).astype("float32", copy=False)

    network.words.assign(read("embeddings.word_embeddings.weight"))
    network.positions.assign(read("embeddings.position_embeddings.weight"))
    network.segment.assign(read("embeddings.token_type_embeddings.weight")[0])
    layers = [(network.norm, "embeddings.LayerNorm")]
    for index, block in enumerate(network.blocks):
        for ours, theirs in (_DENSE | _NORMS).items():
            layers.append((getattr(block, ours), f"encoder.layer.{index}.{theirs}"))
    for layer, name in layers:
        layer.set_weights([read(f"{name}.weight").T, read(f"{name}.bias")])
