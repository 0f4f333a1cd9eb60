"""Starts the image of compose.yaml on this folder, and compares every signature of every model
over REST with TensorFlow's Session loader. It needs Docker, and exits with 1 on any difference."""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_attnmem.serving.compatibility import numbered
from keras_attnmem.serving.session import open_session
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.serving.versions import WARM_UP_FILE

FOLDER = Path(__file__).resolve().parent
LOAD_SECONDS = 120
TOLERANCE = 1e-3
# A server without ICU's data can differ on a ligature, wide letters, ß and a combining accent.
FOLDED_TEXT = "Zoe\u0308 \ufb01nds \uff34\uff28\uff25 Straße. Where is the CAFÉ?"


class Failure(Exception):
    """The comparison cannot be made. The message says why."""


def docker(*arguments):
    """What a command of Docker's prints. For `logs`, that includes the container's errors."""
    errors = subprocess.STDOUT if arguments[0] == "logs" else subprocess.PIPE
    done = subprocess.run(["docker", *arguments], stdout=subprocess.PIPE, stderr=errors, text=True)
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise Failure(f"`docker {arguments[0]}` failed. Check that Docker runs. It said: {said}")
    return done.stdout.strip()


@contextlib.contextmanager
def running_server(folder, names):
    """Yields the URL of the models in a new container, once they have all loaded."""
    if not shutil.which("docker"):
        raise Failure("Nothing was compared, since `docker` is not on the PATH. Install Docker.")
    compose = (folder / "compose.yaml").read_text()
    image, flags = re.search(r"image: (\S+)", compose)[1], re.findall(r"- (--\S+)", compose)
    print(f"Starting {image}, which Docker fetches if need be.", flush=True)
    options = "--publish", "127.0.0.1::8501", "--volume", f"{folder}:/models:ro"
    container = docker("create", *options, image, *flags)
    try:
        docker("start", container)
        yield wait_for_models(container, names)
    finally:
        docker("rm", "--force", container)


def wait_for_models(container, names):
    deadline, problem = time.monotonic() + LOAD_SECONDS, "stopped while loading the models"
    while docker("inspect", "--format", "{{.State.Running}}", container) == "true":
        with contextlib.suppress(Failure):
            url = f"http://{docker('port', container, '8501/tcp').split()[0]}/v1/models"
            if all("AVAILABLE" in str(ask(f"{url}/{name}")) for name in names):
                return url
        if time.monotonic() > deadline:
            problem = f"did not load the models within {LOAD_SECONDS} seconds"
            break
        time.sleep(0.5)
    raise Failure(f"The server {problem}. Its log ends:\n{docker('logs', '--tail=40', container)}")


def ask(url, body=None):
    """The JSON reply to a GET, or to a POST of `body`."""
    data = body and json.dumps(body, default=np.ndarray.tolist).encode()
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(url, data, timeout=60) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        said = error.read(500).decode(errors="replace")
        raise Failure(f"the server replied {error.code}: {said}") from error
    except (OSError, ValueError, HTTPException) as error:
        raise Failure(f"the server gave no JSON reply: {error}") from error


def requests(version):
    """For each signature: its warm-up request, and if that has text, the same with other text."""
    (graph,) = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    found = {name: [] for name in sorted(graph.signature_def) if not name.startswith("__")}
    for record in tf.data.TFRecordDataset(str(version / WARM_UP_FILE)).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
        texts = {
            k: np.full_like(x, FOLDED_TEXT.encode()) for k, x in inputs.items() if x.dtype == object
        }
        found[request.model_spec.signature_name] += [inputs, inputs | texts] if texts else [inputs]
    return found


def differences(expected, found, place):
    """Where two JSON values differ."""
    if isinstance(expected, np.ndarray):
        expected = expected.tolist()
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        for key in expected:
            yield from differences(expected[key], found[key], f"{place}.{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif isinstance(expected, float) and isinstance(found, int | float):
        if not math.isclose(expected, found, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
            yield f"{place} is {found}, and in Python {expected}"
    elif expected != found:
        yield f"{place} is {found!r:.200}, and in Python {expected!r:.200}"


def first_difference(url, run, signature, batches):
    """How the server first departs from Python on a signature, or None."""
    if not batches:
        return "it has no warm-up request to compare on. Export the model again"
    for inputs in batches:
        rows = as_rows(run(signature, inputs))
        # The server leaves a sole output unnamed.
        expected = [next(iter(row.values())) if len(row) == 1 else row for row in rows]
        try:
            reply = ask(url, {"signature_name": signature, "instances": as_rows(inputs)})
        except Failure as failure:
            return str(failure)
        for difference in differences({"predictions": expected}, reply, "reply"):
            return difference
    return None


def compare(url, folder, names):
    """Prints a line for each signature, and returns how many differ."""
    wrong = 0
    for name in names:
        version = max(numbered(folder / name).items())[1]
        with open_session(version) as run:
            for signature, batches in requests(version).items():
                difference = first_difference(f"{url}/{name}:predict", run, signature, batches)
                print(f"{name} {signature}: {difference or 'same'}", flush=True)
                wrong += bool(difference)
    return wrong


def main(folder=FOLDER):
    """Returns what `sys.exit` takes: None, or what went wrong."""
    names = re.findall(r'\bname: "(.+?)"', (folder / "models.config").read_text())
    if not names:
        return f"{folder / 'models.config'} names no model. Add one."
    try:
        with running_server(folder, names) as url:
            wrong = compare(url, folder, names)
    except Failure as failure:
        return str(failure)
    return f"Signatures that differ from Python: {wrong}." if wrong else None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # So that the container goes.
    sys.exit(main())
