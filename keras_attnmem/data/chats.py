"""Conversations as people keep them: JSON Lines of `messages`, and tables with a row a message."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keras_attnmem.data.columns import Layout
from keras_attnmem.data.given import as_text
from keras_attnmem.data.lines import FilePath, line_error
from keras_attnmem.data.rows import json_object
from keras_attnmem.data.table_file import read_table_columns

CHAT_LAYOUT = Layout(
    (
        ("conversation", "conversation_id", "conversation id", "dialog", "dialog_id", "chat_id"),
        ("speaker", "role", "sender", "from"),
        ("text", "content", "message", "utterance"),
    )
)
_ROLES = {
    **dict.fromkeys(["user", "customer", "human", "client", "visitor"], "user"),
    **dict.fromkeys(["assistant", "bot", "agent", "model"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
    **dict.fromkeys(["system", "developer"], "system"),
}


class Line(NamedTuple):
    """A line of a dialog: a message and its response, or an API result alone."""

    number: int
    parts: list[str]


class _Message(NamedTuple):
    number: int
    role: str
    text: str


def json_chats(path: FilePath, lines: Iterable[tuple[int, str]]) -> Iterator[list[Line]]:
    """The dialog on each line."""
    for number, line in lines:
        chat = json_object(path, number, line)
        try:
            said = [(x["role"], _content(x)) for x in chat["messages"]]
        except (TypeError, KeyError, AttributeError, ValueError):
            problem = "expected `messages`, each with a `role` and a text as its `content`."
            raise line_error(path, number, problem) from None
        yield _lines([_message(path, number, role, text) for role, text in said])


def table_chats(path: FilePath, encoding: str) -> Iterator[list[Line]]:
    """A row without a conversation goes on with that of the row above."""
    chats: dict[str, list[_Message]] = {}
    name = ""
    for number, (given, speaker, text) in read_table_columns(path, encoding, CHAT_LAYOUT).rows:
        name = given or name
        chats.setdefault(name, []).append(_message(path, number, speaker, text))
    has_assistant = any(x.role == "assistant" for chat in chats.values() for x in chat)
    for chat in chats.values():
        if not has_assistant:  # Dialog corpora call the assistant `system`.
            chat = [x._replace(role="assistant") if x.role == "system" else x for x in chat]
        yield _lines(chat)


def _content(message: dict[str, Any]) -> str:
    """Text, or a list of parts. A call of a tool needs none."""
    content = message.get("content") if "tool_calls" in message else message["content"]
    if isinstance(content, list):
        content = " ".join(x if isinstance(x, str) else x.get("text", "") for x in content)
    return as_text("content", "" if content is None else content)


def _message(path: FilePath, number: int, speaker: Any, text: str) -> _Message:
    if not (role := _ROLES.get(str(speaker).strip().casefold())):
        problem = f"cannot tell who {speaker!r:.60} is. Call the speakers user and assistant."
        raise line_error(path, number, problem)
    return _Message(number, role, " ".join(text.split()))  # A history has a line for each turn.


def _lines(messages: list[_Message]) -> list[Line]:
    """One speaker's messages in a row are joined. Those that get no response are left out."""
    lines: list[Line] = []
    asked: list[str] = []
    for number, role, text in messages:
        if not text or role == "system":
            continue
        if role == "user":
            asked.append(text)
        elif role == "tool":
            lines.append(Line(number, [text]))
        elif not asked and lines and len(lines[-1].parts) == 2:
            lines[-1].parts[1] += f" {text}"
        else:
            lines.append(Line(number, [" ".join(asked), text]))
            asked = []
    return lines
