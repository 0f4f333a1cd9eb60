"""`predict` on a terminal: a prompt for each task."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from keras_attnmem.cli.display import print_hops
from keras_attnmem.printable import printable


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


def _ask_about_documents(task: Any) -> None:
    for reply in map(task.predict, _typed("Type a question. Ctrl-D ends.")):
        _show(reply["answer"], reply, "confidence")
        if reply["answer"]:
            print(printable(f"  {reply['source']}: {' '.join(reply['passage'].split())}"))


def _translate(task: Any) -> None:
    for reply in map(task.predict, _typed("Type a sentence to translate. Ctrl-D ends.")):
        _show(reply["translation"], reply, "score")


def _respond(task: Any, top: int | None = None) -> None:
    for line in _typed("Type a message. Ctrl-D ends."):
        reply = task.predict(line, top=top)
        _show(reply["response"], reply, "confidence")
        if top:
            ranked = zip(reply["candidate_confidences"], reply["candidates"], strict=True)
            for chance, text in ranked:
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


PROMPTS: dict[str, Callable[..., None]] = {
    "lm": _go_on,
    "qa": _ask_about_stories,
    "documents": _ask_about_documents,
    "translate": _translate,
    "respond": _respond,
    "dialog": _chat,
}
