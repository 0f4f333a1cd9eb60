"""The builders, from a local folder and from a loopback server, and `--dataset`."""

import functools
import gzip
import hashlib
import io
import json
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tensorflow_datasets as tfds

import keras_attnmem as ka
from keras_attnmem import datasets
from keras_attnmem.datasets import checksums, file_builder
from tests.helpers import DATA

LINES = [f"line {i} é" for i in range(30)]
REAL_CHECKSUMS, DIALOG_URL = checksums.TABLE, datasets.DialogBabi.URL
DIALOG = "1 hi\thello\n2 prezzo R_cuisine thai\n3 thanks\tbye\n\n1 hey\thello\n"
PUBLISHED = {
    "Babi": {
        f"v/en{size}/qa{n}_x_{split}.txt": f"1 Zoë {n}{size} {split}.\n2 Who?\tZoë\t1\n"
        for n in (1, 10)
        for size in ("", "-10k")
        for split in ("train", "test")
    },
    "DialogBabi": {
        **{f"d/dialog-babi-task1-x-{end}.txt": DIALOG for end in ("trn", "dev", "tst-OOV", "tst")},
        "d/dialog-babi-candidates.txt": "1 hello\n1 bye\n1 sorry\n",
        "d/dialog-babi-kb-all.txt": "1 prezzo R_cuisine\tthai\n",
    },
    "Multi30k": {
        f"{name}.{language}.gz": f"{name} {language}\n"
        for name in ("train", "val", "test_2016_flickr")
        for language in ("en", "fr")
    },
    "Ptb": {f"../../ptb.{name}.txt": "\n".join(LINES) for name in ("train", "valid", "test")},
    "Banking77": {f"{name}.csv": 'text,category\n"Hi,\nyou",greet\n' for name in ("train", "test")},
}
FIRST = {
    "babi/qa1-10k": {"story": "Zoë 1-10k train.", "question": "Who?", "answer": "Zoë"},
    "dialog_babi/task1": {"history": "", "message": "hi", "response": "hello"},
    "multi30k/fr-en": {"source": "train fr", "target": "train en"},
    "ptb": {"text": LINES[0]},
    "banking77": {"message": "Hi,\nyou", "response": "greet"},
}


def rows(dataset):
    return [{k: v.decode() for k, v in row.items()} for row in dataset.as_numpy_iterator()]


def publish_checksums(folder, monkeypatch):
    """Of the same kinds as the real ones, and likewise with none for one task of bAbI."""
    files = {"dialog_babi/DialogBabi.tgz": (folder / "DialogBabi.tgz").read_bytes()}
    for name, top in (("Babi", "v/"), ("Ptb", "../../")):
        for path, text in PUBLISHED[name].items():
            if "qa10" not in path:
                files[f"{name.lower()}/{path.removeprefix(top)}"] = text.encode()
    lines = [f"{hashlib.sha256(content).hexdigest()}  {path}\n" for path, content in files.items()]
    (table := folder.parent / "checksums.txt").write_text("".join(lines))
    monkeypatch.setattr(checksums, "TABLE", table)


def alter(archive):
    """Swaps two letters in every file, and returns the archive as it was."""
    before = archive.read_bytes()
    with tarfile.open(fileobj=io.BytesIO(before)) as old, tarfile.open(archive, "w:gz") as new:
        for member in old:
            content = old.extractfile(member).read().translate(bytes.maketrans(b"io", b"oi"))
            new.addfile(member, io.BytesIO(content))
    return before


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """The folder that every builder downloads from, holding the files as they are published."""
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    monkeypatch.setattr("os.symlink", lambda *_, **__: pytest.fail("Windows refuses a symlink."))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "prepared"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        for name, files in PUBLISHED.items():
            url = f"http://127.0.0.1:{server.server_port}"
            if name in ("Multi30k", "Banking77"):
                for file, text in files.items():
                    pack = gzip.compress if file.endswith(".gz") else bytes
                    (folder / file).write_bytes(pack(text.encode()))
            else:
                url += f"/{name}.tgz"
                with tarfile.open(folder / f"{name}.tgz", "w:gz") as archive:
                    for file, text in files.items():
                        (member := tarfile.TarInfo(file)).size = len(text.encode())
                        archive.addfile(member, io.BytesIO(text.encode()))
            monkeypatch.setattr(getattr(datasets, name), "URL", url)
        publish_checksums(folder, monkeypatch)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", FIRST)
@pytest.mark.parametrize("is_local", [False, True])
def test_each_builds_from_a_download_or_a_folder(name, is_local, site, tmp_path, caplog):
    splits = datasets.load(name, site.rename(tmp_path / "mine") if is_local else None)
    assert rows(splits["train"])[0] == FIRST[name] and "test" in splits
    info = tfds.builder(name).info
    assert info.data_dir.startswith(str(tmp_path))
    assert info.citation and info.redistribution_info.license
    assert "SHA-256" not in caplog.text and "unchecked" not in caplog.text


@pytest.mark.parametrize(
    ("name", "archive"),
    [("babi/qa1", "Babi.tgz"), ("ptb", "Ptb.tgz"), ("dialog_babi/task1", "DialogBabi.tgz")],
)
def test_an_altered_download_is_refused_and_not_kept(name, archive, site):
    published = alter(site / archive)
    with pytest.raises(ka.InputError, match=f"not the published file.*came from http.*{archive}"):
        datasets.load(name)
    (site / archive).write_bytes(published)
    assert "train" in datasets.load(name)


