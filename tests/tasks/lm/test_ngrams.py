import contextlib
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_attnmem as ka
from keras_attnmem.cli.main import main
from keras_attnmem.constants import CORPUS_SYMBOLS
from keras_attnmem.data import lines as line_reader
from keras_attnmem.models import ngram_counts
from keras_attnmem.models.arpa import read_arpa
from keras_attnmem.serving.signature import as_rows
from tests.helpers import DATA, INPUTS, serve
from tests.reference.kneser_ney import kneser_ney

TEXT = ["a b a", "a c"]
ARPA = (
    "\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-99\t<s>\t-0.5\n-0.3\t</s>\n-0.4\tx\t-0.2\n\n"
    "\\2-grams:\n-0.1\t<s> x\n\n\\end\\\n"
)


def counted(data, **settings):
    model = ka.LanguageModel(model="ngram", **settings)
    model.fit(data)
    return model


def test_values_worked_by_hand():
    unigram, bigram = (counted(TEXT, order=n, smoothing="mle") for n in (1, 2))
    assert unigram.score("a b") == pytest.approx(math.log(3 / 7 * 1 / 7 * 2 / 7))
    assert bigram.score(["a b a", "a a"]) == pytest.approx([math.log(1 / 3 * 1 / 3), -math.inf])
    assert bigram.predict("a a") == pytest.approx(
        {"log_prob": math.log(1e-99 / 3), "num_tokens": 3, "status": "zero probability"}
    )
    scores = bigram.evaluate(["a a", "a c"])
    assert (scores["perplexity"], scores["num_zero_probability"]) == (math.inf, 1)
    assert scores["unseen"] == pytest.approx({"1-grams": 0, "2-grams": 1 / 6})
    added = counted(TEXT, order=2, smoothing="add-k", k=0.5)  # Over a, b, c, <unk> and </s>.
    assert added.next_words("a")["b"] == pytest.approx(1.5 / 5.5)
    assert added.next_words("a")["<unk>"] == pytest.approx(0.5 / 5.5)


@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-k", "mle"])
def test_every_context_of_a_tiny_corpus_sums_to_one(smoothing, caplog):
    model = counted(INPUTS / "corpus-tiny.txt", order=5, smoothing=smoothing)
    assert ("fallback" in caplog.text) == (smoothing == "kneser-ney")
    lines = [s.split() for s in ("the cat sat", "the <unk> sat", "the cat ran", "off")]
    paper = kneser_ney(lines, 5, {"</s>", *sum(lines, [])})
    for words in [*lines, ["off", "the", "cat", "sat", "sat", "the"]]:
        for end in range(len(words) + 1):
            chances = model.next_words(" ".join(words[:end]))
            assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
            if smoothing == "kneser-ney":
                context = ("<s>", *words[:end])[-4:]
                assert chances == pytest.approx({w: paper(w, context) for w in chances}, rel=1e-4)


@pytest.mark.parametrize("block_size", [1, 7, 100])
@pytest.mark.parametrize("length", [30, 250, 2000])
def test_counting_in_blocks_changes_nothing(block_size, length, monkeypatch):
    ids = np.append(np.random.default_rng(length).choice([0, 1, 3, 4, 5, 300], length), 1)
    whole = ngram_counts.estimate(ids, 400, 6, "kneser-ney")
    monkeypatch.setattr(ngram_counts, "_BLOCK_SIZE", block_size)
    np.testing.assert_equal(ngram_counts.estimate(ids, 400, 6, "kneser-ney"), whole)


@pytest.mark.integration
def test_arpa_files_and_exports_score_as_the_model_does(tmp_path, capsys):
    run, arpa, corpus = (
        str(x) for x in (tmp_path / "run", tmp_path / "x.arpa", INPUTS / "corpus-tiny.txt")
    )
    assert (
        main(["train", "lm", "--model", "ngram", "--order", "3", "--train", corpus, "--out", run])
        == 0
    )
    assert (
        main(["export", run, arpa]) == 0
        and main(["evaluate", run, "--data", corpus, "--json"]) == 0
    )
    model, texts = ka.load(run), ["the cat sat", "the dog ran\n\noff", "", "the " * 1000]
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["num_tokens"] == 14
    assert counted(arpa).score(texts[:3]) == pytest.approx(model.score(texts[:3]))
    assert model.score(texts[1]) == pytest.approx(sum(model.score(["the dog ran", "off"])))
    served = as_rows(
        *serve([(model.export(tmp_path), "serving_default", {"text": texts})], tmp_path)
    )
    assert served == [pytest.approx(row) for row in model.predict(texts)]
    assert [row["num_tokens"] for row in served] == [4, 6, 1, 0] and "refused" in served[3][
        "status"
    ]
    assert set(model.generate("the", seed=0).split()) <= {"the", "cat", "sat", "ran", "off"}


