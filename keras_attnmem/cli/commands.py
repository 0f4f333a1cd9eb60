"""What each command does with its arguments."""

import contextlib
import dataclasses
import functools
import json
import math
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_attnmem import checks
from keras_attnmem.cli.demo import run_demo
from keras_attnmem.cli.display import print_metrics
from keras_attnmem.cli.predict import JsonLines, Predictor, TextLines, answer_lines, batched
from keras_attnmem.cli.prompts import PROMPTS
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable
from keras_attnmem.serving.client import Client
from keras_attnmem.serving.compatibility import check_export
from keras_attnmem.serving.saved_export import SavedExport
from keras_attnmem.storage.files import locked
from keras_attnmem.storage.run_folder import task_file_of
from keras_attnmem.storage.spreadsheet import table_path, write_table
from keras_attnmem.storage.task_file import read_description
from keras_attnmem.tasks import registry
from keras_attnmem.tasks.base import load
from keras_attnmem.tasks.options import Options
from keras_attnmem.tasks.respond.settings import MAX_CANDIDATES, TableOptions
from keras_attnmem.tasks.translate.settings import ColumnOptions
from keras_attnmem.training.arguments import FitArguments


def demo(args: Namespace) -> None:
    run_demo(args.out)


def compile_kernels(args: Namespace) -> None:
    from keras_attnmem.layers import DNC, NTM, DeltaNet

    classes = {"dnc": DNC, "ntm": NTM, "delta": DeltaNet}
    for name in [args.layer] if args.layer else classes:
        layer, x = classes[name](1), tf.ones([1, 1, 1])
        with tf.GradientTape() as tape:
            y = layer(x, training=True)
        tape.gradient(y, layer.trainable_weights)
        print(f"{name}: {layer.last_path}")


def train(args: Namespace) -> None:
    strategy = _strategy(args.devices)  # It must come before any other use of TensorFlow.
    task_class = registry.task_class(args.task_name)
    task = task_class(**_given(args, task_class.Settings))
    data, valid = args.train, args.valid
    file_options = task.Settings.file_options
    files = {name: file for name in file_options if (file := getattr(args, name))}
    if splits := _dataset(args, data):
        data, valid = splits["train"], valid or splits.get("validation")
        files = {k: v for k, v in splits.files.items() if k in file_options} | files
    elif task.settings.needs_data(bool(args.start_from)) and not data:
        raise InputError("There is nothing to learn from. Add --train FILE or --dataset NAME.")
    with strategy.scope():
        arguments = FitArguments(
            data,
            valid,
            files,
            epochs=args.epochs,
            restarts=args.restarts,
            seed=args.seed,
            max_minutes=args.max_minutes,
            budget_minutes=args.budget_minutes,
            start_from=args.start_from,
            run_folder=args.out,
            encoding=args.encoding,
        )
        result = task._fit_or_stay(arguments)
    if not result["finished"]:
        print("The time ran out. The same command trains on from here.", file=sys.stderr)
    print_metrics({"run": args.out, **result["best"]})
    print(result["verdict"])


def evaluate(args: Namespace) -> None:
    task, data = _with_threshold(args), _examples(args)
    if task.Settings.reads_data and data is None:
        raise InputError(f"The task {task.name!r} needs examples. Add --data FILE or --dataset.")
    options = {"encoding": args.encoding, **_evaluation_options(args, task)}
    if args.mistakes:
        path = table_path("mistakes", args.mistakes)
        if path.exists() and any(map(path.samefile, filter(Path.exists, args.data or []))):
            raise InputError(f"--mistakes would overwrite the data, {path}. Name another file.")
        headings = [*task.input_names, "predicted", "expected", "confidence", "status"]
        rows = [[row[name] for name in headings] for row in task.mistakes(data, **options)]
        write_table(path, headings, rows)
        print(f"Wrote {len(rows):,} mistakes to {path}.", file=sys.stderr)
    metrics = task.evaluate(data, **options)
    if args.json:
        # JSON has no infinity, which is the perplexity of a text that has probability 0.
        print(json.dumps({k: None if v == math.inf else v for k, v in metrics.items()}))
    else:
        print_metrics(metrics)


def predict(args: Namespace) -> int:
    if sys.stdin is None:
        raise InputError("Standard input is closed. Pipe lines in, or leave it to the terminal.")
    if not args.run and not args.server:
        raise InputError("There is no model to ask. Give a RUN, or --server URL.")
    top = {} if args.top is None else {"top": checks.integer("top", args.top, high=MAX_CANDIDATES)}
    if args.text and (top or args.keep_input):
        other = "--top" if top else "--keep-input"
        raise InputError(f"--text writes one response for each line. Omit it, or {other}.")
    saved = SavedExport.at(args.run) if args.run else None
    if args.server:
        return _answer(_server(args, saved), args)
    if saved:
        with _export_predictor(args, saved) as predictor:
            return _answer(predictor, args)
    task = _with_threshold(args)
    if top and task.name != "respond":
        raise InputError(f"--top is for a responder, not for the task {task.name!r}. Omit it.")
    if sys.stdin.isatty() and task.name in PROMPTS and not (args.text or args.keep_input):
        PROMPTS[task.name](task, **top)
        return 0
    return _answer(batched(functools.partial(task.predict, **top), task.input_names), args)


