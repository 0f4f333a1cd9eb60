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


class _Parser(argparse.ArgumentParser):
    """Its subcommands' parsers are of this class too."""

    def add_option(self, flag: str, metavar: str, help: str, **options: Any) -> None:
        """An option that takes a value. Its help ends with the `default`, if there is one."""
        if "default" in options:
            help += " (default: %(default)s)"
        self.add_argument(flag, metavar=metavar, help=help, **options)

    def add_switch(self, flag: str, help: str) -> None:
        """An option that takes no value."""
        self.add_argument(flag, action="store_true", help=help)

    def add_files(self, flag: str, help: str) -> None:
        """An option that takes several files, and can be repeated."""
        self.add_option(flag, "FILE", help, nargs="+", type=Path, action="extend")


def make_parser() -> argparse.ArgumentParser:
    """The parser of every command. It sets `command` to the name of a function in `commands`."""
    parser = _Parser(prog="keras-attnmem", description="Attention and external memory for Keras 3.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    verbs = parser.add_subparsers(required=True, metavar="COMMAND", dest="verb")

    def add(name: str, summary: str, command: str = "", on_run: bool = True) -> _Parser:
        sub = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=command or name)
        if on_run:
            sub.add_argument("run", metavar="RUN", help=_RUN_HELP)
        return sub

    sub = add("demo", "train, export and query a memory network", on_run=False)
    sub.add_option("--out", "DIR", "folder in which to keep the run and the export")

    tasks = add("train", "train a task", on_run=False).add_subparsers(required=True, metavar="TASK")
    for name in registry.TASKS:
        summary, settings = registry.summary(name), registry.settings_class(name)
        sub = tasks.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(task_name=name, train=None, valid=None, dataset=None, encoding="utf-8")
        _add_training_options(sub, settings)
        _add_options(sub, settings)

    sub = add("evaluate", "compute a trained task's metrics")
    _add_examples(sub, "data files to evaluate on")
    sub.add_switch("--json", "print one JSON object")
    help = "write the wrongly predicted samples to a .xlsx, .csv or .tsv file"
    sub.add_option("--mistakes", "FILE", help)
    _add_threshold(sub)
    _add_evaluation_options(sub)

    summary = "predict for JSON Lines on standard input, or interactively on a terminal"
    sub = add("predict", summary, on_run=False)
    sub.add_argument("run", metavar="RUN", nargs="?", help=_RUN_OR_EXPORT_HELP)
    sub.add_switch("--text", "read plain text, and write one line for each input line")
    sub.add_switch("--keep-input", "repeat the inputs in each JSON reply, to make a log to label")
    sub.add_option("--server", "URL", "query TF Serving at http://HOST:8501/v1/models/NAME")
    sub.add_option("--timeout", "S", "seconds to wait for the server", type=float, default=30)
    _add_threshold(sub)
    sub.add_option("--top", "K", "also return a responder's K best responses", type=int)

    sub = add("generate", "generate text with a language model")
    sub.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    help = "sampling temperature; lower values give more predictable text (default: 1)"
    sub.add_argument("--temperature", type=float, default=1.0, metavar="X", help=help)
    sub.add_option("--seed", "N", "random seed, for reproducible text", type=int)
    sub.add_option("--max-length", "N", "maximum number of words to generate", type=int, default=50)
    sub.add_option("--count", "N", "number of lines to generate", type=int, default=1)

    sub = add("info", "print a summary of a run or an export", on_run=False)
    sub.add_argument("run", metavar="RUN", help=_RUN_OR_EXPORT_HELP)
    sub.add_switch("--json", "print one JSON object")

    sub = add("explain", "plot a trained task's attention weights")
    _add_examples(sub, "samples to plot, as for training; a responder's need no responses")
    sub.add_option("--out", "FILE", "a .png, .svg or .html file", required=True)
    help = "maximum number of samples on an HTML page"
    sub.add_option("--limit", "N", help, type=int, default=200)
    sub.add_switch("--curves", "plot the run's learning curves instead")
    _add_options(sub.add_argument_group("for the task respond"), TableOptions)
    _add_options(sub.add_argument_group("for the task translate"), ColumnOptions)

    sub = add("export", "export a SavedModel for TF Serving")
    help = "the export is written to DIR/<next version>/"
    sub.add_argument("directory", metavar="DIR", help=help)
    _add_threshold(sub)

    sub = add("check", "list what TF Serving would reject in a SavedModel", on_run=False)
    sub.add_argument("directory", metavar="DIR", help="a SavedModel, or a folder of its versions")
    help = f"TF Serving version: {' or '.join(SERVER_VERSIONS)} (default: the newest)"
    sub.add_option("--server-version", "V", help)

    summary = "compile the CPU kernels of the DNC, the NTM and DeltaNet ahead of their first use"
    sub = add("compile", summary, "compile_kernels", on_run=False)
    help = "compile only this layer's kernel"
    sub.add_argument("layer", nargs="?", choices=["dnc", "ntm", "delta"], help=help)

    for name in ("add", "remove"):
        sub = add(name, f"{name} a responder's pairs, or documents, without retraining", "edit")
        help = "a table of pairs, or files and folders of documents"
        sub.add_argument("table", metavar="PATH", nargs="+", help=help)
        _add_encoding(sub)
        _add_options(sub.add_argument_group("for the task respond"), TableOptions)

    sub = add("reword", "change a responder's response for all the messages that share it", "edit")
    sub.add_argument("old", metavar="OLD", help="the response as it is stored")
    sub.add_argument("new", metavar="NEW", help="the response that replaces it")
    return parser


def _add_training_options(parser: _Parser, settings: type[TaskSettings]) -> None:
    add = parser.add_option
    if settings.reads_data:
        parser.add_files("--train", "training data files")
        _add_dataset(parser)
        for name, help in settings.file_options.items():
            add(f"--{name}", "FILE", help)
        parser.add_files("--valid", "validation data files (default: a split of --train)")
        _add_encoding(parser)
    add("--out", "RUN", "the run folder; repeat the command to resume", required=True)
    add("--seed", "N", "random seed", type=int, default=0)
    add("--epochs", "N", "maximum number of epochs (default: the recipe's)", type=int)
    help = "train up to N models; keep the best"
    parser.add_argument("--restarts", type=int, default=1, metavar="N", help=help)
    add("--max-minutes", "M", "pause after M minutes; the run can resume", type=float)
    add("--budget-minutes", "M", "fit the whole learning rate schedule into M minutes", type=float)
    add("--from", "RUN", "fine-tune this trained task", dest="start_from")
    add("--devices", "D", "devices for data-parallel training, such as GPU:0 GPU:1", nargs="+")


def _add_examples(parser: _Parser, help: str) -> None:
    parser.add_files("--data", help)
    _add_dataset(parser)
    parser.add_argument("--split", help="the split of --dataset to use (default: test)")
    _add_encoding(parser)


def _add_dataset(parser: _Parser) -> None:
    parser.add_option("--dataset", "NAME", "a tensorflow-datasets name, to use instead of files")
    parser.add_option("--dataset-dir", "DIR", "folder to search for the dataset before downloading")


def _add_threshold(parser: _Parser) -> None:
    help = "decline below this confidence, overriding the run's threshold; 0 disables it"
    parser.add_option("--threshold", "X", help, type=float)


def _add_encoding(parser: _Parser) -> None:
    parser.add_option("--encoding", "E", "text encoding of the files", default="utf-8")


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
        declaration = {"metavar": "VALUE"} if others else first
        group.add_argument(_flag(name), **declaration | {"help": help})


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
