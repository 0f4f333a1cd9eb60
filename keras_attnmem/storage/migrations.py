"""From what older releases stored to today's form. No other code knows an older format.

Each function takes what a file holds and the version that it names, and gives what today's release
would have stored. The numbers here belong to the formats, and do not follow later defaults.
"""

import collections
import statistics
from pathlib import Path
from typing import Any

import h5py
import numpy as np

Stored = dict[str, Any]

UNNAMED_VERSION = [np.array(1)]
"""That of a checkpoint which names none."""
_NGRAM_LOOK_UP = {
    "shortlist": 128,
    "meaning_share": 0.0,
    "sharpness": 0.1,
    "ridge": 0.3,
    "response_words": 0.4,
    "response_meaning": 0.0,
}
_RESPONDER = "layers/stored_responder"


def description(stored: Stored, version: int) -> Stored:
    """The description of a task."""
    if version >= 3:
        return stored
    task, metadata = stored["task"], dict(stored["facts"])
    settings = _settings(task, stored["settings"])
    if task == "respond":
        metadata = _responder(metadata)
    elif task == "translate":
        metadata = _translator(metadata, settings)
    elif task == "dialog":
        metadata["values"] = [[] for _ in metadata["candidates"]]
    return {"training": {}} | stored | {"settings": settings, "facts": metadata}


def _settings(task: str, settings: Stored) -> Stored:
    if task == "respond" and not settings.get("threshold"):  # 0 was the default.
        return {name: value for name, value in settings.items() if name != "threshold"}
    if task == "translate":
        return {"recipe": "sentences", "copying": "off"} | settings
    return settings


def _responder(metadata: Stored) -> Stored:
    """The n-grams of format 1 keep their ids. Its calibration was of another look-up."""
    features = dict(metadata["features"])
    counts = collections.Counter(response for _, response in metadata["pairs"])
    has_several = statistics.median(counts.values()) > 1
    metadata = metadata | {"features": features, "has_several_wordings": has_several}
    if "scales" in metadata:
        metadata["key_trust"] = metadata.pop("scales")[0] / 25
    if features.pop("version", 1) == 1:
        metadata["look_up"] = _NGRAM_LOOK_UP | {"key_vote": 0.1 * metadata["key_trust"]}
        metadata.pop("confidence", None)
    if "written" in metadata:
        responses = {response for _, response in metadata["pairs"]}
        metadata["written"] = [text for text in metadata["written"] if text in responses]
    if "encoder" in metadata:
        encoder = metadata["encoder"]
        metadata["encoder"] = encoder | {"prompt": "", "width": encoder["network"]["width"]}
    default = metadata.pop("default_confidence", None)
    if "confidence" in metadata:
        answerable, right = metadata.pop("confidence")
        metadata["confidence"] = {"right": right}
        if answerable != default[0]:
            metadata["confidence"]["answerable"] = answerable
    return metadata


def _translator(metadata: Stored, settings: Stored) -> Stored:
    """It has no record of how its sources look, and learned to copy numbers digit by digit."""
    is_copying, kinds = settings["copying"] == "on", metadata.get("kinds_kept", [])
    has_voted = is_copying and metadata.get("usual_forms")
    reading = {
        "parts": "sentences" if metadata.pop("splits_paragraphs", False) else "blocks",
        "kinds_kept": [*(kinds if has_voted else ["numbers"]), "markup"],
        "kinds_masked": ["markup"] if is_copying else [],
    }
    if settings["recipe"] == "characters":
        reading = {"parts": "texts", "kinds_kept": [], "kinds_masked": []}
    return {"usual_forms": [], "number_marks": {}, "familiarity": None} | metadata | reading


def weights(file: Path, task: str, version: int) -> None:
    """Changes a copy of a task's weights in place. A responder of format 1 stored its network
    alone, and one of format 2 stored encodings of its pairs that are now made otherwise."""
    if task != "respond" or version >= 3:
        return
    with h5py.File(file, "r+") as stored:
        if _RESPONDER in stored:
            del stored[f"{_RESPONDER}/vars"]
        else:
            stored.move("layers/response_network", f"{_RESPONDER}/layers/response_network")
        stored.create_group(f"{_RESPONDER}/vars")


def run(stored: Stored, version: int) -> Stored:
    """The settings of a run. An older one names neither its recipe nor its held-out rows, so it
    goes on with the vocabulary and the network of its own task."""
    if version >= 2:
        return stored
    task = stored["task"]
    settings = _settings(task, stored["settings"])
    is_first_recipe = stored.get("recipe_version", 1) == 1
    recipe = {"optimizer": "adam"} if task == "algorithm" and is_first_recipe else {}
    return (
        {"budget_minutes": None, "start_from": None}
        | stored
        | {
            "settings": {name: value for name, value in settings.items() if name != "threshold"},
            "given": None,
            "recipe": recipe | {"epochs": stored["epochs"]} if stored["epochs"] else {},
            "held_out": None,
            "keeps_network": True,
            "can_calibrate": True,
        }
    )


def is_same_data(stored: Stored, data_then: Stored | None, data_now: Stored) -> bool:
    """Whether to take a run for one on the same data, though the hashes differ. The hash of an
    older run was of words that are now split, or rows that are now held out, in another way."""
    if stored["given"] is not None:
        return False
    if data_then:
        return data_then == data_now and stored["task"] in ("qa", "dialog", "lm")
    return stored["task"] in ("qa", "dialog")


def checkpoint(
    progress: Stored, groups: dict[str, list[np.ndarray]], version: int, variables: Stored
) -> tuple[Stored, Stored]:
    """The progress and the arrays of a checkpoint. `variables` are those that they are for.

    Format 1 lacks the epoch's running loss, and for some tasks the rate, which comes after the
    optimiser's count of updates and is set anew at the next step. The first translators were
    compared by BLEU, which is lower than chrF, so the weights to come will replace theirs.
    """
    if version == 1:
        optimizer = list(groups["optimizer"])
        if len(optimizer) == len(variables["optimizer"]) - 1:
            optimizer.insert(1, np.zeros((), "float32"))
        metrics = [np.zeros(x.shape, x.dtype) for x in variables["metrics"]]
        groups = groups | {"optimizer": optimizer, "metrics": metrics}
    log = [({"val_chrf": 0.0} if "val_bleu" in row else {}) | row for row in progress["log"]]
    return progress | {"log": log}, groups
