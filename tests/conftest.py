import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded_float32():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture(scope="session")
def answerer():
    """A question answerer that knows the generated stories. Tests must not change it."""
    from keras_attnmem import QuestionAnswerer, data

    task = QuestionAnswerer()
    task.fit(data.generate_stories(2000), epochs=36, verbose=False)
    return task
