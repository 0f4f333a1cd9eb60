import json

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.cli.main import main
from keras_attnmem.data import generate_pairs
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.translate.metrics import translation_metrics
from keras_attnmem.text.subwords import END_ID
from keras_attnmem.training.arguments import FitArguments
from tests.helpers import FIXTURES, INPUTS, python, serve

pytestmark = pytest.mark.integration

SMALL = {"units": 32, "embedding_size": 32, "dropout": 0, "learning_rate": 0.01, "batch_size": 32}
SOURCES, TARGETS = map(list, zip(*generate_pairs(40, seed=1), strict=True))
LONG = "cat " * 257


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tmp_path_factory.mktemp("translator")


@pytest.fixture(scope="module")
def translator(run):
    task = ka.Translator(**SMALL)
    task.fit(generate_pairs(2000), epochs=5, run_folder=run, verbose=False)
    return task


def test_it_learns_and_keeps_case_accents_and_punctuation(translator):
    assert np.mean(np.equal(translator.translate(SOURCES), TARGETS)) >= 0.9
    assert translator.translate("The white goat avoids the car.") == (
        "La chèvre blanche évite la voiture."
    )


def test_what_training_never_saw_comes_through_and_can_be_scored(translator):
    found = translator.explain(source := "The red Жук sees the cow.")
    assert "Жук" in found["translation"] and "Жук" in found["alignment"]["source"]
    assert found["status"] == "ok" and "☃🎉" in translator.translate("The cat sees the cow. ☃🎉")
    assert translator.score(source, found["translation"]) == pytest.approx(found["score"], abs=1e-3)
    assert "4817" in translator.translate("The red cat sees the 4817.")


def test_a_character_that_is_lost_is_never_ok(translator):
    many = " ".join(chr(0x4E00 + i) for i in range(40))
    stored = ka.load(FIXTURES / "format-1" / "translate.keras")
    for reply in (translator.predict(many), stored.predict("The ☃ opens.")):
        assert "unknown characters left out" in reply["status"]


def test_a_paragraph_is_the_translations_of_its_sentences(translator):
    text = f"{SOURCES[0]} {SOURCES[1]}\n\n{SOURCES[2]}"
    whole, parts = translator.explain([text, SOURCES[3]])[0], translator.explain(SOURCES[:3])
    assert whole["translation"] == "{} {}\n\n{}".format(*(p["translation"] for p in parts))
    assert whole["score"] == pytest.approx(sum(p["score"] for p in parts), abs=1e-3)
    assert whole["target_tokens"] == [token for p in parts for token in p["target_tokens"]]
    rows, columns = (len(parts[0][f"{side}_tokens"]) for side in ("target", "source"))
    second = np.array(parts[1]["attention"])[:-1, :-1]
    block = np.array(whole["attention"])[rows:, columns:][: len(second), : second.shape[1]]
    np.testing.assert_allclose(block, second, atol=1e-4)
    np.testing.assert_allclose(np.sum(whole["attention"], axis=1), 1, atol=1e-4)
    refused = translator.predict(f"{SOURCES[0]} {LONG}")
    assert refused["translation"] == "" and refused["status"].endswith("256 subwords")
    assert translator.predict("a. " * 7000)["status"] == "refused: over 20,000 bytes"
    with pytest.raises(ka.InputError, match="over the limit of 20,000 bytes"):
        translator.score("a. " * 7000, "a")


def test_capitals_are_translated_as_ordinary_text(translator):
    assert translator.translate([text.upper() for text in SOURCES]) == translator.translate(SOURCES)


def test_the_page_is_sorted_by_chrf_and_calls_nothing_wrong(translator):
    page = ka.plots.explain(translator, [(SOURCES[0], TARGETS[0]), (SOURCES[1], "Non.")]).html()
    shown = json.loads(page.split('id="data">')[1].split("</script>")[0])
    assert [view["title"] for view in shown["views"]] == SOURCES[1::-1]
    assert "chrF" in shown["guide"] and not any(view["isWrong"] for view in shown["views"])


