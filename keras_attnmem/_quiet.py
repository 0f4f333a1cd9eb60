"""The command's own way in: late, and without TensorFlow's start-up log."""

import importlib
import os
import sys
from pathlib import Path


def is_command() -> bool:
    """Whether the package is being imported to run `keras-attnmem`, and not by a program."""
    if sys.argv[:1] == ["-m"]:
        return sys.orig_argv[-len(sys.argv)] == "keras_attnmem"
    return bool(sys.argv) and Path(sys.argv[0]).name in ("keras-attnmem", "keras-attnmem.exe")


def load_tensorflow_in_silence() -> None:
    """Some notices, such as that of oneDNN, are written as it loads, whatever the log level.
    Whoever has set `TF_CPP_MIN_LOG_LEVEL` gets them."""
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ or "tensorflow" in sys.modules:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    errors = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        importlib.import_module("tensorflow")
    finally:
        os.dup2(errors, 2)
        os.close(errors)
