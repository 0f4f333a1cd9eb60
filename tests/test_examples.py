"""The README's Python, the docs' Python, the examples and the committed exports all work."""

import gzip
import json
import re
import runpy
import shlex
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_attnmem.cli.parser import make_parser
from keras_attnmem.serving.session import run_in_session
from tests.helpers import BABI, ROOT, assert_close, integration, needs_babi, serve, slow

LONG = {"index", "question-answering", "translation"}
DOCS = [page for page in sorted(ROOT.glob("docs/*.md")) if "```python" in page.read_text()]
PAGES = [ROOT / "README.md", *(slow(p) if p.stem in LONG else integration(p) for p in DOCS)]
TESTED_APART = {"grpc_client.py", "show_attend_and_tell.py", "streaming_music.py"}
SMALL = {"attention_classifier.py", "memory_hops.py", "own_memory_cell.py"}
SCRIPTS = [
    integration(script) if script.name in SMALL else slow(script)
    for script in sorted(ROOT.glob("examples/*.py"))
    if script.name not in TESTED_APART
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    claim = re.compile(r"^print\((.*)\)  # prints (.*)$", re.MULTILINE)
    code = claim.sub(
        lambda m: f"shown = str({m[1]}); assert shown == {m[2]!r}, shown", "\n".join(blocks)
    )
    exec(compile(code, page.name, "exec"), {})


def test_every_command_in_the_docs_parses():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    commands = re.findall(r"keras-attnmem (.*?)(?: [<>|] .*)?$", blocks, re.MULTILINE)
    assert len(commands) > 40
    for command in commands:
        assert make_parser().parse_args(shlex.split(command, comments=True)).command


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_example_learns(script, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert float(capsys.readouterr().out.splitlines()[0].split(": ")[1]) >= (
        0.95 if "captions" in script.name else 0.9
    )


@pytest.mark.slow
def test_show_attend_and_tell_goes_from_jpeg_bytes_to_a_caption(tmp_path):
    colours = {"red": (255, 0, 0), "blue": (0, 0, 255)}
    jpegs = {
        n: tf.io.encode_jpeg(np.full((30, 50, 3), c, "uint8")).numpy() for n, c in colours.items()
    }
    with zipfile.ZipFile(tmp_path / "images-all.zip", "w") as archive:
        for name, jpeg in jpegs.items():
            archive.writestr(name, jpeg)
    lines = "".join(f"{name}\tA wall of {name} paint .\n" for name in colours)
    for split, copies in (("train", 640), ("dev", 1), ("test", 1)):
        (tmp_path / f"{split}.tsv.gz").write_bytes(gzip.compress((lines * copies).encode()))
    main = runpy.run_path(str(ROOT / "examples/show_attend_and_tell.py"))["main"]
    version, bleu = main(tmp_path, tmp_path / "run", keras.layers.AveragePooling2D(32), epochs=2)
    assert bleu == pytest.approx(100)
    request = {"image_bytes": np.array([jpegs["blue"], jpegs["red"], jpegs["blue"]], object)}
    reply = run_in_session(version, {"serving_default": request})["serving_default"]
    assert list(reply["caption"][:2]) == [b"a wall of blue paint", b"a wall of red paint"]
    assert_close(reply["attention"][:, :5].sum(axis=-1), np.ones((3, 5)))


@pytest.mark.slow
def test_streaming_music_continues_a_scale(tmp_path, capsys):
    scales = [[[40 + (start + t) % 8] for t in range(20 + start)] for start in range(8)]
    lines = "".join(json.dumps(tune) + "\n" for tune in scales)
    for split, copies in (("train", 20), ("valid", 1)):
        path = tmp_path / f"nottingham-{split}.jsonl.gz"
        path.write_bytes(gzip.compress((lines * copies).encode()))
    main = runpy.run_path(str(ROOT / "examples/streaming_music.py"))["main"]
    main(tmp_path, tmp_path / "music", epochs=2)
    assert capsys.readouterr().out.endswith("right: 1.00\n")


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
