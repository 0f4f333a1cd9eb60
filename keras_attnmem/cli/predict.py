"""`predict`: JSON Lines in and out, or a prompt on a terminal."""

import json
import re
import sys
from typing import Any

from keras_attnmem.cli.display import print_hops
from keras_attnmem.data.lines import line_error
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.task import Task


def predict(task: Task) -> None:
    """Answers standard input. Each reply is written at once, so a program can converse with it."""
    if sys.stdin.isatty() and task.name in _PROMPTS:
        return _PROMPTS[task.name](task)
    expected = f"one JSON object with {' and '.join(task.input_names)}"
    if sys.stdin.isatty():
        print(f"Type {expected} on each line. Ctrl-D ends.", file=sys.stderr)
    for number, line in enumerate(sys.stdin.buffer, 1):
        if not line.strip():
            continue
        try:
            request = json.loads(line)
            inputs = {name: [_as_input(request[name])] for name in task.input_names}
        except (ValueError, KeyError, TypeError, RecursionError):
            raise line_error("standard input", number, f"expected {expected}, in UTF-8.") from None
        try:
            (reply,) = task.predict(**inputs)
        except InputError as error:
            raise line_error("standard input", number, str(error)) from None
        print(json.dumps(reply, ensure_ascii=False, default=lambda x: x.tolist()), flush=True)


def _as_input(value: Any) -> Any:
    """A list of strings is one text's lines, as in a training file."""
    is_lines = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return "\n".join(value) if is_lines else value


def _ask_about_stories(task: Any) -> None:
    print(
        "Type a story, then a question that ends in '?'. "
        "An empty line starts a new story, and Ctrl-D ends."
    )
    story: list[str] = []
    while True:
        try:
            line = input("> ").strip()
        except EOFError:
            return print()
        if not line:
            story.clear()
        elif line.endswith(("?", "？", "؟")):
            *told, question = re.split(r"(?<=[.!])\s+|(?<=[。！।])\s*", line)
            story += told
            print_hops(question, task.explain("\n".join(story), question))
        else:
            story.append(line)


_PROMPTS = {"qa": _ask_about_stories}
