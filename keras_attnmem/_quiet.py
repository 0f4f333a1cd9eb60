"""Silences TensorFlow's start-up log for the command, and for the command alone.

The package imports Keras before the command gets control, so this has to run first.
"""

import os
import sys
from pathlib import Path

_as_module = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == "keras_attnmem"
if _as_module or (sys.argv and Path(sys.argv[0]).stem == "keras-attnmem"):
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
