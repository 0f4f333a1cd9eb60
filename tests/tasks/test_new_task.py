"""The task of the contributing page, added to a copy of the package."""

import json
import re
import shutil

import pytest

from keras_attnmem.data import generate_pairs
from tests.helpers import ROOT, python, serve


@pytest.mark.integration
def test_one_folder_and_one_line_give_every_command(tmp_path):
    shutil.copytree(ROOT / "keras_attnmem", tmp_path / "keras_attnmem")
    page = (ROOT / "docs" / "contributing.md").read_text()
    for name, code in re.findall(r"```py\n# (\S+)\n(.*?)```", page, re.DOTALL):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        if file.name == "registry.py":
            code = file.read_text().replace("TASKS = {\n", "TASKS = {\n" + code)
        file.write_text(code)
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        sentences = [pair.source for pair in generate_pairs(400, seed=seed)]
        rows = [f"{s},{'feline' if 'cat' in s else 'other'}\n" for s in sentences]
        (tmp_path / name).write_text("message,response\n" + "".join(rows))

    def run(command, **options):
        env = {"PYTHONPATH": str(tmp_path)}
        return python("-m", "keras_attnmem", *command.split(), cwd=tmp_path, env=env, **options)

    run("train classify --train train.csv --units 16 --out run")
    assert json.loads(run("evaluate run --data test.csv --json").stdout)["accuracy"] > 0.98
    reply = run("predict run", input='{"text": "A CAT sees the dog"}').stdout
    assert json.loads(reply)["label"] == "feline"
    run("export run models")
    request = tmp_path / "models" / "1", "serving_default", {"text": [b"the cat", b"the dog"]}
    assert serve([request], tmp_path)[0]["label"].tolist() == [b"feline", b"other"]
