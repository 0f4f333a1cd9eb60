"""Answering from documents, with tiny models whose weights are random."""

import collections
import json
import math
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.documents import task as task_module
from keras_attnmem.tasks.documents.memory import PassageReader
from tests.helpers import assert_close, serve, skip_without_hub
from tests.pretrained import tiny_models

MANUALS = {
    "kettle.md": "# Kettle\n\n## Care\n\nDescale it with vinegar.\n\n## Power\n\nIt draws 2000 W.",
    "pump/X200.txt": "The pump weighs 3 kg. The pump is <b>quiet</b>.",
    "pump/X300.txt": "The pump weighs 5 kg.",
    "zebra.html": "<h1>Zebra</h1><p>Zanzibar stripes are secret.</p>",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The models' folders are gone by the time that the run is used."""
    folder = tmp_path_factory.mktemp("documents")
    for name, text in (MANUALS | {"photo.png": ""}).items():
        (folder / "manuals" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "manuals" / name).write_text(text)
    tiny_models.write_encoder(folder / "models/encoder")
    tiny_models.write_reader(folder / "models/reader")
    models = {name: folder / "models" / name for name in ("encoder", "reader")}
    task = ka.DocumentAnswerer(**models, num_passages=2, threshold=0)
    result = task.fit(folder / "manuals", run_folder=folder / "run", verbose=False)
    assert list(result["skipped"]) == ["manuals/photo.png"] and result["best"]["passages"] == 5
    shutil.rmtree(folder / "models")
    return folder


@pytest.fixture(autouse=True)
def _words_decide(request, monkeypatch):
    """The tiny encoder's meanings are noise."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("keras_attnmem.tasks.documents.memory.WORDS_WEIGHT", 100)


@pytest.fixture(scope="module")
def task(original):
    return ka.load(original / "run")


def test_an_answer_is_a_span_of_the_passage_that_it_names(task):
    questions = ["The X-300?", "kettles", "Zanzibar?"]
    rows = task.explain(questions)
    assert [row["sources"][0] for row in rows] == [
        f"manuals/{name}" for name in ("pump/X300.txt", "kettle.md", "zebra.html")
    ]
    for row in rows:
        place, start, end = row["span"]
        assert row["status"] == "ok" and row["answer"] == row["passages"][place][start:end] != ""
        assert (row["source"], row["heading"], row["passage"]) in task.passages
        assert np.argmax(row["attention"]) == place and sum(row["attention"]) == pytest.approx(1)
    declined = task.explain("?")
    assert declined["status"].startswith("declined") and declined["span"] is None
    assert declined["source"] == declined["passage"] == "" and declined["confidence"] == 0


def test_a_folder_names_what_its_files_are_about(task):
    copy = pickle.loads(pickle.dumps(task))
    copy.add({f"{name}\udc80/specs.txt": "It cuts grass." for name in ("aurora", "borealis")})
    for name in ("aurora", "borealis"):
        assert copy.explain(f"What does the {name} cut?")["sources"][0].startswith(name)


def test_passages_are_scored_by_bm25(task):
    graph = task._graph(0)
    texts = ["pump pump weighs 3 kg", "pump weighs 5 kg today", "stripe", "pump"]
    passages = [task_module.Passage("a", "", text) for text in texts]
    memory = task_module.PassageMemory(passages, graph.encode(tf.constant(texts)))
    questions = ["pump 5", "", "stripe unheard"]
    found = memory.find(graph.encode(tf.constant(questions)), 9)
    bags = [collections.Counter(text.split()) for text in texts]
    for row, words in enumerate(map(str.split, questions)):
        holders = [sum(word in bag for bag in bags) for word in words]
        idf = np.array([math.log(1 + (4 - n + 0.5) / (n + 0.5)) for n in holders])
        for place, bag in enumerate(bags[n] for n in found.rows[row]):
            counts = np.array([bag[word] for word in words])
            saturated = counts * 2.2 / (counts + 1.2 * (0.25 + 0.75 * bag.total() / 3))
            assert_close(found.bm25[row, place], np.sum(idf * saturated / idf.sum()))
            coverage = np.sum(idf * (counts > 0) / idf.sum())
            assert_close(found.missing[row, place], (1 - coverage) * math.log(5))
            assert found.lacks_number[row, place] == ("5" in words and "5" not in bag)


def test_edits_encode_only_what_changed_and_leave_nothing(original, command, tmp_path, monkeypatch):
    folder = shutil.copytree(original, tmp_path / "copy")
    seen, traced = [], PassageReader.traced.func

    def counting(reader):
        return lambda text: seen.extend(text.numpy()) or traced(reader)(text)

    monkeypatch.setattr(PassageReader, "traced", property(counting))
    kettle, run = folder / "manuals/kettle.md", folder / "run"
    kettle.write_text(MANUALS["kettle.md"].replace("vinegar", "lemon"))
    assert command("add", run, kettle)[1].split() == "added: 1 removed: 1 stored: 5".split()
    (folder / "manuals/zebra.html").unlink()
    assert command("remove", run, "manuals/zebra.html")[0] == 0
    assert seen == [b"manuals: Kettle > Care. Descale it with lemon."]

    with zipfile.ZipFile(run / "task.keras") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    stored = b"".join([*contents, *(x.read_bytes() for x in run.iterdir())]).lower()
    assert b"lemon" in stored and not any(x in stored for x in (b"vinegar", b"zebra", b"zanzibar"))
    edited = ka.load(run)
    assert len(edited._encoded._encodings.meanings) == 4
    assert "lemon" in edited.explain("Descale with lemon?")["passages"][0]
    with pytest.raises(ka.InputError, match="another run"):
        ka.DocumentAnswerer().fit(folder / "manuals", start_from=edited, run_folder=run)


def test_a_failed_edit_changes_nothing(task, monkeypatch):
    copy = pickle.loads(pickle.dumps(task))
    monkeypatch.setattr(task_module, "MAX_PASSAGES", 5)
    for edit, data, message in [
        (copy.remove, ["manuals/kettle.md", "manuals/kettel.md"], "nearest sources are"),
        (copy.remove, "manuals", "every document"),
        (copy.add, {"new.txt": "One more."}, "the limit is 5"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            edit(data)
    assert copy.passages == task.passages


def test_questions_calibrate_it_and_measure_it(task, tmp_path):
    rows = [f"What does pump {n} weigh?,{'3 kg' if n % 4 else ''}" for n in range(200, 240)]
    (tmp_path / "asked.csv").write_text("\n".join(["Question,Answer", *rows]))
    calibrated = ka.DocumentAnswerer()
    calibrated.fit(None, tmp_path / "asked.csv", start_from=task, verbose=False)
    calibrated.threshold = None
    found = calibrated.evaluate(tmp_path / "asked.csv")
    assert found["passage_found"] == 1 >= found["passage_chosen"] and found["wrong"] < 0.2
    assert found["mean_confidence"] == pytest.approx(found["accuracy_without_threshold"], abs=0.05)


def test_its_page_shows_the_passages_as_text(task, tmp_path):
    (tmp_path / "asked.txt").write_text("Is the pump quiet?\n")
    (tmp_path / "asked.csv").write_text("question\nIs the pump quiet?\n")
    given = ["Is the pump quiet?"], [("Is the pump quiet?", "yes")], [{"question": "Pump quiet?"}]
    for data in (*tmp_path.glob("asked.*"), *given):
        (view,) = (report := ka.plots.explain(task, data)).views
        place, start, end = view.panels[0].highlight
        assert view.panels[0].items[place][start:end] == f"⟦{task.explain(view.title)['answer']}⟧"
    page = ka.plots.save(report, tmp_path / "page.html").read_text()
    assert "manuals/pump/X200.txt" in page and "<b>quiet" not in page


@pytest.mark.integration
def test_the_export_answers_as_python_does_and_names_no_path(task, original, tmp_path):
    questions = ["What does the X300 weigh?", "", "descale " * 400]
    version = task.export(tmp_path)
    (reply,) = serve([(version, "serving_default", {"question": questions})], tmp_path)
    for row, expected in zip(as_rows(reply), task.predict(questions), strict=True):
        assert row == pytest.approx(expected, abs=1e-4)
    assert original.name not in json.dumps(task.info())
    assert not any(
        original.name.encode() in x.read_bytes() for x in version.rglob("*.*") if x.is_file()
    )


@pytest.mark.slow
def test_the_default_models_answer_and_decline():
    task = ka.DocumentAnswerer()
    with skip_without_hub():
        task.fit(MANUALS, verbose=False)
    questions = ["How heavy is the X300 pump?", "What should I descale the kettle with?"]
    others = [
        "How much does the X400 pump weigh?",
        "Who wrote Hamlet?",
        "What colour is the kettle?",
    ]
    replies = task.predict(questions + others)
    assert [reply["answer"] for reply in replies] == ["5 kg", "vinegar", "", "", ""]
