"""`predict` on 2,000 lines, beside one call in Python. Both load the run and trace it anew.

python benchmarks/predict_speed.py RUN
"""

import contextlib
import io
import statistics
import sys
import tempfile
import time

import keras_attnmem
from keras_attnmem.cli.main import main

texts = [pair.source for pair in keras_attnmem.data.generate_pairs(2000)]


def in_python():
    keras_attnmem.load(sys.argv[1]).predict(texts)


def in_the_command():
    with (
        tempfile.TemporaryFile("w+") as sys.stdin,
        contextlib.redirect_stdout(io.StringIO()) as out,
    ):
        sys.stdin.write("\n".join(texts))
        sys.stdin.seek(0)
        main(["predict", sys.argv[1], "--text"])
    assert out.getvalue().count("\n") == len(texts)


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


in_python()
times = [(seconds(in_the_command), seconds(in_python)) for _ in range(3)]
print(times, f"Ratio: {statistics.median(a / b for a, b in times):.2f}")
