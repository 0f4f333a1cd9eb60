"""Keras layers and cells, one to a file. They import from `keras_attnmem`."""

from keras_attnmem.layers.attention.bahdanau import BahdanauAttention
from keras_attnmem.layers.attention.base import Attention
from keras_attnmem.layers.attention.coverage import CoverageAttention
from keras_attnmem.layers.attention.decoder import AttentionDecoder
from keras_attnmem.layers.attention.local import LocalAttention
from keras_attnmem.layers.attention.location_sensitive import LocationSensitiveAttention
from keras_attnmem.layers.attention.luong import LuongAttention
from keras_attnmem.layers.attention.multi_head import MultiHeadAttention
from keras_attnmem.layers.attention.pointer_generator import PointerGenerator
from keras_attnmem.layers.attention.pooling import AttentionPooling
from keras_attnmem.layers.attention.sliding_window import SlidingWindowAttention
from keras_attnmem.layers.attention.window import WindowAttention
from keras_attnmem.layers.memory.delta_net import DeltaNet
from keras_attnmem.layers.memory.delta_net_cell import DeltaNetCell
from keras_attnmem.layers.memory.dnc import DNC
from keras_attnmem.layers.memory.dnc_cell import DNCCell
from keras_attnmem.layers.memory.key_value_memory import KeyValueMemory
from keras_attnmem.layers.memory.memn2n_hop import MemN2NHop
from keras_attnmem.layers.memory.ntm import NTM
from keras_attnmem.layers.memory.ntm_cell import NTMCell
from keras_attnmem.layers.memory.sentence_encoder import SentenceEncoder
