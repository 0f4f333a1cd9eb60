"""Ids for a sentence's literals and unknown characters, so that they can be copied whole."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.constants import NUM_EXTRA_IDS, UNKNOWN_ID
from keras_attnmem.text.literals import Literals
from keras_attnmem.text.subwords import Subwords


class ExtraIds(NamedTuple):
    """The extended vocabulary of See et al. 2017, for a batch of sources."""

    subwords: Subwords
    runs: tf.Tensor
    """`[batch, NUM_EXTRA_IDS]`: each source's runs of literals and unknown characters, and then
    empty strings. Run k has the id `len(subwords) + k`."""

    @classmethod
    def of(cls, subwords: Subwords, sources: Literals) -> "ExtraIds":
        """Those of a batch."""
        ids, places, runs = _unknown_runs(subwords, sources)
        rows = tf.gather(ids.value_rowids(), places)
        distinct, index = tf.unique(tf.strings.as_string(rows) + " " + runs)
        first = tf.math.unsorted_segment_min(tf.range(tf.size(runs)), index, tf.size(distinct))
        by_row = tf.RaggedTensor.from_value_rowids(
            tf.gather(runs, first), tf.gather(rows, first), ids.nrows(), validate=False
        )
        return cls(subwords, by_row.to_tensor(shape=[None, NUM_EXTRA_IDS]))

    def __call__(self, text: Literals) -> tf.RaggedTensor:
        """The ids of the sources, or of a target for each."""
        ids, places, runs = _unknown_runs(self.subwords, text)
        is_same = tf.gather(self.runs, tf.gather(ids.value_rowids(), places)) == runs[:, None]
        extra = len(self.subwords) + tf.argmax(is_same, axis=1, output_type=tf.int32)
        found = tf.where(tf.reduce_any(is_same, axis=1), extra, UNKNOWN_ID)
        return ids.with_values(tf.tensor_scatter_nd_update(ids.values, places[:, None], found))

    def spell(self, ids: tf.Tensor) -> tf.Tensor:
        """As `Subwords.spell`, for ids whose first axis is the batch."""
        size = len(self.subwords)
        own = tf.gather(self.runs, tf.maximum(ids - size, 0), batch_dims=1)
        known = tf.gather(np.array(self.subwords.pieces, object), tf.minimum(ids, size - 1))
        return tf.where(ids < size, known, own)


def _unknown_runs(
    subwords: Subwords, text: Literals
) -> tuple[tf.RaggedTensor, tf.Tensor, tf.Tensor]:
    """The ids of `text`, the places of the unknown among their flat values, and the text there."""
    ids, starts, ends = subwords.tokenizer.tokenize_with_offsets(text.masked())
    places = tf.where(ids.values == UNKNOWN_ID)[:, 0]
    rows, starts, ends = (
        tf.gather(x, places) for x in (ids.value_rowids(), starts.values, ends.values)
    )
    return ids, places, tf.strings.substr(tf.gather(text.text(), rows), starts, ends - starts)
