"""Starting a task's run, or taking it up where it stopped."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_attnmem.errors import InputError
from keras_attnmem.storage import migrations
from keras_attnmem.storage.run_folder import RESUMED, TASK_FILE, RunFolder, open_run, read_settings
from keras_attnmem.storage.task_file import Description, read_description
from keras_attnmem.tasks.options import TaskSettings
from keras_attnmem.training.arguments import FitArguments
from keras_attnmem.training.replicas import Replicas


def checked(settings: TaskSettings, given: dict[str, Any]) -> dict[str, Any]:
    """The settings that were `given`, as they were checked, which JSON holds."""
    return {name: getattr(settings, name) for name in given}


def resume(
    earlier: dict[str, Any], arguments: FitArguments, settings: Any, given: dict[str, Any]
) -> Any:
    """Gives `arguments` what the `earlier` run began with, and returns the settings to go on with.
    For the same command these are the run's own, whatever the defaults are now."""
    for name in RESUMED:
        setattr(arguments, name, earlier[name])
    given = checked(settings, given)
    if earlier["given"] in (None, _for_training(given)):
        with contextlib.suppress(InputError):  # It is another run, as `open_run` will say.
            return dataclasses.replace(settings, **earlier["settings"] | given)
    return settings


def own_metadata(arguments: FitArguments, replicas: Replicas) -> dict[str, Any] | None:
    """That of the run's own task, if the run keeps its network."""
    own = _own_task(arguments) if arguments.keeps_network and replicas.is_chief else None
    return replicas.agree(own.metadata if own else None)


@contextlib.contextmanager
def opened(
    run: dict[str, Any], data: dict[str, str], arguments: FitArguments, replicas: Replicas
) -> Iterator[RunFolder | None]:
    """The folder of `run`, if this process keeps one. `data` is its `summary.data_of`."""
    run = {"budget_minutes": None, "start_from": None} | run
    run |= {"seed": arguments.seed, "restarts": arguments.restarts}
    run |= {name: _for_training(run[name]) for name in ("settings", "given")}
    own = [run, arguments.max_minutes]
    if replicas.agree(own) != own:
        raise InputError("This worker's data or options differ from the chief's.")
    if arguments.run_folder is None or not replicas.is_chief:
        yield None
        return
    earlier, is_same_data = read_settings(arguments.run_folder), False
    if earlier and earlier["keeps_network"] and earlier["data"] != run["data"]:
        stored = _own_task(arguments)
        is_same_data = migrations.is_same_data(
            earlier, stored and stored.training.get("data"), data
        )
        if is_same_data and arguments.validation_data is None:
            arguments.can_calibrate = False
    run |= {name: getattr(arguments, name) for name in RESUMED}
    with open_run(arguments.run_folder, run, is_same_data) as folder:
        if is_same_data:
            logging.getLogger(__name__).warning(
                f"{folder.path} was begun by an older release, so it cannot be checked that the "
                "data is the same. It keeps its weights and its vocabulary."
            )
        yield folder


def _own_task(arguments: FitArguments) -> Description | None:
    file = Path(arguments.run_folder, TASK_FILE)
    return read_description(file) if file.exists() else None


def _for_training(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "threshold"}
