import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_attnmem.serving.grouping import GROUP_BYTES, GROWTH, SHORT_BYTES, in_groups


def spell(inputs):
    letters = tf.strings.bytes_split(inputs["text"]).to_tensor()
    shape = tf.tile(tf.shape(letters)[None], [tf.shape(letters)[0], 1])
    return {"letters": letters, "shape": shape}


GROUPED = tf.function(lambda x: in_groups(spell, {"text": x}), [tf.TensorSpec([None], tf.string)])


@given(st.lists(st.sampled_from([0, 3, 99, 130, 141, 900, 5000, 20_000]), max_size=40))
def test_rows_keep_their_results_and_none_is_padded_far(sizes):
    texts = tf.constant([chr(65 + i) * size for i, size in enumerate(sizes)], tf.string)
    found = GROUPED(texts)
    assert np.array_equal(found["letters"], spell({"text": texts})["letters"])
    for size, (rows, width) in zip(sizes, found["shape"].numpy(), strict=True):
        assert width <= max(GROWTH * size, SHORT_BYTES) and (
            rows == 1 or rows * width <= GROUP_BYTES
        )
