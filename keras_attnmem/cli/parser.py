"""The commands and their arguments."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from keras_attnmem import __version__
from keras_attnmem.cli import commands
from keras_attnmem.cli.demo import demo
from keras_attnmem.tasks.options import Options
from keras_attnmem.tasks.registry import TASKS
from keras_attnmem.tasks.response_settings import TableOptions
from keras_attnmem.tasks.task import Task

_RUN_HELP = "a run folder, or a task's .keras file"


def make_parser() -> argparse.ArgumentParser:
    """The parser of every command. It sets `command` to the function that runs it."""
    parser = argparse.ArgumentParser(
        prog="keras-attnmem", description="Attention and external memory for Keras 3."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str, command: Any, on_run: bool = True) -> argparse.ArgumentParser:
        sub = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=command)
        if on_run:
            sub.add_argument("run", metavar="RUN", help=_RUN_HELP)
        return sub

    sub = add("demo", "train, export and query a memory network", lambda a: demo(a.out), False)
    sub.add_argument("--out", metavar="DIR", help="keep the run and the export here")

    tasks = add("train", "train a task", commands.train, False).add_subparsers(
        required=True, metavar="TASK"
    )
    for name, task in TASKS.items():
        summary = str(task.__doc__).splitlines()[0]
        sub = tasks.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(task_class=task, train=None, valid=None, dataset=None, encoding="utf-8")
        _add_training_options(sub, task)
        _add_options(sub, task.Settings)

    sub = add("evaluate", "measure a trained task", commands.evaluate)
    _add_examples(sub, "files to measure on")
    sub.add_argument("--json", action="store_true", help="print one JSON object")
    for name, task in TASKS.items():
        _add_options(sub.add_argument_group(f"for the task {name}"), task.EvaluationOptions)

    summary = "answer JSON Lines on standard input, or ask at a prompt on a terminal"
    sub = add("predict", summary, commands.predict, False)
    sub.add_argument("run", metavar="RUN", nargs="?", help=_RUN_HELP)
    sub.add_argument(
        "--server", metavar="URL", help="ask TF Serving, at http://HOST:8501/v1/models/NAME"
    )
    sub.add_argument(
        "--timeout", type=float, default=30, metavar="S", help="of the server (default: 30 seconds)"
    )

    sub = add("explain", "draw what a trained task attends to", commands.explain)
    _add_examples(sub, "examples to draw, in the format of training")
    sub.add_argument("--out", metavar="FILE", required=True, help="a .png, .svg or .html file")
    sub.add_argument(
        "--limit", type=int, default=200, metavar="N", help="examples on a page (default: 200)"
    )
    sub.add_argument("--curves", action="store_true", help="draw the run's learning curves instead")
    _add_options(sub.add_argument_group("for the task respond"), TableOptions)

    sub = add("export", "write a SavedModel", commands.export)
    sub.add_argument("directory", metavar="DIR", help="the export goes to DIR/<next number>/")

    sub = add("check", "list what TF Serving would reject in a SavedModel", commands.check, False)
    sub.add_argument("directory", metavar="DIR", help="a SavedModel, or a folder of its versions")

    for name, summary in (("add", "store more pairs in"), ("remove", "take pairs out of")):
        sub = add(name, f"{summary} a responder, with no training", commands.edit)
        sub.set_defaults(edit=name)
        sub.add_argument("table", metavar="TABLE", help="a CSV or TSV file of pairs")
        _add_encoding(sub)
        _add_options(sub, TableOptions)
    return parser


def _add_training_options(parser: argparse.ArgumentParser, task: type[Task]) -> None:
    if task.reads_data:
        _add_files(parser, "--train", "files to learn from")
        _add_dataset(parser)
        for name, help in task.file_options.items():
            parser.add_argument(f"--{name}", metavar="FILE", help=help)
        _add_files(parser, "--valid", "files to validate on (default: held out from training)")
        _add_encoding(parser)
    add = parser.add_argument
    add("--out", metavar="RUN", required=True, help="the run folder; the same command resumes it")
    add("--seed", type=int, default=0, metavar="N", help="reproduces the run (default: 0)")
    add("--epochs", type=int, metavar="N", help="the most epochs (default: the recipe's)")
    add("--restarts", type=int, default=1, metavar="N", help="keep the best of up to N networks")
    add("--max-minutes", type=float, metavar="M", help="stop after about this long")
    add("--devices", nargs="+", metavar="D", help="share each batch among these, as GPU:0 GPU:1")


def _add_examples(parser: argparse.ArgumentParser, help: str) -> None:
    _add_files(parser, "--data", help)
    _add_dataset(parser)
    parser.add_argument("--split", help="of --dataset (default: test)")
    _add_encoding(parser)


def _add_files(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="+", type=Path, action="extend", metavar="FILE", help=help)


def _add_dataset(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dataset", metavar="NAME", help="of tensorflow-datasets, in place of files")
    add("--dataset-dir", metavar="DIR", help="where to look for its files before downloading")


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
