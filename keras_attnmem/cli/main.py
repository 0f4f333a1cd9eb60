"""The entry point: one command, and its errors as one message."""

import io
import os
import sys
from collections.abc import Sequence

from keras_attnmem.cli.parser import make_parser
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = make_parser().parse_args(argv)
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
