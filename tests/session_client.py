"""Stands in for TF Serving: the Session loader and tensorflow-text's ops, and nothing of ours."""

import itertools
import pickle
import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401

file = Path(sys.argv[1])
replies = []
for path, requests in itertools.groupby(pickle.loads(file.read_bytes()), lambda r: r[0]):
    saved = Path(path, "saved_model.pb").read_bytes()
    assert b"_XlaMustCompile" not in saved and b"XlaOptimizationBarrier" not in saved
    assert b"PyFunc" not in saved
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], path)
        for _, name, inputs in requests:
            assert name in graph.signature_def, name
            signature = graph.signature_def[name]
            assert set(signature.inputs) == set(inputs), list(signature.inputs)
            feed = {signature.inputs[key].name: value for key, value in inputs.items()}
            replies.append(session.run({k: v.name for k, v in signature.outputs.items()}, feed))
assert not any(module.startswith("keras_attnmem") for module in sys.modules)
file.write_bytes(pickle.dumps(replies))
