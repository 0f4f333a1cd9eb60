"""Clean installs, each of which runs the demo outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.slow


def run(*command, cwd):
    env = {k: v for k, v in os.environ.items() if k not in ("TF_CPP_MIN_LOG_LEVEL", "PYTHONPATH")}
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr
    return result


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    yield shutil.copytree(ROOT, tmp_path / "copy", ignore=ignored)
    shutil.rmtree(tmp_path)  # An environment takes gigabytes.


def test_the_readmes_first_command_works_in_a_fresh_copy(copy):
    assert "Where is Ada? café" in run("make", "demo", cwd=copy).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_installs_with_the_oldest_tensorflow_and_keras(source, copy, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip = tmp_path / "env" / "bin" / "pip"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", copy, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            run("git", *arguments, cwd=copy)
        package = f"git+{copy.as_uri()}"
    needs = "\n".join(
        tomllib.loads((copy / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    oldest = [f"{n}=={v}" for n, v in re.findall(r"^(keras|tensorflow)>=([\d.]+)", needs, re.M)]
    assert len(oldest) == 2
    run(pip, "install", "--no-compile", package, *oldest, cwd=tmp_path)
    shutil.rmtree(copy)
    demo = run(pip.with_name("keras-attnmem"), "demo", cwd=tmp_path)
    assert "Where is Ada? café" in demo.stdout
    # TensorFlow 2.20 writes these two at any log level, when it makes its first session.
    notes = re.sub(r".*(absl::InitializeLog|mlir_graph_optimization_pass).*", "", demo.stderr)
    assert not re.search(r"WARNING|tensorflow|cuda|\.cc:", notes)
    run(pip.with_name("python"), "-c", "from keras_attnmem import datasets, plots", cwd=tmp_path)
    if source == "wheel":
        run(pip, "install", "pytest", "hypothesis", cwd=tmp_path)
        shutil.copytree(ROOT / "tests", tmp_path / "tests")
        shutil.copy(ROOT / "pyproject.toml", tmp_path)
        names = "layers/test_masks", "layers/test_attention_hooks", "storage/test_formats"
        files = [f"tests/{name}.py" for name in (*names, "serving/test_export")]
        run(pip.with_name("pytest"), "-q", *files, cwd=tmp_path)
