import gc
import io
import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["no_proxy"] = "127.0.0.1"

import keras  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

gc.set_threshold(50_000)  # Tracing makes many objects, which the collector would walk too often.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded_float32():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in this process, and gives its status, output and errors."""
    from keras_attnmem.cli.main import main

    def run(*args, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return main(list(map(str, args))), *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def answerer():
    """A question answerer that knows the generated stories and notes. Tests must not change it."""
    from keras_attnmem import QuestionAnswerer, data

    task = QuestionAnswerer()
    task.fit(data.generate_stories(1000) + data.generate_notes(1000), epochs=10, verbose=False)
    return task
