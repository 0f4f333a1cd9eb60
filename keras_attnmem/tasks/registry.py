"""The tasks by name, and opening a saved one."""

from pathlib import Path
from typing import Any

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.algorithm_learner import AlgorithmLearner
from keras_attnmem.tasks.dialog_agent import DialogAgent
from keras_attnmem.tasks.language_model import LanguageModel
from keras_attnmem.tasks.question_answerer import QuestionAnswerer
from keras_attnmem.tasks.responder import Responder
from keras_attnmem.tasks.run_folder import TASK_FILE
from keras_attnmem.tasks.task import Task
from keras_attnmem.tasks.task_file import read_description, read_weights
from keras_attnmem.tasks.translator import Translator

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        QuestionAnswerer,
        Translator,
        Responder,
        DialogAgent,
        LanguageModel,
        AlgorithmLearner,
    )
}


def task_file(path: FilePath) -> Path:
    """`path`, or the task's file in it if it is a run folder."""
    if not Path(path).is_dir():
        return Path(path)
    if not Path(path, TASK_FILE).exists():
        raise InputError(f"{path} has no {TASK_FILE}. Give a run folder that has trained.")
    return Path(path, TASK_FILE)


def load(path: FilePath) -> Any:
    """The task in a `.keras` file or a run folder."""
    file = task_file(path)
    description = read_description(file)
    try:
        task = TASKS[description["task"]](**description["settings"])
        task._set_up(description["facts"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged or from a newer release: unknown {error}.") from error
    read_weights(file, task._stored())
    return task
