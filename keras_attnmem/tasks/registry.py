"""The tasks by name. Nothing here loads Keras until a task's class is asked for."""

from importlib import import_module
from typing import Any

from keras_attnmem.tasks.options import TaskSettings

TASKS = {
    "qa": "QuestionAnswerer",
    "documents": "DocumentAnswerer",
    "translate": "Translator",
    "respond": "Responder",
    "dialog": "DialogAgent",
    "lm": "LanguageModel",
    "algorithm": "AlgorithmLearner",
}
"""Each task's name, which is that of its folder, and the class in its `task.py`."""


def task_class(name: str) -> Any:
    """The task's subclass of `Task`."""
    class_name = TASKS[name]
    return getattr(import_module(f"{__package__}.{name}.task"), class_name)


def settings_class(name: str) -> type[TaskSettings]:
    """The class `Settings` in the task's `settings.py`."""
    return import_module(f"{__package__}.{name}.settings").Settings


def summary(name: str) -> str:
    """What the task does, in a line: the docstring of its folder."""
    return import_module(f"{__package__}.{name}").__doc__ or ""
