import copy
import pickle

import pytest

import keras_attnmem as ka
from tests.helpers import FIXTURES, integration


@pytest.mark.parametrize(
    "name",
    ["lm-ngram", *map(integration, ["run", "translate", "respond", "dialog", "lm-attention"])],
)
def test_a_task_that_has_been_used_survives_pickle_and_deepcopy(name):
    task = ka.load(FIXTURES / "format-1" / (name if name == "run" else f"{name}.keras"))
    texts = ["The café opens."] * len(task.input_names)
    expected, twin = task.predict(*texts), copy.deepcopy(pickle.loads(pickle.dumps(task)))
    task.model.set_weights([0 * weight for weight in task.model.get_weights()])
    assert twin.predict(*texts) == expected and twin.settings == task.settings


def test_an_untrained_task_keeps_its_settings():
    assert copy.deepcopy(ka.Translator(units=8)).settings.units == 8
