"""What a translator chooses from its data, and how it is measured."""

import random
import re

import pytest
import sacrebleu
import tensorflow as tf

import keras_attnmem as ka
from keras_attnmem.data import Pair, generate_pairs
from keras_attnmem.tasks.translate import kept, recipes
from keras_attnmem.tasks.translate.augmentation import MadeUpWords
from keras_attnmem.tasks.translate.metrics import translation_metrics
from keras_attnmem.tasks.translate.settings import Settings
from keras_attnmem.text.truecasing import Truecaser

SENTENCES = generate_pairs(300)


def inflections(count, seed=0):
    rng = random.Random(seed)
    stems = ["".join(rng.choices("бвгдклмнаеиоу", k=rng.randint(3, 7))) for _ in range(count)]
    endings = rng.choices([("N;NOM;PL", "ы"), ("N;DAT;SG", "ам"), ("V;PST", "ла")], k=count)
    return [(f"{s} {tags}", s + end) for s, (tags, end) in zip(stems, endings, strict=True)]


def sides(pairs):
    return list(map(list, zip(*pairs, strict=True)))


@pytest.mark.parametrize(
    ("pairs", "given", "recipe"),
    [
        (inflections(300), {}, "characters"),
        ([(f"{d} March {1900 + d}", f"{1900 + d}-03-{d:02}") for d in range(99)], {}, "characters"),
        ([(f"{d} May 2023", f"2023-05-{d:02}") for d in range(28)] * 50, {}, "characters"),
        (inflections(300), {"vocabulary_size": 99}, "few-sentences"),
        (
            [
                ("Cats sleep in the garden", f"{chr(0x4E00 + i)}只猫在花园里睡觉")
                for i in [*range(40)] * 5
            ],
            {},
            "few-sentences",
        ),
        (SENTENCES, {}, "few-sentences"),
        (SENTENCES * 60, {}, "sentences"),
    ],
)
def test_the_recipe_suits_the_data_and_keeps_what_is_given(pairs, given, recipe):
    settings = recipes.completed(Settings(dropout=0, **given), sides(pairs))
    assert (settings.recipe, settings.dropout, settings.is_copying) == (recipe, 0, True)


def test_stems_are_spelled_out_and_tags_are_whole():
    texts = sides(inflections(300))
    subwords, _ = recipes.new_subwords(recipes.completed(Settings(), texts), texts)
    spelled = subwords.spell(subwords(["дом N;NOM;PL"])).to_list()[0]
    assert [piece.decode() for piece in spelled] == ["▁", *"дом", "▁N", ";NOM", ";PL"]


def test_training_on_paragraphs_or_capitals_keeps_them():
    sources, settings = sides(SENTENCES)[0], Settings(recipe="sentences", copying="on")
    plain = recipes.new_reading(settings, [sources] * 2)
    loud = recipes.new_reading(settings, [[f"{s} {s}".upper() for s in sources]] * 2)
    assert plain["parts"] == "sentences" and plain["usual_forms"]
    assert loud["parts"] == "blocks" and not loud["usual_forms"]


def test_training_on_adds_to_the_words_that_are_known():
    inherited = {"usual_forms": ["in"], "parts": "blocks"}
    found = recipes.with_more_words(inherited, ["In London"])
    assert found == {"usual_forms": ["in", "London"], "parts": "blocks"}


@pytest.mark.parametrize(
    ("target", "kinds"),
    [
        ("Zoë a 17 ans.", ["names", "numbers"]),
        ("Зое 17 лет.", ["numbers"]),
        ("Zoë a dix-sept ans.", ["names"]),
    ],
)
def test_the_data_says_whether_names_and_numbers_are_kept(target, kinds):
    assert kept.kinds_kept(["Now Zoë is 17."], [target]) == [*kinds, "markup"]


def test_missing_names_are_counted():
    sources = tf.constant(["The Thames is long, Zoë.", "", "The cats"])
    translations = tf.constant([["(Zoë)", "Zoëa"], ["", ""], ["Les chats", ""]])
    found = kept.count_missing_names(sources, translations, Truecaser(["the", "Thames"]).table)
    assert found.numpy().tolist() == [[0, 1], [0, 0], [0, 0]]


def test_a_made_up_word_never_lands_inside_a_real_one():
    words = {"water": "पानी", "book": "किताब", "cat": "बिल्ली", "sees": "देखता"}
    pairs = [Pair(f"{a} {b}", f"{words[a]} {words[b]}") for a in words for b in words] * 3
    made_up, rng = MadeUpWords(pairs), random.Random(0)
    targets = " ".join(made_up(pair, rng).target for pair in pairs * 3)
    assert set(re.findall("[ऀ-ॿ]+", targets)) == set(words.values())


def test_nothing_is_made_up_that_the_data_would_not_copy():
    pairs = [Pair(f"Tom has {n} cats.", "У Тома семь кошек.") for n in range(20)]
    made_up, rng = MadeUpWords(pairs), random.Random(0)
    targets = "".join(made_up(pairs[0], rng).target for _ in range(200))
    assert not any(c.isascii() and c.isalnum() for c in targets) and "\ue000" in targets


@pytest.mark.parametrize(
    ("right", "tokenizer"),
    [
        ("我今天早上喝了一杯茶。", "zh"),
        ("私は毎朝お茶を飲みます。", "char"),
        ("ฉันดื่มชาทุกเช้า", "char"),
    ],
)
def test_one_wrong_character_does_not_score_zero(right, tokenizer):
    ours = [right[:-2] + "水" + right[-1]]
    metrics = translation_metrics(["x"], ours, [right])
    assert 50 < metrics["bleu"] == sacrebleu.corpus_bleu(ours, [[right]], tokenize=tokenizer).score
    assert translation_metrics(["x"], ours, [right], "13a")["bleu"] == 0


def test_exact_match_and_character_error_rate():
    metrics = translation_metrics(["x"] * 3, ["kitten", "", "ёж"], ["sitting", "ab", "ёж"])
    assert (metrics["exact_match"], metrics["character_error_rate"]) == (1 / 3, 5 / 11)


@pytest.mark.slow
def test_a_few_short_pairs_are_learned_with_no_option_but_the_time(tmp_path):
    task = ka.Translator()
    task.fit(inflections(400), epochs=6, run_folder=tmp_path, verbose=False)
    assert task.evaluate(inflections(100, seed=1))["exact_match"] > 0.8
    more = ka.Translator()
    more.fit([("ёж N;NOM;PL", "ёжы")] * 200, start_from=tmp_path, epochs=1, verbose=False)
    assert more.explain("ёж N;NOM;PL")["source_tokens"][:3] == ["▁", "ё", "ж"]
    assert more.translate("ёж N;NOM;PL") == "ёжы"
