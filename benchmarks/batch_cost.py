"""What a batch with one long row costs an export, beside the sum of its rows alone.

    python benchmarks/batch_cost.py exported/{qa,translate,respond,dialog,lm}

The long row has 990 words, and the 127 others have 9. The process may take 3 GB of data. Memory is
the peak above what the process held before the call. It needs Linux.
"""

import argparse
import ctypes
import re
import resource
import time
from pathlib import Path

import numpy as np
import tensorflow_text  # noqa: F401

from keras_attnmem.serving.saved_export import SavedExport
from keras_attnmem.serving.session import open_session

SENTENCE = "The red cat sees the cow in the attic. "


def megabytes(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def cost(run, names, texts):
    """The CPU seconds and the megabytes of one call. Only the longest input of a row varies."""
    varied = next((name for name in names if name in ("story", "history")), names[0])
    inputs = {name: texts if name == varied else [SENTENCE] * len(texts) for name in names}
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, started = megabytes("VmRSS"), time.process_time()
    run("serving_default", inputs)
    return np.array([time.process_time() - started, megabytes("VmHWM") - before])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exports", type=Path, nargs="+")
resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2)
print("| Export | Batch, ms | Alone | Ratio | Batch, MB | Alone |\n|---|---|---|---|---|---|")
for path in parser.parse_args().exports:
    export, rows = SavedExport.at(path), [SENTENCE * 110] + [SENTENCE] * 127
    names = list(export.specs("serving_default"))
    with open_session(export.version) as run:
        cost(run, names, rows[-2:])
        alone = sum(cost(run, names, [row]) for row in rows)
        batch = cost(run, names, rows)
    cells = [f"{1000 * batch[0]:.0f}", f"{1000 * alone[0]:.0f}", f"{batch[0] / alone[0]:.2f}"]
    print(
        f"| `{path.name}` |", " | ".join(cells), f"| {batch[1]:.0f} | {alone[1]:.0f} |", flush=True
    )
