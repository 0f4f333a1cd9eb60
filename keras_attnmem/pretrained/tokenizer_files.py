"""From the files of a tokenizer to the arguments of ours."""

import base64
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from keras_attnmem.pretrained.hub import ModelFiles

_OWN_TOKENS = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}
_OWN_TOKENS |= {"<s>", "</s>", "<pad>", "<unk>", "<mask>"}

Json = dict[str, Any]


def read_tokenizer(files: ModelFiles) -> Json:
    """The `kind` of tokenizer, its arguments, and the ids of `unknown` and of the two `ends`."""
    config, spec = files.json("tokenizer_config.json", {}), files.json("tokenizer.json", {})
    _refuse_added_tokens(files, config, spec)
    if not spec and files.find("vocab.txt"):
        return _word_pieces(_lines(files, "vocab.txt"), config, {})
    if not spec:
        merges = [line for line in _lines(files, "merges.txt") if not line.startswith("#version")]
        return _byte_pairs(files.json("vocab.json"), merges, config)
    model, steps = spec["model"], _normalizing_steps(spec["normalizer"])
    unstated = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    kinds = [model.get("type", unstated), *(step["type"] for step in steps)]
    if kinds == ["WordPiece", "BertNormalizer"]:
        return _word_pieces(sorted(model["vocab"], key=model["vocab"].get), config, steps[0])
    if kinds == ["Unigram", "Precompiled"]:
        return _unigrams(spec, base64.b64decode(steps[0]["precompiled_charsmap"]))
    if kinds == ["BPE"] and (spec["pre_tokenizer"] or {}).get("type") == "ByteLevel":
        return _byte_pairs(model["vocab"], model["merges"], spec["pre_tokenizer"] | config)
    normalizer = " + ".join(kinds[1:]) or None
    raise ValueError(f"its tokenizer is {kinds[0]} with the normalizer {normalizer}")


def _lines(files: ModelFiles, file: str) -> list[str]:
    return files.path(file).read_text(encoding="utf-8").removesuffix("\n").split("\n")


def _normalizing_steps(normalizer: Json | None) -> list[Json]:
    """Without those that drop spare spaces, which WordPiece and SentencePiece do in any case."""
    if not normalizer:
        return []
    if normalizer["type"] != "Sequence":
        return [normalizer]
    steps = [step for part in normalizer["normalizers"] for step in _normalizing_steps(part)]
    return [step for step in steps if not _drops_spaces(step)] or steps


def _drops_spaces(step: Json) -> bool:
    joins_spaces = step.get("pattern") == {"Regex": " {2,}"} and step["content"] in (" ", "▁")
    return step["type"] == "Strip" or joins_spaces


def _refuse_added_tokens(files: ModelFiles, config: Json, spec: Json) -> None:
    """They are found in the text before it is split, which our tokenizers do not do."""
    tokens = [
        *(spec.get("added_tokens", ()) if spec else files.json("added_tokens.json", {})),
        *config.get("added_tokens_decoder", {}).values(),
        *(config.get("additional_special_tokens") or ()),
    ]
    texts = {token["content"] if isinstance(token, dict) else token for token in tokens}
    if added := texts - _OWN_TOKENS:
        raise ValueError(f"its tokenizer has added tokens, such as {min(added)!r}")


def _word_pieces(pieces: list[str], config: Json, normalizer: Json) -> Json:
    lowers = config.get("do_lower_case", normalizer.get("lowercase", True))
    strips = config.get("strip_accents", normalizer.get("strip_accents"))
    arguments = {
        "pieces": pieces,
        "unknown": "[UNK]",
        "lowers": lowers,
        "strips_accents": lowers if strips is None else strips,
        "splits_chinese": config.get("tokenize_chinese_chars", True),
    }
    return {
        "kind": "wordpiece",
        "tokenizer": arguments,
        "ends": [pieces.index("[CLS]"), pieces.index("[SEP]")],
        "unknown": pieces.index("[UNK]"),
    }


def _unigrams(spec: Json, rules: bytes) -> Json:
    model, types = spec["model"], ModelProto.SentencePiece
    special = {token["id"] for token in spec["added_tokens"]}
    proto = ModelProto(trainer_spec={"model_type": "UNIGRAM"})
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


def _byte_pairs(ids: dict[str, int], merges: list[Any], options: Json) -> Json:
    """A merge is two pieces, in a list or with a space between them."""
    if options.get("add_prefix_space"):
        raise ValueError("its tokenizer adds a space before a text")
    # In a piece, a byte that is no printable character of Latin-1 is spelled from U+0100 on.
    hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    spelled = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]
    arguments = {
        "byte_ids": [ids[piece] for piece in spelled],
        "merges": [[ids[left], ids[right], ids[left + right]] for left, right in pairs],
    }
    ends = [ids["<s>"], ids["</s>"]]
    return {"kind": "bpe", "tokenizer": arguments, "ends": ends, "unknown": ids["<unk>"]}
