"""What the docs show stays callable in the same way. `python -m tests.test_public_surface` adds
what is new to the fixture, and changes nothing that is there."""

import dataclasses
import inspect
import json
import re
from types import ModuleType

import pytest

import keras_attnmem as ka
from keras_attnmem.cli.parser import make_parser
from tests.helpers import FIXTURES, ROOT

FIXTURE = FIXTURES / "public-surface.json"
PAGES = {ROOT / "README.md", *(ROOT / "docs").glob("*.md")}
PAGES -= {ROOT / "docs" / name for name in ("architecture.md", "contributing.md")}
CODE = re.findall(r"(?s)```.*?```|`[^`]+`", "".join(p.read_text("utf-8") for p in sorted(PAGES)))
SHOWN = set(re.findall(r"\b[a-z]\w*", " ".join(CODE))) - {"build", "get_config", "from_config"}
"""The words in the code of the users' pages. The last three are Keras's own."""


def parameters(function):
    """Such as `units`, `*, seed=` or `**`: how each is passed, and whether it may be left out."""
    marks = {"KEYWORD_ONLY": "*, {}", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    return [
        marks.get(p.kind.name, "{}").format(p.name) + "=" * (p.default is not p.empty)
        for p in inspect.signature(function).parameters.values()
    ]


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("keras_attnmem")


def names(module):
    for name in module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if isinstance(thing, ModuleType):
            yield from names(thing)
        elif not inspect.isclass(thing):
            yield path, parameters(thing)
        else:
            yield path, parameters(thing) if is_ours(thing.__init__) or is_tuple(thing) else []
            for member, method in inspect.getmembers(thing, inspect.isroutine):
                if is_ours(method) and member in SHOWN:
                    yield f"{path}.{member}", parameters(method)
            for member, found in inspect.getmembers(thing, lambda x: isinstance(x, property)):
                if is_ours(found.fget) and member in SHOWN:
                    yield f"{path}.{member}", ["value="] * bool(found.fset)
            if hasattr(thing, "Settings"):
                yield from keywords(path, thing)


def keywords(path, task):
    """What a task takes as `**`."""
    for place, options in {"": task.Settings, ".evaluate": task.Settings.EvaluationOptions}.items():
        yield f"{path}{place}(**)", [f"*, {f.name}=" for f in dataclasses.fields(options)]
    yield f"{path}.fit(**)", [f"*, {name}=" for name in task.Settings.file_options]


def is_tuple(thing):
    return issubclass(thing, tuple)


def commands(parser):
    found = []
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for sub in action.choices.values():
                yield from commands(sub)
        elif action.option_strings:
            flag = action.option_strings[-1]
            found += [f"*, {flag}{'' if action.required else '='}"]
            found += [f"*, {flag} {choice}=" for choice in action.choices or ()]
        else:
            found.append(action.dest + "=" * (not action.required))
    yield parser.prog, found


def surface():
    return dict([*names(ka), *commands(make_parser())])


def breaks(old, new):
    """Whether a call that `old` allowed could fail with `new`."""
    places = [[p.rstrip("=") for p in each if not p.startswith("*")] for each in (old, new)]
    is_kept = all({p, p + "=", p.removeprefix("*, ")} & {*new} for p in old)
    needs_more = any(p not in old and not p.endswith(("=", "*")) for p in new)
    return not is_kept or needs_more or places[1][: len(places[0])] != places[0]


def test_nothing_released_is_broken_and_nothing_is_public_by_accident():
    released, now = json.loads(FIXTURE.read_text()), surface()
    assert [
        name for name, old in released.items() if name not in now or breaks(old, now[name])
    ] == []
    assert now.keys() == released.keys()


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        (["a", "b=", "d=", "*, c=", "*, e="], False),
        (["a=", "b=", "c="], False),
        (["a", "b", "*, c="], True),
        (["b=", "a=", "*, c="], True),
        (["a", "b="], True),
        (["a", "b=", "*, c=", "*, e"], True),
    ],
)
def test_a_break_is_told_from_an_addition(new, is_break):
    assert breaks(["a", "b=", "*, c="], new) == is_break


if __name__ == "__main__":
    kept, now = json.loads(FIXTURE.read_text()) if FIXTURE.exists() else {}, surface()
    merged = kept | {name: new for name, new in now.items() if not breaks(kept.get(name, new), new)}
    lines = (f"{json.dumps(name)}: {json.dumps(merged[name])}" for name in sorted(merged))
    FIXTURE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
