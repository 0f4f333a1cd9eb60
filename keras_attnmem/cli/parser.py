"""The commands and their arguments. Nothing here loads Keras."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from keras_attnmem import __version__
from keras_attnmem.serving.releases import SERVER_VERSIONS
from keras_attnmem.tasks import registry
from keras_attnmem.tasks.options import Options, TaskSettings
from keras_attnmem.tasks.respond.settings import TableOptions
from keras_attnmem.tasks.translate.settings import ColumnOptions

_RUN_HELP = "a run folder, or a task's .keras file"
_RUN_OR_EXPORT_HELP = "a run folder, a task's .keras file, or an export's folder"


def make_parser() -> argparse.ArgumentParser:
    """The parser of every command. It sets `command` to the name of a function in `commands`."""
    parser = argparse.ArgumentParser(
        prog="keras-attnmem", description="Attention and external memory for Keras 3."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str, command: str, on_run: bool = True) -> argparse.ArgumentParser:
        sub = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=command)
        if on_run:
            sub.add_argument("run", metavar="RUN", help=_RUN_HELP)
        return sub

    sub = add("demo", "train, export and query a memory network", "demo", False)
    sub.add_argument("--out", metavar="DIR", help="folder in which to keep the run and the export")

    tasks = add("train", "train a task", "train", False).add_subparsers(
        required=True, metavar="TASK"
    )
    for name in registry.TASKS:
        summary, settings = registry.summary(name), registry.settings_class(name)
        sub = tasks.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(task_name=name, train=None, valid=None, dataset=None, encoding="utf-8")
        _add_training_options(sub, settings)
        _add_options(sub, settings)

    sub = add("evaluate", "compute a trained task's metrics", "evaluate")
    _add_examples(sub, "data files to evaluate on")
    sub.add_argument("--json", action="store_true", help="print one JSON object")
    sub.add_argument(
        "--mistakes",
        metavar="FILE",
        help="write the wrongly predicted samples to a .xlsx, .csv or .tsv file",
    )
    _add_threshold(sub)
    _add_evaluation_options(sub)

    summary = "predict for JSON Lines on standard input, or interactively on a terminal"
    sub = add("predict", summary, "predict", False)
    sub.add_argument("run", metavar="RUN", nargs="?", help=_RUN_OR_EXPORT_HELP)
    sub.add_argument(
        "--text",
        action="store_true",
        help="read plain text, and write one line for each input line",
    )
    sub.add_argument(
        "--server", metavar="URL", help="query TF Serving at http://HOST:8501/v1/models/NAME"
    )
    sub.add_argument(
        "--timeout",
        type=float,
        default=30,
        metavar="S",
        help="seconds to wait for the server (default: 30)",
    )
    _add_threshold(sub)
    sub.add_argument(
        "--top", type=int, metavar="K", help="also return a responder's K best responses"
    )

    sub = add("generate", "generate text with a language model", "generate")
    sub.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    sub.add_argument(
        "--temperature",
        type=float,
        default=1.0,
        metavar="X",
        help="sampling temperature; lower values give more predictable text (default: 1)",
    )
    sub.add_argument("--seed", type=int, metavar="N", help="random seed, for reproducible text")
    sub.add_argument(
        "--max-length",
        type=int,
        default=50,
        metavar="N",
        help="maximum number of words to generate (default: 50)",
    )
    sub.add_argument(
        "--count", type=int, default=1, metavar="N", help="number of lines to generate (default: 1)"
    )

    sub = add("info", "print a summary of a run or an export", "info", False)
    sub.add_argument("run", metavar="RUN", help=_RUN_OR_EXPORT_HELP)
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = add("explain", "plot a trained task's attention weights", "explain")
    _add_examples(sub, "samples to plot, in the format of the training data")
    sub.add_argument("--out", metavar="FILE", required=True, help="a .png, .svg or .html file")
    sub.add_argument(
        "--limit",
        type=int,
        default=200,
        metavar="N",
        help="maximum number of samples on an HTML page (default: 200)",
    )
    sub.add_argument("--curves", action="store_true", help="plot the run's learning curves instead")
    _add_options(sub.add_argument_group("for the task respond"), TableOptions)
    _add_options(sub.add_argument_group("for the task translate"), ColumnOptions)

    sub = add("export", "export a SavedModel for TF Serving", "export")
    sub.add_argument(
        "directory", metavar="DIR", help="the export is written to DIR/<next version>/"
    )
    _add_threshold(sub)

    sub = add("check", "list what TF Serving would reject in a SavedModel", "check", False)
    sub.add_argument("directory", metavar="DIR", help="a SavedModel, or a folder of its versions")
    sub.add_argument(
        "--server-version",
        metavar="V",
        help=f"TF Serving version: {' or '.join(SERVER_VERSIONS)} (default: the newest)",
    )

    summary = "compile the CPU kernels of the DNC and the NTM ahead of their first use"
    sub = add("compile", summary, "compile_kernels", False)
    sub.add_argument(
        "layer", nargs="?", choices=["dnc", "ntm"], help="compile only this layer's kernel"
    )

    for name, summary in (("add", "add pairs to"), ("remove", "remove pairs from")):
        sub = add(name, f"{summary} a responder, without retraining", "edit")
        sub.set_defaults(edit=name)
        sub.add_argument("table", metavar="TABLE", help="a CSV, TSV, .xlsx or JSON Lines file")
        _add_encoding(sub)
        _add_options(sub, TableOptions)

    sub = add("reword", "change a responder's response for all the messages that share it", "edit")
    sub.set_defaults(edit="reword")
    sub.add_argument("old", metavar="OLD", help="the response as it is stored")
    sub.add_argument("new", metavar="NEW", help="the response that replaces it")
    return parser


def _add_training_options(parser: argparse.ArgumentParser, settings: type[TaskSettings]) -> None:
    if settings.reads_data:
        _add_files(parser, "--train", "training data files")
        _add_dataset(parser)
        for name, help in settings.file_options.items():
            parser.add_argument(f"--{name}", metavar="FILE", help=help)
        _add_files(parser, "--valid", "validation data files (default: a split of --train)")
        _add_encoding(parser)
    add = parser.add_argument
    add("--out", metavar="RUN", required=True, help="the run folder; repeat the command to resume")
    add("--seed", type=int, default=0, metavar="N", help="random seed (default: 0)")
    add("--epochs", type=int, metavar="N", help="maximum number of epochs (default: the recipe's)")
    add("--restarts", type=int, default=1, metavar="N", help="train up to N models; keep the best")
    add("--max-minutes", type=float, metavar="M", help="pause after M minutes; the run can resume")
    add(
        "--budget-minutes",
        type=float,
        metavar="M",
        help="fit the whole learning rate schedule into M minutes",
    )
    add("--from", dest="start_from", metavar="RUN", help="fine-tune this trained task")
    add(
        "--devices",
        nargs="+",
        metavar="D",
        help="devices for data-parallel training, such as GPU:0 GPU:1",
    )


def _add_examples(parser: argparse.ArgumentParser, help: str) -> None:
    _add_files(parser, "--data", help)
    _add_dataset(parser)
    parser.add_argument("--split", help="the split of --dataset to use (default: test)")
    _add_encoding(parser)


def _add_files(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="+", type=Path, action="extend", metavar="FILE", help=help)


def _add_dataset(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dataset", metavar="NAME", help="a tensorflow-datasets name, to use instead of files")
    add("--dataset-dir", metavar="DIR", help="folder to search for the dataset before downloading")


def _add_threshold(parser: argparse.ArgumentParser) -> None:
    help = "decline below this confidence, overriding the run's threshold; 0 disables it"
    parser.add_argument("--threshold", type=float, metavar="X", help=help)


def _add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding",
        default="utf-8",
        metavar="E",
        help="text encoding of the files (default: utf-8)",
    )


def _add_options(parser: Any, options: type[Options]) -> None:
    for field in dataclasses.fields(options):
        parser.add_argument(_flag(field.name), **_declaration(field))


def _add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    """An option that several tasks have is read as text, for the task at hand to interpret."""
    owners: dict[str, dict[str, dataclasses.Field]] = {}
    for task in registry.TASKS:
        for field in dataclasses.fields(registry.settings_class(task).EvaluationOptions):
            owners.setdefault(field.name, {})[task] = field
    group = parser.add_argument_group("for some tasks")
    for name, fields in owners.items():
        declared = {task: _declaration(field) for task, field in fields.items()}
        help = "; ".join(f"{task}: {each['help']}" for task, each in declared.items())
        first, *others = declared.values()
        group.add_argument(
            _flag(name), **({"metavar": "VALUE"} if others else first) | {"help": help}
        )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _declaration(field: dataclasses.Field) -> dict[str, Any]:
    """The arguments of `add_argument` for a field of `Options`."""
    kind, choices = field.metadata["kind"], field.metadata["choices"]
    return {
        "type": kind,
        "choices": choices or None,
        "metavar": None if choices else {int: "N", float: "X", str: "NAME"}[kind],
        "help": field.metadata["help"] + (f" (default: {field.default})" if field.default else ""),
    }
