"""Attention and external memory for Keras 3.

Importing the package registers every layer, so that saved models reload. Tasks and `export`
need TensorFlow and load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from keras_attnmem import _quiet
from keras_attnmem.errors import InputError

# The command reads its arguments before it loads Keras, so that help and mistakes answer at once.
if TYPE_CHECKING or not _quiet.is_command():
    from keras_attnmem import models, ops
    from keras_attnmem.layers import (
        DNC,
        NTM,
        Attention,
        AttentionDecoder,
        AttentionPooling,
        BahdanauAttention,
        CoverageAttention,
        DeltaNet,
        DeltaNetCell,
        DNCCell,
        KeyValueMemory,
        LocalAttention,
        LocationSensitiveAttention,
        LuongAttention,
        MemN2NHop,
        MultiHeadAttention,
        NTMCell,
        PointerGenerator,
        SentenceEncoder,
        SlidingWindowAttention,
        WindowAttention,
    )
    from keras_attnmem.pretrained import network as _  # noqa: F401  It registers its models.

if TYPE_CHECKING:
    from keras_attnmem import data, datasets, plots, search, text
    from keras_attnmem.serving.compatibility import check_export
    from keras_attnmem.serving.user_model import export
    from keras_attnmem.tasks.algorithm.task import AlgorithmLearner
    from keras_attnmem.tasks.base import load
    from keras_attnmem.tasks.dialog.task import DialogAgent
    from keras_attnmem.tasks.documents.task import DocumentAnswerer
    from keras_attnmem.tasks.lm.task import LanguageModel
    from keras_attnmem.tasks.qa.task import QuestionAnswerer
    from keras_attnmem.tasks.respond.task import Responder
    from keras_attnmem.tasks.translate.task import Translator

__version__ = "0.2.0"

__all__ = [
    "DNC",
    "NTM",
    "AlgorithmLearner",
    "Attention",
    "AttentionDecoder",
    "AttentionPooling",
    "BahdanauAttention",
    "CoverageAttention",
    "DNCCell",
    "DeltaNet",
    "DeltaNetCell",
    "DialogAgent",
    "DocumentAnswerer",
    "InputError",
    "KeyValueMemory",
    "LanguageModel",
    "LocalAttention",
    "LocationSensitiveAttention",
    "LuongAttention",
    "MemN2NHop",
    "MultiHeadAttention",
    "NTMCell",
    "PointerGenerator",
    "QuestionAnswerer",
    "Responder",
    "SentenceEncoder",
    "SlidingWindowAttention",
    "Translator",
    "WindowAttention",
    "check_export",
    "data",
    "datasets",
    "export",
    "load",
    "models",
    "ops",
    "plots",
    "search",
    "text",
]

_LAZY = {
    "check_export": "serving.compatibility",
    "export": "serving.user_model",
    "load": "tasks.base",
}


def __getattr__(name: str) -> Any:
    if name in ("data", "datasets", "models", "ops", "plots", "search", "text"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    registry = importlib.import_module(f"{__name__}.tasks.registry")
    for task, class_name in registry.TASKS.items():
        if name == class_name:
            return registry.task_class(task)
    if name in __all__:  # A layer, which the command has not yet loaded.
        return getattr(importlib.import_module(f"{__name__}.layers"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
