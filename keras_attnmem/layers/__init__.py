"""Keras layers and cells, one to a file. They import from `keras_attnmem`."""

from keras_attnmem.layers.attention import Attention
from keras_attnmem.layers.attention_decoder import AttentionDecoder
from keras_attnmem.layers.attention_pooling import AttentionPooling
from keras_attnmem.layers.bahdanau_attention import BahdanauAttention
from keras_attnmem.layers.coverage_attention import CoverageAttention
from keras_attnmem.layers.dnc import DNC
from keras_attnmem.layers.dnc_cell import DNCCell
from keras_attnmem.layers.key_value_memory import KeyValueMemory
from keras_attnmem.layers.local_attention import LocalAttention
from keras_attnmem.layers.location_sensitive_attention import LocationSensitiveAttention
from keras_attnmem.layers.luong_attention import LuongAttention
from keras_attnmem.layers.memn2n_hop import MemN2NHop
from keras_attnmem.layers.multi_head_attention import MultiHeadAttention
from keras_attnmem.layers.ntm import NTM
from keras_attnmem.layers.ntm_cell import NTMCell
from keras_attnmem.layers.pointer_generator import PointerGenerator
from keras_attnmem.layers.sentence_encoder import SentenceEncoder
from keras_attnmem.layers.window_attention import WindowAttention

__all__ = [
    "Attention",
    "AttentionDecoder",
    "AttentionPooling",
    "BahdanauAttention",
    "CoverageAttention",
    "DNC",
    "DNCCell",
    "KeyValueMemory",
    "LocalAttention",
    "LocationSensitiveAttention",
    "LuongAttention",
    "MemN2NHop",
    "MultiHeadAttention",
    "NTM",
    "NTMCell",
    "PointerGenerator",
    "SentenceEncoder",
    "WindowAttention",
]
