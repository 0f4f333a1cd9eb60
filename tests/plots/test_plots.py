import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem import plots
from keras_attnmem.cli.main import main
from tests.helpers import FIXTURES, INPUTS

AWKWARD = ["Is it $5 or $\\frac{6?", "</script><b>x</b> <!--", "\x1b[31m é Ж"]
SHOWN = [*AWKWARD[:2], "\\x1b[31m é Ж"]
CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


def report():
    panel = plots.Panel("attention", [[1, 0, 0], [0, 0.25, 0.75]], ["one", "two"], AWKWARD)
    grid = plots.Panel("usage", np.eye(3))
    return plots.Report(
        [plots.View(AWKWARD[0], [panel], AWKWARD), plots.View("b", [grid], is_wrong=True)], 7
    )


def texts_of(svg):
    return [
        element.text for element in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


def test_text_stays_text_in_pictures(tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        traced = plots.delta_trace(ka.DeltaNet(2).trace(np.eye(3)[None]), AWKWARD)
        for shown in (report(), plots.alignment(AWKWARD, AWKWARD, np.eye(3)), traced):
            assert set(SHOWN) <= set(texts_of(plots.save(shown, tmp_path / "x.svg")))
    assert report().html().count("</script>") == 2 and not re.search("https?:", report().html())


def seen_in_chromium(shown, script, folder):
    """The texts that `script` adds to `seen`, once the page has been drawn."""
    probe = f"""<script>
    const all = selector => [...document.querySelectorAll(selector)], seen = [];
    {script}
    document.title = seen.map(text => [...text].map(c => c.codePointAt()).join()).join(";");
    </script>"""
    (folder / "x.html").write_text(shown.html() + probe, encoding="utf-8")
    flags = "headless dump-dom disable-gpu disable-quic disable-sync no-first-run".split()
    flags += ["disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={folder}/profile", *["no-sandbox"] * (os.geteuid() == 0)]
    command = [CHROMIUM, *(f"--{flag}" for flag in flags), (folder / "x.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    title = re.search("<title>(.*)</title>", page)[1]
    return ["".join(chr(int(code)) for code in text.split(",")) for text in title.split(";")]


@needs_chromium
def test_the_page_shows_text_as_typed_and_answers_to_focus_slider_and_filter(tmp_path):
    script = """
    const weights = () => all(".item").map(item => item.title).join();
    const slider = all("input[type=range]")[0];
    seen.push(weights());
    all(".step")[1].dispatchEvent(new Event("focus"));
    seen.push(weights());
    slider.value = 0;
    slider.dispatchEvent(new Event("input"));
    seen.push(weights());
    all("#only-wrong")[0].click();
    seen.push(all("section").map(section => getComputedStyle(section).display).join());
    seen.push(...all(".item, #count").map(element => element.textContent));
    """
    seen = seen_in_chromium(report(), script, tmp_path)
    first, count = "1.00,0.00,0.00", "Examples: 2. Wrong: 1. Left out: 7 more."
    assert seen == [first, "0.00,0.25,0.75", first, "none,block", count, *SHOWN]


@needs_chromium
def test_among_200_examples_a_hover_touches_only_its_own(tmp_path):
    panel = plots.Panel("attention", np.eye(3, 50), list("abc"), ["A long sentence."] * 50)
    script = """
    const watcher = new MutationObserver(() => {});
    watcher.observe(document.body, {attributes: true, childList: true, subtree: true});
    all(".step").at(-1).dispatchEvent(new Event("mouseenter"));
    const touched = new Set(watcher.takeRecords().map(change => change.target.closest("section")));
    seen.push(`${all("section").length} ${touched.size}`, all(".item").at(-48).title);
    """
    shown = plots.Report([plots.View("Where?", [panel])] * 200)
    assert seen_in_chromium(shown, script, tmp_path) == ["200 1", "1.00"]


def test_stories_show_their_supporting_facts(answerer):
    found = plots.explain(answerer, INPUTS / "stories-clean.txt", limit=2)
    (panel,) = found.views[0].panels
    assert found.num_left_out == 1 and panel.steps == ["Hop 1", "Hop 2", "Hop 3"]
    assert [item for item in panel.items if "supporting" in item] == [
        "Zoë moved to the ⟦café⟧. (supporting)"
    ]
    item, start, end = panel.highlight
    assert panel.items[item][start:end] == "⟦café⟧" and found.views[0].step == 2
    assert found.views[0].notes[:2] == ["Expected answer: café", "The model's answer: café"]


@needs_chromium
def test_a_page_starts_at_its_step_highlights_and_names_a_slider_only_if_it_has_one(tmp_path):
    script = 'seen.push(...all("mark, #guide").map(x => x.textContent), all(".item")[0].title);'
    for weights, has_slider in (([[1]], False), ([[0], [1]], True)):
        panel = plots.Panel("attention", weights, items=["😀 <b> c"], highlight=(0, 2, 5))
        shown = plots.Report([plots.View("", [panel], step=len(weights) - 1)])
        guide, *seen = seen_in_chromium(shown, script, tmp_path)
        assert ("slider" in guide) == has_slider and seen == ["<b>", "1.00"]


def test_a_responder_explains_messages_without_responses(tmp_path):
    responder, messages = ka.load(FIXTURES / "format-1" / "respond.keras"), ["Hi, you", "Open?"]
    files = {
        "a.txt": "Hi, you\nOpen?\n",
        "a.csv": 'Question\n"Hi, you"\nOpen?\n',
        "b.csv": 'message,response\n"Hi, you",\nOpen?,\n',
        "a.jsonl": '{"id": 1, "message": "Hi, you"}\n{"id": 2, "message": "Open?"}\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for data in (messages, [{"message": x} for x in messages], *(tmp_path / x for x in files)):
        views = plots.explain(responder, data).views
        assert [view.title for view in views] == messages
        assert not any(view.is_wrong or "Expected" in view.notes[0] for view in views)
    (view,) = plots.explain(responder, [("Open?", "Never.")]).views
    assert view.is_wrong and view.notes[0] == "Expected response: Never."


def test_the_command_draws_memory_and_curves_and_names_mistakes(tmp_path, capsys):
    copier, run = (str(FIXTURES / "format-1" / name) for name in ("copy-dnc.keras", "run"))
    for command in ([copier, "--limit", "1"], [run, "--curves"]):
        assert main(["explain", *command, "--out", str(tmp_path / "x.png")]) == 0
        assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    for command, message in (
        ([run], "needs examples"),
        ([run, "--curves"], "ends in .png or .svg"),
    ):
        assert main(["explain", *command, "--out", str(tmp_path / "x.html")]) == 1
        assert message in capsys.readouterr().err


def test_tensorboard_can_read_a_run(tmp_path):
    ka.LanguageModel(model="ngram", order=1).fit(["a b"], run_folder=tmp_path)
    _, record = tf.data.TFRecordDataset([str(path) for path in tmp_path.glob("*tfevents*")])
    event = tf.compat.v1.Event.FromString(record.numpy())
    assert event.wall_time > 1e9
    values = event.summary.value
    assert {value.tag: value.simple_value for value in values}["num_1_grams"] == 5


@pytest.mark.parametrize("labels", [np.array(["a", "b"]), np.arange(2), range(2), ("a b", 1)])
def test_labels_may_be_any_sequence(labels, tmp_path):
    report = plots.Report([plots.View("", [plots.Panel("", np.eye(2), labels, labels)])])
    assert str(labels[1]) in plots.save(report, tmp_path / "page.html").read_text()
    shown = plots.alignment(labels, labels, np.eye(2)).axes[0].get_xticklabels()
    assert str(labels[1]) in [label.get_text() for label in shown]
