"""Attention and external memory for Keras 3.

Importing the package registers every layer, so that saved models reload. Tasks and `export`
need TensorFlow and load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from keras_attnmem import _quiet, models  # noqa: F401  (_quiet must come before Keras)
from keras_attnmem.errors import InputError
from keras_attnmem.layers.attention_decoder import AttentionDecoder
from keras_attnmem.layers.attention_pooling import AttentionPooling
from keras_attnmem.layers.bahdanau_attention import BahdanauAttention
from keras_attnmem.layers.dnc import DNC
from keras_attnmem.layers.dnc_cell import DNCCell
from keras_attnmem.layers.key_value_memory import KeyValueMemory
from keras_attnmem.layers.luong_attention import LuongAttention
from keras_attnmem.layers.memn2n_hop import MemN2NHop
from keras_attnmem.layers.ntm import NTM
from keras_attnmem.layers.ntm_cell import NTMCell
from keras_attnmem.layers.sentence_encoder import SentenceEncoder
from keras_attnmem.layers.window_attention import WindowAttention

if TYPE_CHECKING:
    from keras_attnmem import data, datasets, plots, search, text
    from keras_attnmem.serving.compatibility import check_export
    from keras_attnmem.serving.user_model import export
    from keras_attnmem.tasks.algorithm_learner import AlgorithmLearner
    from keras_attnmem.tasks.dialog_agent import DialogAgent
    from keras_attnmem.tasks.language_model import LanguageModel
    from keras_attnmem.tasks.question_answerer import QuestionAnswerer
    from keras_attnmem.tasks.registry import load
    from keras_attnmem.tasks.responder import Responder
    from keras_attnmem.tasks.translator import Translator

__version__ = "0.1.0"

__all__ = [
    "DNC",
    "NTM",
    "AlgorithmLearner",
    "AttentionDecoder",
    "AttentionPooling",
    "BahdanauAttention",
    "DNCCell",
    "DialogAgent",
    "InputError",
    "KeyValueMemory",
    "LanguageModel",
    "LuongAttention",
    "MemN2NHop",
    "NTMCell",
    "QuestionAnswerer",
    "Responder",
    "SentenceEncoder",
    "Translator",
    "WindowAttention",
    "check_export",
    "data",
    "datasets",
    "export",
    "load",
    "models",
    "plots",
    "search",
    "text",
]

_LAZY = {
    "AlgorithmLearner": "tasks.algorithm_learner",
    "DialogAgent": "tasks.dialog_agent",
    "LanguageModel": "tasks.language_model",
    "QuestionAnswerer": "tasks.question_answerer",
    "Responder": "tasks.responder",
    "Translator": "tasks.translator",
    "check_export": "serving.compatibility",
    "export": "serving.user_model",
    "load": "tasks.registry",
}


def __getattr__(name: str) -> Any:
    if name in ("data", "datasets", "plots", "search", "text"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
