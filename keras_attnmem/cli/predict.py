"""`predict`: a line of standard output for each line of standard input."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from keras_attnmem.errors import InputError
from keras_attnmem.printable import printable
from keras_attnmem.serving.signature import Arrays

MAX_LINE_BYTES = 10_000_000
_READ_BYTES = 2**20
_TEXT_OUTPUTS = ("translation", "response", "answer", "log_prob")


class Predictor(NamedTuple):
    """A task, an export or a server."""

    answer: Callable[[list[Arrays]], Iterable[Arrays | InputError]]
    """The outputs for each row's inputs, or what is wrong with that row."""
    input_names: Sequence[str] | None
    """None if every field of a line is an input."""


def batched(predict: Callable[..., list[Arrays]], input_names: Sequence[str]) -> Predictor:
    """For `predict(**columns)`. A batch that it refuses is halved, down to the rows at fault."""

    def answer(rows: list[Arrays]) -> Sequence[Arrays | InputError]:
        try:
            return predict(**{name: [row[name] for row in rows] for name in input_names})
        except InputError as error:
            middle = len(rows) // 2
            return [*answer(rows[:middle]), *answer(rows[middle:])] if middle else [error]

    return Predictor(answer, input_names)


def answer_lines(predictor: Predictor, lines: "JsonLines | TextLines") -> int:
    """Answers all the lines that are waiting as one batch, and writes the replies at once, so that
    a program can converse with it. Returns how many lines were bad."""
    num_bad = 0
    for batch in _waiting_lines():
        requests = {n: _request(line, lines) for n, line in batch if lines.needs_reply(line)}
        asked = {n: request.inputs for n, request in requests.items() if not request.error}
        answers = iter(predictor.answer(list(asked.values())) if asked else [])
        for number, request in requests.items():
            reply = request.error or next(answers)
            if not isinstance(reply, InputError):
                print(lines.reply(request, reply))
            else:
                print(lines.error_row(request, reply, number))
            if note := lines.note(reply):
                print(f"standard input, line {number}: {printable(note)}", file=sys.stderr)
                num_bad += isinstance(reply, InputError) or note.startswith("refused")
        sys.stdout.flush()
    return num_bad


class Request(NamedTuple):
    """One line."""

    inputs: Arrays
    other_fields: Arrays = {}
    error: InputError | None = None


class JsonLines(NamedTuple):
    """An object on each line. Fields that are no input pass through, or with `keeps_input` all."""

    input_names: Sequence[str] | None
    keeps_input: bool = False

    @property
    def expected(self) -> str:
        return f"one JSON object with {' and '.join(self.input_names or ['the inputs by name'])}"

    def needs_reply(self, line: bytes) -> bool:
        return bool(line.strip())

    def parse(self, line: bytes) -> Request:
        error = InputError(f"expected {self.expected}, in UTF-8.")
        try:
            fields = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            return Request({}, {}, error)
        names = self.input_names or list(fields)
        others = {name: value for name, value in fields.items() if name not in names}
        others = fields if self.keeps_input else others
        if not fields.keys() >= {*names}:
            return Request({}, others, error)
        return Request({name: _as_input(name, fields[name]) for name in names}, others)

    def reply(self, request: Request, outputs: Arrays) -> str:
        fields = request.other_fields | outputs
        return json.dumps(fields, ensure_ascii=False, default=lambda x: x.tolist())

    def error_row(self, request: Request, error: InputError, number: int) -> str:
        return self.reply(request, {"status": "error", "error": f"line {number}: {error}"})

    def note(self, reply: Arrays | InputError) -> str:
        return str(reply) if isinstance(reply, InputError) else ""


class TextLines(NamedTuple):
    """Plain text, one line for one. What has no place there goes to standard error."""

    input_name: str
    expected: str = "a text"

    def needs_reply(self, line: bytes) -> bool:
        return True

    def parse(self, line: bytes) -> Request:
        try:
            return Request({self.input_name: line.decode("utf-8-sig").removesuffix("\r")})
        except UnicodeDecodeError:
            return Request({}, {}, InputError("is not UTF-8 text. Save the file as UTF-8."))

    def reply(self, request: Request, outputs: Arrays) -> str:
        if not request.inputs[self.input_name].strip():
            return ""
        texts = [name for name, x in outputs.items() if isinstance(x, str) and name != "status"]
        names = [name for name in _TEXT_OUTPUTS if name in outputs] or texts or list(outputs)
        if len(names) > 1:
            raise InputError(f"--text writes one output, and this has {names}. Omit --text.")
        value = outputs[names[0]]
        text = value if isinstance(value, str) else json.dumps(value, default=lambda x: x.tolist())
        return " ".join(text.splitlines())

    def error_row(self, request: Request, error: InputError, number: int) -> str:
        return ""

    def note(self, reply: Arrays | InputError) -> str:
        status = str(reply) if isinstance(reply, InputError) else reply.get("status", "ok")
        return "" if status == "ok" else status


def _request(line: bytes, lines: JsonLines | TextLines) -> Request:
    if len(line) > MAX_LINE_BYTES:
        return Request({}, {}, InputError(f"is over {MAX_LINE_BYTES:,} bytes."))
    return lines.parse(line)


def _waiting_lines() -> Iterator[list[tuple[int, bytes]]]:
    """Numbered lines, as many at a time as have arrived. A huge one is kept in part."""
    count, rest, stream = 0, b"", sys.stdin.buffer
    while chunk := stream.read1(_READ_BYTES):  # type: ignore[union-attr]
        *whole, rest = (rest[: MAX_LINE_BYTES + 1] + chunk).split(b"\n")
        yield list(enumerate(whole, count + 1))
        count += len(whole)
    if rest:
        yield [(count + 1, rest)]


def _as_input(name: str, value: Any) -> Any:
    """A task's text may be a list of its lines, as in a training file."""
    is_lines = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return "\n".join(value) if is_lines and name in ("story", "history", "text") else value
