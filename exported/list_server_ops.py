"""Rewrites keras_attnmem/serving/server_ops.toml from the wheels of what TF Serving links.

    python exported/list_server_ops.py FOLDER

pip fetches the wheels that FOLDER lacks, 600 MB in all. They are read, and not installed.
"""

import argparse
import re
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

TARGET = Path(__file__).parent.parent / "keras_attnmem" / "serving" / "server_ops.toml"
# The versions of TensorFlow, tensorflow-text and TF Decision Forests in each release's build files.
RELEASES = {"2.19": ("2.19.1", "2.12.1", "1.3.0"), "2.20": ("2.20.0", "2.20.0", "1.3.0")}
HEADER = """\
# The ops that the stock TF Serving links. Written by exported/list_server_ops.py; do not edit.
# Source: the server's build files link TensorFlow, tensorflow-text's `ops_lib`, and the inference
# ops of TF Decision Forests. The names are read from these Linux wheels (all Apache-2.0):
"""


def wheel(folder, package, version):
    pattern = f"{package}-{version}-*.whl"
    if not any(folder.glob(pattern)):
        options = "--no-deps --only-binary :all: --python-version 3.11".split()
        options += [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_27", "_2_28")]
        pip = [sys.executable, "-m", "pip", "download", "--dest", folder, *options]
        subprocess.run([*pip, f"{package}=={version}"], check=True)
    return zipfile.ZipFile(next(folder.glob(pattern)))


def find(archive, files, pattern):
    """What `pattern` finds in the members whose names end as `files` says."""
    names = (name for name in archive.namelist() if re.search(f"{files}$", name))
    return {found.decode() for name in names for found in re.findall(pattern, archive.read(name))}


def tensorflow_ops(archive):
    return find(archive, r"_api/v2/raw_ops/__init__\.py", rb"\nfrom \S+ import ([A-Z]\w*)")


def text_ops(archive):
    """The wheel lists no ops. They are the strings in its kernels that its Python calls by their
    snake-case names, as `CaseFoldUTF8` is called by `gen_normalize_ops.case_fold_utf8`."""

    def letters(name):
        return re.sub("[_>]", "", name).lower()

    called = set(map(letters, find(archive, r"\.py", rb"\bgen_\w+\s*\.\s*(\w+)")))
    called.add(letters("WhitespaceTokenizeWithOffsets"))  # Kept for older SavedModels.
    strings = find(archive, r"/_\w+\.so", rb"\0([A-Z][A-Za-z0-9>]+)(?=\0)")
    return {name for name in strings if letters(name) in called}


def forest_ops(archive):
    return find(archive, r"/inference\.so", rb"\0(SimpleML[A-Za-z]+)(?=\0)")


READERS = {
    "tensorflow_cpu": tensorflow_ops,
    "tensorflow_text": text_ops,
    "tensorflow_decision_forests": forest_ops,
}


def block(ops):
    return "\n".join(['"""', *textwrap.wrap(" ".join(sorted(ops)), 100), '"""'])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the wheels are kept")
    folder, text, ops = parser.parse_args().folder, HEADER, {}
    for release, versions in RELEASES.items():
        ops[release] = set()
        for (package, read), version in zip(READERS.items(), versions, strict=True):
            with wheel(folder, package, version) as archive:
                if not (found := read(archive)):
                    sys.exit(f"Found no ops in {archive.filename}. Adapt {read.__name__} to it.")
            ops[release] |= found
            text += f"#   {release}: {package} {version}, {len(found)} ops\n"
    common = set.intersection(*ops.values())
    text += f"\ncommon = {block(common)}\n\n[further]\n"
    text += "".join(f'"{release}" = {block(own - common)}\n' for release, own in ops.items())
    TARGET.write_text(text)


if __name__ == "__main__":
    main()