def _answer(predictor: Predictor, args: Namespace) -> int:
    """Answers standard input, and gives the exit status."""
    names, as_text = predictor.input_names, args.text
    if as_text and len(names or ()) != 1:
        has = f"This has {' and '.join(names)}: omit it" if names else "Give a RUN too, to name it"
        raise InputError(f"--text is for a model with one input. {has}.")
    lines = TextLines(names[0]) if as_text and names else JsonLines(names, args.keep_input)
    if sys.stdin.isatty():
        print(f"Type {lines.expected} on each line. Ctrl-D ends.", file=sys.stderr)
    return 1 if answer_lines(predictor, lines) else 0


def _server(args: Namespace, saved: SavedExport | None) -> Predictor:
    if args.threshold is not None or args.top is not None:
        raise InputError("--threshold and --top need a RUN. A server has its export's own.")
    client = Client(args.server, args.timeout)
    names = (
        list(saved.specs("serving_default")) if saved else args.run and load(args.run).input_names
    )
    return Predictor(lambda rows: map(client.predict, rows), names)


@contextlib.contextmanager
def _export_predictor(args: Namespace, saved: SavedExport) -> Iterator[Predictor]:
    if args.threshold is not None:
        raise InputError("An export keeps its threshold. Give the run, or export it again.")
    name = "candidates" if args.top else "serving_default"
    listed = ("candidates", "candidate_confidences") if args.top else ()
    with saved.predicting(name) as predict:

        def best(**columns: Any) -> list[dict[str, Any]]:
            return [row | {k: row[k][: args.top] for k in listed} for row in predict(**columns)]

        yield batched(best, list(saved.specs(name)))


def generate(args: Namespace) -> None:
    task = load(args.run)
    if not hasattr(task, "generate"):
        raise InputError(f"`generate` needs a language model, not {task.name!r}. Use `predict`.")
    options = {"max_length": args.max_length, "temperature": args.temperature}
    for line in range(checks.integer("count", args.count)):
        seed = None if args.seed is None else args.seed + line
        words = task.generate(args.prompt, seed=seed, **options)
        print(printable(f"{args.prompt.strip()} {words}".strip()), flush=True)


def info(args: Namespace) -> None:
    found = (SavedExport.at(args.run) or load(args.run)).info()
    if args.json:
        return print(json.dumps(found, ensure_ascii=False))
    request = found.pop("request", None)
    print_metrics(found)
    if request:
        body = shlex.quote(printable(json.dumps(request, ensure_ascii=False)))
        print(f"request:\n  curl localhost:8501/v1/models/NAME:predict -d {body}")


def explain(args: Namespace) -> None:
    from keras_attnmem import plots  # The other commands need not wait for matplotlib.

    if args.curves:
        print(plots.save(plots.learning_curves(args.run), args.out))
    else:
        task, data = load(args.run), _examples(args)
        columns = _given(args, TableOptions, ColumnOptions)
        report = plots.explain(task, data, limit=args.limit, encoding=args.encoding, **columns)
        print(plots.save(report, args.out))


def export(args: Namespace) -> None:
    print(_with_threshold(args).export(args.directory))


def check(args: Namespace) -> None:
    problems = check_export(args.directory, args.server_version)
    print("\n".join(map(printable, problems)) or "Found nothing that TF Serving would reject.")
    if problems:
        raise InputError(f"TF Serving would reject {args.directory}, or requests to it.")


def edit(args: Namespace) -> None:
    file = task_file_of(args.run)
    has_documents = (kind := read_description(file).task) == "documents"
    if kind != "respond" and (args.verb == "reword" or not has_documents):
        others = "" if args.verb == "reword" else " Nor is it of the task 'documents'."
        raise InputError(f"{args.run} is not a responder, and only a responder has pairs.{others}")
    if has_documents and (options := _given(args, TableOptions)):
        raise InputError(f"Documents have no `{min(options)}`, which is for a responder. Omit it.")
    with locked(file.resolve().parent):
        task = load(file)
        if args.verb == "reword":
            counts = task.reword(args.old, args.new)
        elif has_documents and args.verb == "remove":
            counts = task.remove(args.table)
        else:
            options = _given(args, TableOptions)
            counts = getattr(task, args.verb)(args.table, encoding=args.encoding, **options)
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
    present = {x.name.split(":", 1)[1]: x for x in tf.config.list_physical_devices()}
    wanted = [name.upper() for name in devices]
    if len({*wanted} & {*present}) < len(wanted):
        raise InputError(
            f"--devices takes each of {' '.join(present)} at most once, not {devices}."
        )
    # TensorFlow puts weights on the first GPU that it sees, and numbers those from 0.
    gpus = [present[name] for name in wanted if name.startswith("GPU")]
    tf.config.set_visible_devices(gpus, "GPU")
    if len(wanted) == 1:
        return tf.distribute.get_strategy()
    others = [name for name in wanted if not name.startswith("GPU")]
    return tf.distribute.MirroredStrategy([*(f"GPU:{i}" for i in range(len(gpus))), *others])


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
    for field in dataclasses.fields(task.Settings.EvaluationOptions):
        if field.name in given:
            with contextlib.suppress(ValueError):  # The task then names what it expects.
                given[field.name] = field.metadata["kind"](given[field.name])
    return given


def _given(args: Namespace, *options: type[Options]) -> dict[str, Any]:
    names = [field.name for each in options for field in dataclasses.fields(each)]
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
