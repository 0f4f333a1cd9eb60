import shutil
import subprocess

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_the_readmes_first_command_works_in_a_fresh_copy(tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "*.egg-info", "__pycache__")
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=ignored)
    result = subprocess.run(["make", "demo"], cwd=copy, capture_output=True, text=True)
    shutil.rmtree(copy)
    assert result.returncode == 0, result.stderr
    assert "Where is Ada? café" in result.stdout
