"""What each command does with its arguments."""

import contextlib
import dataclasses
import json
import math
import os
import sys
from argparse import Namespace
from typing import Any

import tensorflow as tf

from keras_attnmem.cli import predict as predicting
from keras_attnmem.cli.demo import run_demo
from keras_attnmem.cli.display import print_metrics
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable
from keras_attnmem.serving.client import Client
from keras_attnmem.serving.compatibility import check_export
from keras_attnmem.storage.files import locked
from keras_attnmem.storage.run_folder import task_file_of
from keras_attnmem.storage.task_file import read_description
from keras_attnmem.tasks import registry
from keras_attnmem.tasks.base import load
from keras_attnmem.tasks.options import Options
from keras_attnmem.tasks.respond.settings import TableOptions


def demo(args: Namespace) -> None:
    run_demo(args.out)


def train(args: Namespace) -> None:
    strategy = _strategy(args.devices)  # It must come before any other use of TensorFlow.
    task_class = registry.task_class(args.task_name)
    task = task_class(**_given(args, task_class.Settings))
    data, valid = args.train, args.valid
    files = {name: file for name in task.file_options if (file := getattr(args, name))}
    if splits := _dataset(args, data):
        data, valid = splits["train"], valid or splits.get("validation")
        files = {k: v for k, v in splits.files.items() if k in task.file_options} | files
    elif task.reads_data and not (data or "source" in task.file_options):
        raise InputError("There is nothing to learn from. Add --train FILE or --dataset NAME.")
    with strategy.scope():
        result = task.fit(
            data,
            valid,
            epochs=args.epochs,
            restarts=args.restarts,
            seed=args.seed,
            max_minutes=args.max_minutes,
            budget_minutes=args.budget_minutes,
            start_from=args.start_from,
            run_folder=args.out,
            encoding=args.encoding,
            **files,
        )
    if not result["finished"]:
        print("The time ran out. The same command trains on from here.", file=sys.stderr)
    print_metrics({"run": args.out, **result["best"]})


def evaluate(args: Namespace) -> None:
    task, data = load(args.run), _examples(args)
    if task.reads_data and data is None:
        raise InputError(f"The task {task.name!r} needs examples. Add --data FILE or --dataset.")
    metrics = task.evaluate(data, encoding=args.encoding, **_evaluation_options(args, task))
    if args.json:
        # JSON has no infinity, which is the perplexity of a text that has probability 0.
        print(json.dumps({k: None if v == math.inf else v for k, v in metrics.items()}))
    else:
        print_metrics(metrics)


def predict(args: Namespace) -> None:
    if args.server:
        if args.threshold is not None or args.top is not None:
            raise InputError("--threshold and --top need a RUN. A server has its export's own.")
        client = Client(args.server, args.timeout)
        predicting.answer_lines(client.predict, args.run and load(args.run).input_names)
    elif args.run:
        predicting.predict(_with_threshold(args), args.top)
    else:
        raise InputError("There is no model to ask. Give a RUN, or --server URL.")


def explain(args: Namespace) -> None:
    from keras_attnmem import plots  # The other commands need not wait for matplotlib.

    if args.curves:
        print(plots.save(plots.learning_curves(args.run), args.out))
    else:
        task, data = load(args.run), _examples(args)
        columns = _given(args, TableOptions)
        report = plots.explain(task, data, limit=args.limit, encoding=args.encoding, **columns)
        print(plots.save(report, args.out))


def export(args: Namespace) -> None:
    print(_with_threshold(args).export(args.directory))


def check(args: Namespace) -> None:
    problems = check_export(args.directory)
    print("\n".join(map(printable, problems)) or "Found nothing that TF Serving would reject.")
    if problems:
        raise InputError(f"TF Serving would reject {args.directory}.")


def edit(args: Namespace) -> None:
    file = task_file_of(args.run)
    if read_description(file).task != "respond":
        raise InputError(f"{args.run} is not a responder, and only a responder has pairs.")
    with locked(file.resolve().parent):
        task = load(file)
        if args.edit == "reword":
            counts = task.reword(args.old, args.new)
        else:
            options = _given(args, TableOptions)
            counts = getattr(task, args.edit)(args.table, encoding=args.encoding, **options)
        task.save(file)
    print_metrics(counts)


def _with_threshold(args: Namespace) -> Any:
    """The task of `args.run`, with the `--threshold` that is given."""
    task = load(args.run)
    if args.threshold is not None:
        if not hasattr(task, "threshold"):
            raise InputError(f"The task {task.name!r} never declines. Omit --threshold.")
        task.threshold = args.threshold
    return task


def _strategy(devices: list[str] | None) -> Any:
    if config := os.environ.get("TF_CONFIG"):
        if devices:
            raise InputError("With TF_CONFIG, a worker uses all its GPUs. Omit --devices.")
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, TypeError, KeyError, AttributeError, tf.errors.OpError) as error:
            raise InputError(f"Cannot use TF_CONFIG={config}: {error}") from error
    if not devices:
        return tf.distribute.get_strategy()
    present = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices()]
    wanted = [name.upper() for name in devices]
    if len({*wanted} & {*present}) < len(wanted):
        raise InputError(
            f"--devices takes each of {' '.join(present)} at most once, not {devices}."
        )
    return tf.distribute.MirroredStrategy(wanted)


def _examples(args: Namespace) -> Any:
    """The files of `--data`, or a split of `--dataset`."""
    splits = _dataset(args, args.data)
    return splits[args.split or "test"] if splits else args.data


def _dataset(args: Namespace, files: Any) -> Any:
    """The splits of `--dataset`, if that was given."""
    if not args.dataset:
        if getattr(args, "dataset_dir", None) or getattr(args, "split", None):
            raise InputError("--dataset-dir and --split belong to --dataset. Add it, or omit them.")
        return None
    if files:
        raise InputError("Give either files or --dataset, not both.")
    from keras_attnmem import datasets  # The other commands need not wait for it.

    return datasets.load(args.dataset, args.dataset_dir)


def _evaluation_options(args: Namespace, task: Any) -> dict[str, Any]:
    """Those of every task that were given, so that `task` can refuse what it does not know."""
    given = _given(args, *(registry.settings_class(n).EvaluationOptions for n in registry.TASKS))
    for field in dataclasses.fields(task.EvaluationOptions):
        if field.name in given:
            with contextlib.suppress(ValueError):  # The task then names what it expects.
                given[field.name] = field.metadata["kind"](given[field.name])
    return given


def _given(args: Namespace, *options: type[Options]) -> dict[str, Any]:
    names = [field.name for each in options for field in dataclasses.fields(each)]
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
