"""The README's Python, the docs' Python, the examples and the committed exports all work."""

import re
import runpy
import shlex

import pytest

from keras_attnmem.cli.parser import make_parser
from tests.helpers import BABI, ROOT, integration, needs_babi, serve

DOCS = [page for page in sorted(ROOT.glob("docs/*.md")) if "```python" in page.read_text()]
PAGES = [ROOT / "README.md", *map(integration, DOCS)]
# The client of gRPC runs in serving/test_client.py.
SCRIPTS = [script for script in sorted(ROOT.glob("examples/*.py")) if "grpc" not in script.name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page.name, "exec"), {})


def test_every_command_in_the_docs_parses():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    commands = re.findall(r"keras-attnmem (.*)", blocks)
    assert len(commands) > 40
    for command in commands:
        assert make_parser().parse_args(shlex.split(command, comments=True)).command


@pytest.mark.integration
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_example_learns(script, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert float(capsys.readouterr().out.splitlines()[0].split(": ")[1]) >= (
        0.95 if "captions" in script.name else 0.9
    )


@needs_babi
@pytest.mark.slow
def test_own_model_on_real_task_one(tmp_path, capsys):
    files = [next((BABI / "en").glob(f"qa1_*_{split}.txt")) for split in ("train", "test")]
    model, inputs = runpy.run_path(str(ROOT / "examples/own_model.py"))["main"](*files, tmp_path)
    assert float(capsys.readouterr().out.split()[1]) >= 0.95
    request = {name: ids.numpy() for name, ids in inputs.items()}
    (reply,) = serve([(tmp_path / "1", "serving_default", request)], tmp_path)
    assert len(reply["outputs"]) == 1000
    assert (reply["outputs"].argmax(-1) == model(inputs).numpy().argmax(-1)).all()