@pytest.mark.parametrize("block_size", [20, 1000])
def test_a_foreign_arpa_file(block_size, tmp_path, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_LINE_CHARACTERS", block_size)
    file = tmp_path / "x.arpa"
    file.write_text(ARPA)
    assert counted(file).score(["x", ""]) == pytest.approx(
        [-0.6 * math.log(10), -0.8 * math.log(10)]
    )
    for old, new, message in [
        ("\\end\\", "", "cut short"),
        ("1=3", "1=4", "3 1-grams end here, of 4"),
        ("<s> x", "<s> y", "line 11: its last word"),
        ("-0.3", "0.3", "line 7: expected a log10"),
        ("-0.2", "x", "line 8: expected a log10"),
        ("<s> x", "<s>", "line 11: expected a log10"),
        ("\tx\t", "\t<s>\t", "line 8: repeats"),
        ("2-grams", "3-grams", "line 10: expected .2-grams"),
    ]:
        file.write_text(ARPA.replace(old, new))
        with pytest.raises(ka.InputError, match=message):
            counted(file)


@given(
    start=st.integers(0, len(ARPA)), cut=st.integers(0, 12), text=st.text("0x-\t\n\\ ", max_size=4)
)
def test_any_damage_to_an_arpa_file_gives_levels_or_our_own_error(
    start, cut, text, tmp_path_factory
):
    file = tmp_path_factory.mktemp("fuzz") / "x.arpa"
    file.write_text(ARPA[:start] + text + ARPA[start + cut :])
    with contextlib.suppress(ka.InputError):
        assert read_arpa(file, CORPUS_SYMBOLS, "utf-8")[0]


@pytest.mark.skipif(not (DATA / "ptb").exists(), reason="needs PTB in $KERAS_ATTNMEM_DATA/ptb")
@pytest.mark.parametrize(("order", "kenlm"), [(2, 185.705), (3, 148.281), (5, 141.186)])
def test_penn_treebank_gives_kenlm_perplexity(order, kenlm):
    model = counted(DATA / "ptb" / "ptb.train.txt.gz", order=order)
    scores = model.evaluate(DATA / "ptb" / "ptb.test.txt.gz")
    assert scores["num_tokens"] == 82_430 and scores["perplexity"] == pytest.approx(kenlm, rel=1e-3)


def test_a_list_of_names_is_never_taken_for_sentences(tmp_path):
    (text := tmp_path / "text.txt").write_text("a b\n")
    model, again = ka.LanguageModel(model="ngram", order=2), ka.LanguageModel(model="ngram")
    with pytest.raises(ka.InputError, match="typo.txt"):
        model.fit([str(text), str(tmp_path / "typo.txt")])
    for use in (model.fit, counted(text).evaluate):
        with pytest.raises(ka.InputError, match="typo.txt"):
            use(["typo.txt"])
    model.fit([str(text)])
    for name, kind in [
        ("model.arpa", list),
        *((f"m.arpa.{x}", tuple) for x in ("gz", "bz2", "xz")),
    ]:
        again.fit(kind([str(model.export(tmp_path / name))]))
        assert again.next_words("a") == pytest.approx(model.next_words("a"), abs=1e-4)
    with pytest.raises(ka.InputError, match="with no other file"):
        again.fit([text, tmp_path / "model.arpa"])
    with pytest.raises(ka.InputError, match="no use for `order`"):
        model.fit(tmp_path / "model.arpa")


def test_an_arpa_file_is_never_counted_as_text(tmp_path):
    for name in ("en.lm", "EN.ARPA"):
        (tmp_path / name).write_text(ARPA)
    assert counted(tmp_path / "EN.ARPA").score("x") == pytest.approx(-0.6 * math.log(10))
    model = counted(tmp_path / "en.lm")
    assert model.score("x") == pytest.approx(-0.6 * math.log(10))
    for use in (model.evaluate, ka.LanguageModel(model="lstm").fit):
        with pytest.raises(ka.InputError, match="holds an n-gram model"):
            use(tmp_path / "en.lm")


def test_text_around_an_arpa_model_is_ignored(tmp_path):
    model = counted(INPUTS / "model-preface.lm")
    assert model.score("hot tea") == pytest.approx(-1.1 * math.log(10))
    preface = "It starts at \\data\\\nngram 1=nr\n\\1-grams:\np word\n\\end\\\nngram 1=7\n"
    (file := tmp_path / "model").write_text(preface + ARPA.replace("\t", "  ") + "The end.")
    assert counted(file).score("x") == pytest.approx(-0.6 * math.log(10))


def test_words_of_an_arpa_file_end_only_at_spaces_and_tabs(tmp_path):
    for word in ("\\end\\", "é\xa0\x0c", "-1"):
        (file := tmp_path / "x.arpa").write_text(ARPA.replace("x", word), encoding="utf-8")
        assert read_arpa(file, CORPUS_SYMBOLS, "utf-8")[1] == [*CORPUS_SYMBOLS, word]


def test_an_arpa_file_without_the_unknown_word_scores_it_as_kenlm_does(tmp_path):
    model = counted(INPUTS / "model-no-unk.arpa")
    model.save(tmp_path / "model.keras")
    for same in (ka.load(tmp_path / "model.keras"), counted(model.export(tmp_path / "x.arpa"))):
        assert same.score("hot milk") == pytest.approx(-100.9 * math.log(10))
    assert model.evaluate(["hot milk"])["perplexity"] == pytest.approx(10 ** (100.9 / 3), rel=1e-4)
    (file := tmp_path / "y.arpa").write_text(ARPA.replace("-0.5", "1.2"))
    assert math.isfinite(counted(file).score("milk"))
    file.write_text(ARPA.replace("1=3", "1=4").replace("-0.3", "-99\t<unk>\n-0.3"))
    assert counted(file).score("milk") == -math.inf


def test_training_reports_a_zero_probability_on_validation_text():
    model = ka.LanguageModel(model="ngram", order=2, smoothing="mle")
    assert model.fit(TEXT, ["a a c"])["best"]["val_num_zero_probability"] == 1
    assert model.fit(TEXT, ["a c"])["best"]["val_perplexity"] == pytest.approx(3 ** (1 / 3))


def test_a_final_line_break_starts_the_next_sentence():
    model = counted(TEXT, order=2, smoothing="mle")
    for text, word in [("a c", "</s>"), ("a c\n", "a"), ("a c\r\n", "a"), ("\n", "a")]:
        assert model.next_words(text, 1) == {word: pytest.approx(1)}


def test_the_unknown_word_of_an_arpa_file_in_either_spelling(tmp_path):
    for spelling in ("<unk>", "<UNK>"):
        (file := tmp_path / "x.arpa").write_text(ARPA.replace("x", spelling))
        model = counted(file)
        assert model.score("new") == pytest.approx(-0.6 * math.log(10))
        assert model.next_words().keys() == {"<unk>", "</s>"}


def test_the_vocabulary_keeps_as_many_words_as_asked():
    model = counted(["a a a b b c <unk>"], order=1, vocabulary_size=2)
    assert model.next_words().keys() == {"a", "b", "<unk>", "</s>"}
    with pytest.raises(ka.InputError, match="`seed`"):
        model.generate(seed=-1)


@pytest.mark.parametrize("line", ["notes.txt", "."])
def test_validation_lines_are_text_even_if_they_look_like_paths(line, tmp_path):
    (tmp_path / "valid.txt").write_text(f"{line}\n")
    model = ka.LanguageModel(model="ngram", order=2)
    result = model.fit([f"see {line}", "see more of it", "and so on"], tmp_path / "valid.txt")
    assert result["best"]["val_perplexity"] == model.evaluate(tmp_path / "valid.txt")["perplexity"]


def test_generated_words_follow_the_counts_and_never_have_probability_zero():
    model = ka.LanguageModel(model="ngram", order=2, smoothing="mle")
    model.fit(["a b", "a b", "a b", "a c", "d <unk>"])
    drawn = [model.generate("a", seed=seed) for seed in range(60)]
    assert set(drawn) == {"b", "c"} and 35 < drawn.count("b") < 55
    assert {model.generate("a", temperature=1e4, seed=seed) for seed in range(9)} == {"b", "c"}
    assert model.generate("d", seed=0) == ""


def test_marks_around_the_lines_change_nothing():
    lines = ["open the door", "close the door", "open the gate"]
    marked, plain = counted(INPUTS / "corpus-marked.txt"), counted(lines)
    assert marked.next_words("open the") == pytest.approx(plain.next_words("open the"))
    assert marked.score("<s> open the gate </s>") == pytest.approx(plain.score(lines[2]))


def test_text_that_the_model_cannot_know_is_not_ok():
    model = counted(INPUTS / "model-capitals.arpa")
    known, unknown = model.predict(["OPEN DOOR", "open door"])
    assert known["log_prob"] == pytest.approx(-0.6 * np.log(10)) and known["status"] == "ok"
    assert "most words are unknown" in unknown["status"]
    with pytest.raises(ka.InputError, match="no text would match"):
        counted(INPUTS / "model-capitals.arpa", tokens="words")
