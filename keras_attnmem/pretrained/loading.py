"""Reading a sentence encoder or a reader. Only JSON, a vocabulary and safetensors are read, and
nothing in them is run."""

import contextlib
from collections.abc import Iterator
from typing import Any

import safetensors

from keras_attnmem.errors import InputError
from keras_attnmem.pretrained.architectures import Architecture
from keras_attnmem.pretrained.encoder import TextEncoder
from keras_attnmem.pretrained.hub import CONFIG, ModelFiles
from keras_attnmem.pretrained.names import RECOMMENDED_ENCODER, RECOMMENDED_READER
from keras_attnmem.pretrained.reader import SpanReader
from keras_attnmem.pretrained.tokenizer_files import read_tokenizer

_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "mean": "mean", "cls": "cls"}


def read_encoder(name: str) -> TextEncoder:
    """The sentence encoder in the folder `name`, or else that of this name on the hub."""
    files = ModelFiles(name)
    with _explained(f"encoder {name!r}", "of sentence-transformers", RECOMMENDED_ENCODER):
        architecture = Architecture(files.json(CONFIG))
        usage = files.json("config_sentence_transformers.json", {})
        prompt_name = usage.get("default_prompt_name")
        prompt = usage["prompts"][prompt_name] if prompt_name else ""
        network = architecture.sizes | _pooling(files, has_prompt=bool(prompt))
        options = files.json("sentence_bert_config.json", {})
        tokens = files.json("tokenizer_config.json", {})
        longest = options.get("max_seq_length") or tokens.get("model_max_length") or 512
        encoder = TextEncoder(
            {
                "network": network,
                **read_tokenizer(files),
                "max_tokens": int(min(longest, network["num_positions"])),
                "lowers": bool(options.get("do_lower_case")),
                "prompt": prompt,
                "width": min(usage.get("truncate_dim") or network["width"], network["width"]),
            }
        )
        architecture.load_weights(encoder.network, files)
    encoder.find_centre()
    return encoder


def read_reader(name: str) -> SpanReader:
    """The extractive reader in the folder `name`, or else that of this name on the hub."""
    files = ModelFiles(name)
    with _explained(f"reader {name!r}", "that was trained to answer questions", RECOMMENDED_READER):
        config = files.json(CONFIG)
        classes = config.get("architectures") or ["ForQuestionAnswering"]
        if not classes[0].endswith("ForQuestionAnswering"):
            raise ValueError(f"it is a {classes[0]}, which has no layer that points to an answer")
        architecture, tokenizer = Architecture(config), read_tokenizer(files)
        if tokenizer["kind"] == "unigram":
            raise ValueError("its tokenizer is SentencePiece's, and not WordPiece or BPE")
        separators = tokenizer["ends"][1:] * (2 if architecture.is_roberta else 1)
        reader = SpanReader({"network": architecture.sizes, **tokenizer, "separators": separators})
        architecture.load_weights(reader.network, files)
    reader.find_least_null_score()
    return reader


@contextlib.contextmanager
def _explained(model: str, kind: str, recommended: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, OSError, safetensors.SafetensorError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"Cannot use the {model}: {problem:.200}. Give a BERT, DistilBERT or RoBERTa {kind}, "
            f"with safetensors, such as {recommended}."
        ) from error


def _pooling(files: ModelFiles, has_prompt: bool) -> dict[str, Any]:
    """The arguments that `BertEncoder` adds."""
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
    return {"pooling": _POOLINGS[mode], "is_normalized": "Normalize" in modules}
