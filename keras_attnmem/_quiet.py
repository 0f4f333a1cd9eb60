"""Silences TensorFlow's start-up log for the command, and for the command alone.

The package imports Keras before the command gets control, so this has to run first.
"""

import importlib
import os
import sys
from pathlib import Path


def _load_tensorflow_in_silence() -> None:
    """Some notices, such as that of oneDNN, are written as it loads, whatever the log level."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    errors = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        importlib.import_module("tensorflow")
    finally:
        os.dup2(errors, 2)
        os.close(errors)


_as_module = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == "keras_attnmem"
_is_command = _as_module or (sys.argv and Path(sys.argv[0]).stem == "keras-attnmem")
if _is_command and "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
    _load_tensorflow_in_silence()
