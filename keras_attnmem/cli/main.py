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
from keras_attnmem.errors import InputError, reason
from keras_attnmem.printable import printable


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops training as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = make_parser().parse_args(argv)
    try:
        if sys.stdout is None:
            raise InputError("Standard output is closed. Send it to a file or a terminal.")
        status = _run(args)
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error))
    except KeyboardInterrupt as stop:
        advice = " The same command trains on from here." if args.command == "train" else ""
        print(f"\nkeras-attnmem: interrupted.{advice}", file=sys.stderr)
        return 143 if isinstance(stop, Terminated) else 130
    except BrokenPipeError:
        _discard_output()
        return 141
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
            return _fail(f"Cannot write to standard output: {reason(error)}.")
        return _fail(f"Cannot use {error.filename or 'standard input or output'}: {reason(error)}.")
    return status or 0


def _fail(message: str) -> int:
    print(f"keras-attnmem: error: {printable(message)}", file=sys.stderr)
    return 1


def _discard_output() -> None:
    """Python would otherwise try again as it exits, and print that error too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(args: Namespace) -> int | None:
    load_tensorflow_in_silence()
    from keras_attnmem.cli import commands

    _show_notes()
    with _raising_on_sigterm() if args.command == "train" else contextlib.nullcontext():
        return getattr(commands, args.command)(args)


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
