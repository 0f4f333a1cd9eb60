"""The `status` that an export returns with each row."""

import tensorflow as tf


def status_of(notes: dict[str, tf.Tensor]) -> tf.Tensor:
    """For each row, the `notes` whose `[batch]` flag is set, joined by `; `, or else `ok`."""
    joined = tf.strings.join([tf.where(rows, f"; {note}", "") for note, rows in notes.items()])
    return tf.where(joined == "", "ok", tf.strings.regex_replace(joined, "^; ", ""))
