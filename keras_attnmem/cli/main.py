"""The commands and their arguments."""

import argparse
import dataclasses
import io
import json
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_attnmem import __version__
from keras_attnmem.cli.demo import demo
from keras_attnmem.cli.predict import predict
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable
from keras_attnmem.tasks.options import Options
from keras_attnmem.tasks.registry import TASKS, load, task_file
from keras_attnmem.tasks.response_settings import TableOptions
from keras_attnmem.tasks.task import Task


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        args.command(args)
    except InputError as error:
        print(f"keras-attnmem: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nkeras-attnmem: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _train(args: argparse.Namespace) -> None:
    task = args.task_class(**_given(args, args.task_class.Settings))
    result = task.fit(
        args.train,
        args.valid,
        epochs=args.epochs,
        restarts=args.restarts,
        seed=args.seed,
        max_minutes=args.max_minutes,
        run_folder=args.out,
        encoding=args.encoding,
        **{name: getattr(args, name) for name in task.file_options},
    )
    if not result["finished"]:
        print("The time ran out. The same command trains on from here.", file=sys.stderr)
    _print_metrics({"run": args.out, **result["best"]})


def _evaluate(args: argparse.Namespace) -> None:
    task = load(args.run)
    if task.reads_data and not args.data:
        raise InputError(f"The task {task.name!r} is evaluated on a file. Add --data FILE.")
    options = _given(args, *(known.EvaluationOptions for known in TASKS.values()))
    metrics = task.evaluate(args.data, encoding=args.encoding, **options)
    if args.json:
        # JSON has no infinity, which is the perplexity of a text that has probability 0.
        print(json.dumps({k: None if v == math.inf else v for k, v in metrics.items()}))
    else:
        _print_metrics(metrics)


def _edit(args: argparse.Namespace) -> None:
    task = load(args.run)
    if not hasattr(task, args.edit):
        raise InputError(f"{args.run} holds the task {task.name!r}. Only a responder has pairs.")
    options = _given(args, TableOptions)
    counts = getattr(task, args.edit)(args.table, encoding=args.encoding, **options)
    task.save(task_file(args.run))
    _print_metrics(counts)


def _explain(args: argparse.Namespace) -> None:
    from keras_attnmem import plots  # The other commands need not wait for matplotlib.

    if args.curves:
        print(plots.save(plots.learning_curves(args.run), args.out))
    else:
        report = plots.explain(load(args.run), args.data, limit=args.limit, encoding=args.encoding)
        print(plots.save(report, args.out))


def _print_metrics(metrics: dict[str, Any], indent: str = "") -> None:
    for name, value in metrics.items():
        if isinstance(value, dict):
            print(f"{indent}{name}:")
            _print_metrics(value, indent + "  ")
        else:
            print(f"{indent}{name}: {round(value, 4) if isinstance(value, float) else value}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-attnmem", description="Attention and external memory for Keras 3."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str, command: Any, on_run: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=command)
        if on_run:
            sub.add_argument("run", metavar="RUN", help="a run folder, or a task's .keras file")
        return sub

    sub = add("demo", "train, export and query a memory network", lambda a: demo(a.out), False)
    sub.add_argument("--out", metavar="DIR", help="keep the run and the export here")

    tasks = add("train", "train a task", _train, False).add_subparsers(
        required=True, metavar="TASK"
    )
    for name, task in TASKS.items():
        summary = str(task.__doc__).splitlines()[0]
        sub = tasks.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(task_class=task, train=None, valid=None, encoding="utf-8")
        _add_training_options(sub, task)
        _add_options(sub, task.Settings)

    sub = add("evaluate", "measure a trained task", _evaluate)
    _add_files(sub, "--data", "files to measure on")
    _add_encoding(sub)
    sub.add_argument("--json", action="store_true", help="print one JSON object")
    for name, task in TASKS.items():
        _add_options(sub.add_argument_group(f"for the task {name}"), task.EvaluationOptions)

    summary = "answer JSON Lines on standard input, or ask at a prompt on a terminal"
    add("predict", summary, lambda a: predict(load(a.run)))

    sub = add("explain", "draw what a trained task attends to", _explain)
    _add_files(sub, "--data", "examples to draw, in the format of training")
    _add_encoding(sub)
    sub.add_argument("--out", metavar="FILE", required=True, help="a .png, .svg or .html file")
    sub.add_argument(
        "--limit", type=int, default=200, metavar="N", help="examples on a page (default: 200)"
    )
    sub.add_argument("--curves", action="store_true", help="draw the run's learning curves instead")

    sub = add("export", "write a SavedModel", lambda a: print(load(a.run).export(a.directory)))
    sub.add_argument("directory", metavar="DIR", help="the export goes to DIR/<next number>/")

    for name, summary in (("add", "store more pairs in"), ("remove", "take pairs out of")):
        sub = add(name, f"{summary} a responder, with no training", _edit)
        sub.set_defaults(edit=name)
        sub.add_argument("table", metavar="TABLE", help="a CSV or TSV file of pairs")
        _add_encoding(sub)
        _add_options(sub, TableOptions)
    return parser


def _add_training_options(parser: argparse.ArgumentParser, task: type[Task]) -> None:
    if task.reads_data:
        _add_files(parser, "--train", "files to learn from", "source" not in task.file_options)
        for name, help in task.file_options.items():
            parser.add_argument(f"--{name}", metavar="FILE", help=help)
        _add_files(parser, "--valid", "files to validate on (default: held out from training)")
        _add_encoding(parser)
    add = parser.add_argument
    add("--out", metavar="RUN", required=True, help="the run folder; the same command resumes it")
    add("--seed", type=int, default=0, metavar="N", help="reproduces the run (default: 0)")
    add("--epochs", type=int, metavar="N", help="the most epochs (default: the recipe's)")
    add("--restarts", type=int, default=1, metavar="N", help="train N networks and keep the best")
    add("--max-minutes", type=float, metavar="M", help="stop after about this long")


def _add_files(
    parser: argparse.ArgumentParser, flag: str, help: str, required: bool = False
) -> None:
    parser.add_argument(
        flag, nargs="+", type=Path, action="extend", metavar="FILE", help=help, required=required
    )


def _add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", default="utf-8", metavar="E", help="of the files (default: utf-8)"
    )


def _add_options(parser: Any, options: type[Options]) -> None:
    for field in dataclasses.fields(options):
        declared = field.metadata
        parser.add_argument(
            "--" + field.name.replace("_", "-"),
            type=declared["kind"],
            choices=declared["choices"] or None,
            metavar=None
            if declared["choices"]
            else {int: "N", float: "X", str: "NAME"}[declared["kind"]],
            help=declared["help"] + (f" (default: {field.default})" if field.default else ""),
        )


def _given(args: argparse.Namespace, *options: type[Options]) -> dict[str, Any]:
    names = [field.name for each in options for field in dataclasses.fields(each)]
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
