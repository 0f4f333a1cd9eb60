"""What tests of several parts share."""

import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_attnmem import InputError

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
DATA = Path(os.environ.get("KERAS_ATTNMEM_DATA", ROOT.parent / "shared" / "data"))
BABI = DATA / "babi"
INPUTS = FIXTURES / "inputs"

needs_babi = pytest.mark.skipif(
    not BABI.exists(), reason="needs bAbI v1.2 in $KERAS_ATTNMEM_DATA/babi"
)


@contextlib.contextmanager
def skip_without_hub():
    """Skips the test if a pretrained model cannot be downloaded. Any other error fails it."""
    try:
        yield
    except InputError as error:
        if "cannot be had" not in str(error):
            raise
        pytest.skip(str(error))


def integration(*values):
    """A case of a parametrised test that only `make test-integration` runs."""
    return pytest.param(*values, marks=pytest.mark.integration)


def slow(*values):
    """A case of a parametrised test that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def arrays(outputs):
    """Any back end's outputs as a flat list of float32 arrays."""
    flat = keras.tree.flatten(outputs)
    return [keras.ops.convert_to_numpy(keras.ops.cast(x, "float32")) for x in flat]


def assert_close(found, expected, tolerance=1e-4):
    for a, b in zip(arrays(found), arrays(expected), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def randomize(layer, scale=0.5):
    """Gives every trainable weight, biases too, values that are the same on each back end."""
    for index, weight in enumerate(layer.trainable_weights):
        weight.assign(scale * normal(*weight.shape, seed=index))


def assert_gradients(gradients, function, values, tolerance=2e-3):
    """Checks each gradient along random directions against central differences of `function`,
    which takes the list `values` in float64."""
    values, step = [np.array(value, "float64") for value in values], 1e-6
    for index, gradient in enumerate(arrays(gradients)):
        for seed in range(2):
            direction = normal(*gradient.shape, seed=seed).astype("float64")
            moved = [list(values), list(values)]
            moved[0][index] = values[index] + step * direction
            moved[1][index] = values[index] - step * direction
            slope = (function(moved[0]) - function(moved[1])) / (2 * step)
            assert np.sum(gradient * direction) == pytest.approx(slope, tolerance, tolerance)


def check(layer, inputs, reference, **kwargs):
    """Checks a layer's outputs and gradients. `reference(*inputs of one example, *weights)` gives
    the outputs for that example."""
    import tensorflow as tf

    tensors = [tf.constant(x) for x in inputs]
    layer(*tensors, **kwargs)
    randomize(layer)
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = keras.tree.flatten(layer(*tensors, **kwargs))
        loss = sum(tf.reduce_sum(y * normal(*y.shape)) for y in outputs)

    def expected(values):
        batch, weights = values[: len(inputs)], values[len(inputs) :]
        rows = [reference(*row, *weights) for row in zip(*batch, strict=True)]
        return [np.array(column) for column in zip(*rows, strict=True)]

    values = [*inputs, *(w.numpy() for w in layer.trainable_weights)]
    assert_close(outputs, expected(values))
    assert_gradients(
        tape.gradient(loss, [*tensors, *layer.trainable_weights]),
        lambda v: sum(np.sum(y * normal(*y.shape)) for y in expected(v)),
        values,
    )


def python(*args, check=True, env=None, **kwargs):
    """Runs a fresh Python."""
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **(env or {})}
    command = [sys.executable, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, env=env, **kwargs)
    assert not check or result.returncode == 0, result.stderr[-4000:]
    return result


def serve(requests, scratch):
    """The replies to `(export, signature, inputs)` requests from TensorFlow's Session loader, in
    a process that never imports the library."""
    file = Path(scratch) / "requests.pickle"
    file.write_bytes(pickle.dumps([(str(path), *rest) for path, *rest in requests]))
    python(ROOT / "tests" / "session_client.py", file)
    return pickle.loads(file.read_bytes())