def test_plain_lines_and_mistakes_through_the_command(translator, run, command, tmp_path):
    status, out, err = command(
        "predict", run, "--text", stdin=f"{SOURCES[0]}\r\n\n{LONG}\n{SOURCES[1]}"
    )
    first, second = translator.translate(SOURCES[:2])
    assert (status, out) == (1, f"{first}\n\n\n{second}\n") and "line 3: refused" in err
    (tmp_path / "pairs.csv").write_text(f"id,fr,en\n1,{first},{SOURCES[0]}\n2,Non.,{SOURCES[1]}\n")
    columns = "--source-column", "en", "--target-column", "fr", "--mistakes", tmp_path / "wrong.tsv"
    status, out, _ = command("evaluate", run, "--data", tmp_path / "pairs.csv", *columns, "--json")
    _, wrong = (tmp_path / "wrong.tsv").read_text("utf-8-sig").splitlines()
    assert wrong.split("\t")[:3] == [SOURCES[1], second, "Non."]
    assert json.loads(out)["exact_match"] == 0.5


def test_a_score_is_the_same_from_search_and_from_scoring_and_reranks(translator):
    found = translator.explain(SOURCES[0])
    scores = translator.score(SOURCES[0], found["candidates"])
    assert len(set(found["candidates"])) == 5 and found["candidates"][0] == found["translation"]
    assert scores == pytest.approx(found["candidate_scores"], abs=1e-3)
    shape = [len(found[f"{side}_tokens"]) + 1 for side in ("target", "source")]
    assert [*np.shape(found["attention"])] == shape
    assert np.sum(found["attention"], axis=1) == pytest.approx(1, abs=1e-4)
    assert np.argmax(translator.score(SOURCES[3], TARGETS[:6])) == 3


def test_a_length_limit_comes_from_the_sentences_own_source(translator, run):
    endless = ka.load(run)
    endless.model.pointer.gate_bias.assign([1e3])
    endless.model.output_bias.assign_add(-1e4 * np.eye(endless.model.output_bias.shape[0])[END_ID])
    alone, (beside, longer) = endless.predict("cat"), endless.predict(["cat", "cat " * 20])
    assert alone["translation"] == beside["translation"] != longer["translation"]
    assert alone["status"] == "translation cut at its length limit"
    assert endless.evaluate([("cat", "chat")])["num_cut"] == 1


def test_bleu_is_grouped_and_drawn_by_the_length_of_the_source():
    sources, good = ["w " * n for n in (10, 11, 25)], "a b c d e"
    groups = translation_metrics(sources, [good, good, "x"], [good] * 3)["by_length"]
    assert list(groups) == ["1-10", "11-20", "21-30"]
    (line,) = ka.plots.bleu_by_length({"model": groups}).axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), [[5.5, 100], [15.5, 100], [25.5, 0]])


def test_alignments_are_over_words_and_equal_those_of_search(translator):
    source = "The red cat sees the cow."
    forced, searched = translator.align(source), translator.explain(source)["alignment"]
    assert forced["source"] == [*source[:-1].split(), ".", "</s>"]
    assert forced["target"] == searched["target"] and forced["target"][2] == "rouge"
    np.testing.assert_allclose(forced["weights"], searched["weights"], atol=1e-4)
    (view,) = ka.plots.explain(translator, [(source, "Autre chose.")]).views
    assert 0 < view.score < 30 and view.panels[0].items == forced["source"] and len(view.notes) == 7
    np.testing.assert_allclose(np.sum(forced["weights"], axis=1), 1, atol=1e-4)


def test_the_same_translation_alone_in_a_batch_and_from_the_export(translator, run, tmp_path):
    texts = [*SOURCES[:5], "cat " * 40, "", " \n", LONG, "x" * 30_000]
    alone = [translator.predict(text) for text in texts]
    version = ka.load(run).export(tmp_path)
    request = {"text": [*(text.encode() for text in texts), b"The \xff cat."]}
    scoring = {"source": [SOURCES[0], LONG], "target": [TARGETS[0], ""]}
    nothing = version, "serving_default", {"text": np.zeros(0, object)}
    served, scored, empty = map(
        as_rows,
        serve(
            [(version, "serving_default", request), (version, "score", scoring), nothing], tmp_path
        ),
    )
    for rows in (translator.predict(texts), served[:-1]):
        for row, expected in zip(rows, alone, strict=True):
            assert row == pytest.approx(expected, abs=1e-3)
    assert [row["translation"] for row in alone[-4:]] == [""] * 4
    assert all(np.isfinite(row["score"]) for row in served + scored)
    assert [row["status"][:7] for row in served[-5:]] == ["ok", "ok", *["refused"] * 2, "invalid"]
    assert scored[0]["score"] == pytest.approx(translator.score(SOURCES[0], TARGETS[0]), abs=1e-3)
    assert "refused" in scored[1]["status"] and empty == []