def test_a_users_own_file_may_differ_with_one_warning(site, caplog):
    for name, text in (("train", "my own"), ("valid", "\n".join(LINES))):
        (site / f"ptb.{name}.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert rows(datasets.load("ptb", site)["train"]) == [{"text": "my own"}]
    alter(site / "DialogBabi.tgz")
    assert rows(datasets.load("dialog_babi/task1", site)["train"])[0]["message"] == "ho"
    doubted = [line.split()[0] for line in caplog.messages if "not the published file" in line]
    assert doubted == ["ptb.train.txt.gz", "DialogBabi.tgz"]


def test_a_download_with_no_checksum_says_so(caplog):
    datasets.load("babi/qa10")
    assert "No checksum is known for qa10_x_train.txt" in caplog.text


def test_the_real_checksums_cover_what_the_docs_say(monkeypatch):
    monkeypatch.setattr(checksums, "TABLE", REAL_CHECKSUMS)
    assert checksums.published("dialog_babi", DIALOG_URL.rpartition("/")[2])
    unknown = []
    for builder in [
        datasets.Ptb(),
        *(datasets.Babi(config=c) for c in datasets.Babi.builder_configs),
    ]:
        for (source,) in builder._sources().values():
            if not (expected := checksums.published(builder.name, source.pattern)):
                unknown.append(source.pattern)
            for copy in DATA.glob(f"{builder.name}/{source.pattern}*"):
                assert expected in (None, checksums.sha256(copy, unzip=copy.suffix == ".gz"))
    assert unknown == ["en-10k/qa3_*_train.txt"]


def test_another_corpus_with_the_same_file_names_is_not_taken(tmp_path):
    (other := tmp_path / "downloads" / "other").mkdir(parents=True)
    (other / "train.csv").write_text("text,category\nwrong,wrong\n")
    assert rows(datasets.load("banking77", other.parent)["train"]) == [FIRST["banking77"]]


def test_order_is_kept_and_an_archive_cannot_write_outside(tmp_path, monkeypatch):
    (scratch := tmp_path / "a" / "b" / "c").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    assert [row["text"] for row in rows(datasets.load("ptb")["validation"])] == LINES
    assert not list(tmp_path.rglob("ptb.*.txt"))


def test_failures_say_what_to_do(site, monkeypatch):
    (site / "test.csv").unlink()
    (site / "Babi.tgz").write_bytes((whole := (site / "Babi.tgz").read_bytes())[:60])
    monkeypatch.setattr(file_builder, "MAX_FILE_BYTES", 100)
    for name, message in [
        ("banking77", r"download http://127.0.0.1:\d+/test.csv .*Fetch that file.*--dataset-dir"),
        ("babi/qa1", "Cannot unpack.*came from http.*Babi.tgz.*--dataset-dir"),
        ("ptb", "ptb.train.txt in .* is over 100 bytes"),
        ("dialog_babi/task2", r"holds no dialog-babi-task2-\*-trn.txt"),
        ("multi30", "such as multi30k"),
        ("multi30k/en-it", "one of multi30k/en-fr, multi30k/en-de"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            datasets.load(name)
    (site / "Babi.tgz").write_bytes(whole)
    assert "train" in datasets.load("babi/qa1")  # The bad download was not kept.
    with pytest.raises(ka.InputError, match="`split` must be one of train, validation, test"):
        datasets.load("multi30k")["dev"]


class OtherText(tfds.core.GeneratorBasedBuilder):
    """Stands for a text set of the catalogue."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(num_classes=2)}
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {"train": self._generate_examples(), "test": self._generate_examples()}

    def _generate_examples(self):
        return enumerate({"text": line, "label": 0} for line in LINES)


@pytest.mark.parametrize("name", ["ptb", "other_text"])
def test_commands_take_a_dataset(command, name, tmp_path):
    train = "train", "lm", "--model", "ngram", "--order", 2, "--out", tmp_path / "run"
    assert command(*train, "--dataset", name)[0] == 0
    out = command("evaluate", tmp_path / "run", "--dataset", name, "--json")[1]
    assert json.loads(out)["num_tokens"] == 4 * len(LINES)
    page = tmp_path / "page.html"
    assert command("explain", tmp_path / "run", "--dataset", name, "--out", page)[0] == 0
    assert "not both" in command(*train, "--dataset", name, "--train", "file")[2]
    assert "It needs message and" in command("train", "respond", *train[6:], "--dataset", name)[2]


def test_dialogs_bring_their_candidates_and_knowledge_base():
    for _ in range(2):  # The second time, it is read from where it was prepared.
        splits = datasets.load("dialog_babi/task1")
        files = {"candidates": ["hello", "bye", "sorry"], "kb": [["prezzo", "R_cuisine", "thai"]]}
        assert json.loads(json.dumps(splits.files)) == files and "test_oov" in splits
    assert rows(splits["test"])[1]["history"] == "hi\thello\nprezzo R_cuisine thai"


@pytest.mark.slow
@pytest.mark.skipif(not DATA.exists(), reason="needs the data sets in $KERAS_ATTNMEM_DATA")
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("babi/qa1", 1000),
        ("dialog_babi/task6", 11_237),
        ("multi30k/en-de", 1000),
        ("ptb", 3761),
        ("banking77", 3080),
    ],
)
def test_the_real_test_sets_have_their_official_sizes(name, count):
    assert len(datasets.load(name, DATA)["test"]) == count
