import dataclasses
import json

import pytest

from keras_attnmem import constants
from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.models.encoder_decoder import DESIGNS
from keras_attnmem.tasks.algorithm import settings as algorithm
from keras_attnmem.tasks.options import Options, option
from keras_attnmem.tasks.qa import settings as qa
from tests.helpers import FIXTURES, python


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--help", 0), ("--version", 0), ("train qa --help", 0), ("train lm --model x", 2), ("", 2)],
)
def test_help_and_mistakes_in_usage_load_nothing_heavy(arguments, status):
    result = python("-X", "importtime", "-m", "keras_attnmem", *arguments.split(), check=False)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status and "keras_attnmem.cli.parser" in loaded
    assert not loaded & {"keras", "tensorflow", "numpy"}


def test_the_choices_are_those_that_the_code_has():
    assert tuple(DESIGNS) == constants.TRANSLATION_DESIGNS
    assert algorithm.RECIPES.keys() == ALGORITHMS.keys()


def test_two_tasks_can_share_the_name_of_an_option_of_evaluate(command, monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Shared(Options):
        length: str | None = option(str, "of another kind", choices=["short"])

    monkeypatch.setattr(qa.Settings, "EvaluationOptions", Shared)
    evaluate = "evaluate", FIXTURES / "format-1" / "copy-lstm.keras", "--json", "--length"
    assert json.loads(command(*evaluate, 1)[1])["bit_errors"] < 8
    assert "`length` must be an integer" in command(*evaluate, "short")[2]
