"""The latency and throughput of exports in the Session loader, and their answers under threads.

    python benchmarks/serving.py exported/*/1 --calls 10000

Requests are each export's warm-up requests, with their first row repeated to fill the batch.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import tensorflow_text  # noqa: F401

from keras_attnmem.serving.saved_export import SavedExport
from keras_attnmem.serving.session import open_session


def requests(version):
    return SavedExport(version).warm_up_requests()


def milliseconds(run, inputs, size):
    batch, times = {key: np.repeat(x[:1], size, axis=0) for key, x in inputs.items()}, []
    for _ in range(31):
        started = time.perf_counter()
        run("serving_default", batch)
        times.append(1000 * (time.perf_counter() - started))
    return np.median(times[1:])


def under_threads(calls, count):
    """Makes `count` of the `calls` at random, on eight threads. Returns how many replies differ
    from those of one thread, and the megabytes in use after each tenth."""
    expected = [run(name, inputs) for run, name, inputs in calls]

    def differs(index):
        run, name, inputs = calls[index]
        reply = run(name, inputs)
        return not all(np.array_equal(reply[key], x) for key, x in expected[index].items())

    wrong, megabytes = 0, []
    with ThreadPoolExecutor(8) as pool:
        for part in np.array_split(np.random.default_rng(0).integers(len(calls), size=count), 10):
            wrong += sum(pool.map(differs, part))
            megabytes.append(round(psutil.Process().memory_info().rss / 1e6))
    return wrong, megabytes


def mixed_calls(run, asked):
    """Each signature on its whole request, and on each row of it."""
    for name, inputs in asked.items():
        yield run, name, inputs
        for row in range(len(next(iter(inputs.values())))):
            yield run, name, {key: x[row : row + 1] for key, x in inputs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", type=Path, nargs="+", help="folders of saved_model.pb")
    parser.add_argument("--calls", type=int, default=10_000)
    args, calls = parser.parse_args(), []
    print("| Export | One row, ms | Rows a second in batches of 32 |\n|---|---|---|")
    with ExitStack() as stack:
        for version in args.versions:
            run, asked = stack.enter_context(open_session(version)), requests(version)
            one, many = (milliseconds(run, asked["serving_default"], size) for size in (1, 32))
            cells = version.parent.name, f"{one:.1f}", f"{32e3 / many:,.0f}"
            print("|", " | ".join(cells), "|")
            calls += mixed_calls(run, asked)
        wrong, megabytes = under_threads(calls, args.calls)
    print(f"\n{wrong} of {args.calls:,} replies differ. Megabytes after each tenth: {megabytes}")


if __name__ == "__main__":
    main()
