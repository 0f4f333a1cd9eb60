"""The entry point: one command, and its errors as one message."""

import contextlib
import io
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from keras_attnmem._quiet import load_tensorflow_in_silence
from keras_attnmem.cli.parser import make_parser
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops training as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = make_parser().parse_args(argv)
    try:
        _run(args)
    except InputError as error:
        print(f"keras-attnmem: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        advice = " The same command trains on from here." if args.command == "train" else ""
        print(f"\nkeras-attnmem: interrupted.{advice}", file=sys.stderr)
        return 143 if isinstance(stop, Terminated) else 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _run(args: Namespace) -> None:
    load_tensorflow_in_silence()
    from keras_attnmem.cli import commands

    _show_notes()
    with _raising_on_sigterm() if args.command == "train" else contextlib.nullcontext():
        getattr(commands, args.command)(args)


def _show_notes() -> None:
    """Python shows the library's warnings. A command also shows notes, such as what it read."""
    logging.getLogger("keras_attnmem").setLevel(logging.INFO)
    logging.basicConfig(format="%(message)s")


@contextlib.contextmanager
def _raising_on_sigterm() -> Iterator[None]:
    def terminate(*_: Any) -> None:
        signal.signal(signal.SIGTERM, before)
        raise Terminated

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
