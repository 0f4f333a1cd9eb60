"""`predict`: JSON Lines in and out, or a prompt on a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from keras_attnmem import checks
from keras_attnmem.cli.display import print_hops
from keras_attnmem.data.lines import line_error
from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.base import Task
from keras_attnmem.tasks.respond.settings import MAX_CANDIDATES

MAX_LINE_BYTES = 10_000_001


def predict(task: Task, top: int | None = None) -> None:
    """Answers standard input."""
    options = {}
    if top is not None:
        if task.name != "respond":
            raise InputError(f"--top is for a responder, not for the task {task.name!r}. Omit it.")
        options["top"] = checks.integer("top", top, high=MAX_CANDIDATES)
    if sys.stdin.isatty() and task.name in _PROMPTS:
        return _PROMPTS[task.name](task, **options)

    def answer(row: Arrays) -> Arrays:
        return task.predict(**{name: [value] for name, value in row.items()}, **options)[0]

    answer_lines(answer, task.input_names)


def answer_lines(answer: Callable[[Arrays], Arrays], names: Sequence[str] | None) -> None:
    """Answers the fields `names` of each JSON line, or all of them. Each reply is written at once,
    so a program can converse with it."""
    expected = f"one JSON object with {' and '.join(names or ['the inputs by name'])}"
    if sys.stdin.isatty():
        print(f"Type {expected} on each line. Ctrl-D ends.", file=sys.stderr)
    for number, line in enumerate(iter(lambda: sys.stdin.buffer.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise line_error("standard input", number, f"is over {MAX_LINE_BYTES - 1:,} bytes.")
        if not line.strip():
            continue
        try:
            request = json.loads(line)
            inputs = {name: _as_input(name, request[name]) for name in names or dict.keys(request)}
        except (ValueError, KeyError, TypeError, RecursionError):
            raise line_error("standard input", number, f"expected {expected}, in UTF-8.") from None
        try:
            reply = answer(inputs)
        except InputError as error:
            raise line_error("standard input", number, str(error)) from None
        print(json.dumps(reply, ensure_ascii=False, default=lambda x: x.tolist()), flush=True)


def _as_input(name: str, value: Any) -> Any:
    """A task's text may be a list of its lines, as in a training file."""
    is_lines = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return "\n".join(value) if is_lines and name in ("story", "history", "text") else value


def _typed(greeting: str) -> Iterator[str]:
    print(greeting)
    while True:
        try:
            yield input("> ").strip()
        except EOFError:
            return print()


def _show(text: str, reply: dict[str, Any], number: str) -> None:
    note = "" if reply["status"] == "ok" else f"; {reply['status']}"
    print(f"{printable(text)}  ({number} {reply[number]:.2f}{note})")


def _ask_about_stories(task: Any) -> None:
    story: list[str] = []
    for line in _typed(
        "Type a story, then a question that ends in '?'. "
        "An empty line starts a new story, and Ctrl-D ends."
    ):
        if not line:
            story.clear()
        elif line.endswith(("?", "？", "؟")):
            *told, question = re.split(r"(?<=[.!])\s+|(?<=[。！।])\s*", line)
            story += told
            print_hops(question, task.explain("\n".join(story), question))
        else:
            story.append(line)


def _translate(task: Any) -> None:
    for reply in map(task.predict, _typed("Type a sentence to translate. Ctrl-D ends.")):
        _show(reply["translation"], reply, "score")


def _respond(task: Any, top: int | None = None) -> None:
    for line in _typed("Type a message. Ctrl-D ends."):
        reply = task.predict(line, top=top)
        _show(reply["response"], reply, "confidence")
        if top:
            for chance, text in zip(
                reply["candidate_confidences"], reply["candidates"], strict=True
            ):
                print(f"  {chance:.2f}  {printable(text)}")


def _chat(task: Any) -> None:
    history: list[str] = []
    for line in _typed(
        "Type a message, or nothing to stay silent. A line that starts with + is an API result, "
        "/new starts a new dialog, and Ctrl-D ends."
    ):
        message = " ".join(line.split()) or "<SILENCE>"
        if message == "/new":
            history.clear()
        elif message.startswith("+"):
            history.append(message[1:])
        else:
            reply = task.predict("\n".join(history), message)
            history.append(f"{message}\t{' '.join(reply['response'].split())}")
            _show(reply["response"], reply, "confidence")


def _go_on(task: Any) -> None:
    for line in _typed("Type the start of a sentence, to see the next words. Ctrl-D ends."):
        chances = task.next_words(line, 8).items()
        print(printable("  ".join(f"{word} ({chance:.2f})" for word, chance in chances)))
        print(printable(f"{line} {task.generate(line)}".strip()))


_PROMPTS: dict[str, Callable[..., None]] = {
    "lm": _go_on,
    "qa": _ask_about_stories,
    "translate": _translate,
    "respond": _respond,
    "dialog": _chat,
}