def test_scores_equal_the_sacrebleu_command(translator, run, tmp_path, capsys):
    files = [tmp_path / name for name in ("en", "fr", "ours")]
    references = [t.replace("suit", "précède") for t in TARGETS]
    for file, lines in zip(
        files, (SOURCES, references, translator.translate(SOURCES)), strict=True
    ):
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    assert main(["evaluate", str(run), "--data", str(files[0]), str(files[1]), "--json"]) == 0
    ours = json.loads(capsys.readouterr().out)
    theirs = python("-m", "sacrebleu", files[1], "-i", files[2], "-m", "bleu", "chrf", "-w", "6")
    bleu, chrf = json.loads(theirs.stdout)
    assert [ours["bleu"], ours["chrf"]] == pytest.approx([bleu["score"], chrf["score"]])
    assert ours["signature"] == bleu["signature"] and 50 < ours["bleu"] < 100
    assert ours["by_length"] == {"1-10": {"bleu": ours["bleu"], "num_examples": 40}}


def test_mistakes_are_named(translator):
    for call, message in [
        (lambda: translator.translate(["Fine.", LONG]), "index 1 is over the limit of 256"),
        (lambda: translator.score("The cat.", LONG), "over the limit of 256"),
        (lambda: translator.evaluate([("a", "b"), (LONG, "c")]), r"data\[1\]: is over 256"),
        (lambda: translator.translate("a", beam_width=65), "beam_width=65"),
        (lambda: translator.fit(source=INPUTS / "aligned.en"), "both `source` and `target`"),
        (lambda: translator.fit([(LONG, "a")]), "Split the text"),
        (lambda: ka.Translator(model="cho", attention="dot").fit([("a", "b")]), "no `attention`"),
        (lambda: ka.Translator().translate("a"), "not trained"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            call()
    assert translator.translate([]) == [] and translator.translate(SOURCES[0])


def test_training_stops_when_nothing_has_improved_for_a_while():
    module = ka.Translator(**SMALL)._prepare(FitArguments(generate_pairs(9), epochs=1), None)
    log = [{"val_chrf": 50 - abs(n - 1), "val_loss": abs(n - 2)} for n in range(9)]
    for rows, has_ended in ((log[:8], False), (log, True)):
        assert bool(module.early_stop(rows)) == has_ended


@pytest.mark.slow
def test_a_time_limit_cuts_an_epoch_and_the_same_command_finishes_it(tmp_path, capsys):
    files = ["--source", INPUTS / "aligned.en", "--target", INPUTS / "aligned.fr"]
    options = "--model sutskever --units 16 --embedding-size 8 --epochs 2".split()

    def train(name, *more):
        command = ["train", "translate", *files, *options, "--out", tmp_path / name, *more]
        assert main(list(map(str, command))) == 0
        lines = (tmp_path / name / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    assert [row["epoch"] for row in train("cut", "--max-minutes", 1e-6)] == [1 / 30]
    assert "time ran out" in capsys.readouterr().err
    resumed, whole = train("cut"), train("whole")
    assert [row["epoch"] for row in resumed] == [1 / 30, 1, 2]
    assert resumed[-1]["val_loss"] == pytest.approx(whole[-1]["val_loss"], rel=1e-4)
    assert "alignment" not in ka.load(tmp_path / "cut").explain("One line.")
    with pytest.raises(ka.InputError, match="own schedule"):
        ka.Translator().fit([("a", "b")], callbacks=[keras.callbacks.ReduceLROnPlateau()])


@pytest.mark.parametrize("literal", ["{{user.city}}", "https://a.org/b?c=1", "-1.5", "%(n)d"])
def test_a_literal_comes_through_or_a_stored_translator_reports_it(literal, translator):
    source = f"The red cat sees the {literal}."
    reply = translator.predict(source)
    assert literal in reply["translation"] and reply["status"] == "ok"
    stored = ka.load(FIXTURES / "format-1" / "translate.keras").predict(source)
    assert "is not in the translation" in stored["status"]


def test_lists_and_headings_keep_their_lines(translator):
    form = "# {}\n- {}\n- <b>{}</b>\n\n1. {}"
    sources = [source.rstrip(".") for source in SOURCES[:4]]
    assert translator.translate(form.format(*sources)) == form.format(
        *translator.translate(sources)
    )


def test_another_language_is_not_ok(translator):
    for reply in translator.predict([*TARGETS[:5], "xqzv jjkw"]):
        assert "unlike the training text" in reply["status"]
