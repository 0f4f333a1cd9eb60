"""The tasks by name, and opening a saved one."""

from pathlib import Path
from typing import Any

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.algorithm_learner import AlgorithmLearner
from keras_attnmem.tasks.question_answerer import QuestionAnswerer
from keras_attnmem.tasks.run_folder import TASK_FILE
from keras_attnmem.tasks.task import Task
from keras_attnmem.tasks.task_file import read_description, read_weights

TASKS: dict[str, type[Task]] = {task.name: task for task in (QuestionAnswerer, AlgorithmLearner)}


def load(path: FilePath) -> Any:
    """The task in a `.keras` file or a run folder."""
    file = Path(path)
    if file.is_dir():
        file = file / TASK_FILE
        if not file.exists():
            raise InputError(f"{path} has no {TASK_FILE}. Give a run folder that has trained.")
    description = read_description(file)
    try:
        task = TASKS[description["task"]](**description["settings"])
        task._set_up(description["facts"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged or from a newer release: unknown {error}.") from error
    read_weights(file, task.model)
    return task
