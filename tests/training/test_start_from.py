"""Going on from a trained task."""

import json

import keras
import numpy as np
import pytest

import keras_attnmem as ka
from keras_attnmem.data import generate_dialogs, generate_stories
from keras_attnmem.models.linear_start import set_linear
from tests.helpers import FIXTURES, INPUTS, assert_close, slow
from tests.storage.unfinished_runs import PAIRS, RUNS

TRAINED = FIXTURES / "unfinished-runs"
NEW_DATA = {
    "qa": [(f"Quetzal flew. {s}", q, a) for s, q, a, _ in generate_stories(60, seed=1)],
    "translate": [(f"{source} Ж", target) for source, target in PAIRS[:20]],
    "respond": [(f"quetzal {source}", "New.") for source, _ in PAIRS[:20]],
    "dialog": [("", "quetzal", "A new response."), ("", "hello", "Another.")],
    "lm": ["quetzal le chat"] * 40,
    "algorithm": None,
}


@pytest.mark.parametrize("name", [n if n in ("lm", "respond") else slow(n) for n in NEW_DATA])
def test_training_begins_at_its_weights_and_names_what_its_vocabulary_lacks(name, caplog, tmp_path):
    source, task, first = ka.load(TRAINED / name), RUNS[name][0](), []
    watch = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: first.extend(task.model.get_weights())
    )
    options = {"epochs": 1, "run_folder": tmp_path, "callbacks": [watch], "verbose": False}
    task.fit(NEW_DATA[name], start_from=TRAINED / name, **options)
    assert_close(first, source.model.get_weights(), 0)
    assert task.settings == source.settings
    weights = ka.load(tmp_path).model.get_weights()
    assert any(not np.array_equal(a, b) for a, b in zip(first, weights, strict=True))
    if NEW_DATA[name]:
        assert "does not cover" in caplog.text
        assert ("'Ж'" if name == "translate" else "'quetzal'") in caplog.text


@pytest.mark.integration
def test_a_start_saved_in_linear_start_gets_its_softmax_and_warns_of_longer_stories(caplog):
    task = ka.load(TRAINED / "qa")
    set_linear(task.model, True)
    rows = [("Ada went home. " * 30 + s, q, a) for s, q, a in NEW_DATA["qa"]]
    task.fit(rows, start_from=task, epochs=1, verbose=False)
    assert not any(switch.numpy() for switch in task.model.non_trainable_weights)
    assert "sentences of a story, and the new data has up to" in caplog.text


@pytest.mark.integration
def test_a_translator_learns_to_write_a_character_that_is_common_in_the_new_data(tmp_path):
    task = ka.Translator(learning_rate=0.1, dropout=0)
    pairs = [("The cat.", "Жук")] * 200
    task.fit(pairs, start_from=TRAINED / "translate", epochs=3, run_folder=tmp_path, verbose=False)
    assert ka.load(tmp_path).translate("The cat.") == "Жук"


@pytest.mark.slow
def test_the_command_resumes_only_from_the_same_start(command, tmp_path):
    train = "train", "lm", "--train", INPUTS / "corpus-tiny.txt", "--epochs", 1, "--out", tmp_path
    status, _, errors = command(*train, "--from", TRAINED / "lm", "--learning-rate", 0.001)
    assert status == 0, errors
    settings = json.loads((tmp_path / "settings.json").read_text())["settings"]
    assert (settings["units"], settings["learning_rate"]) == (4, 0.001)
    assert command(*train, "--from", TRAINED / "lm", "--learning-rate", 0.001)[0] == 0
    assert "start_from" in command(*train, "--from", tmp_path, "--learning-rate", 0.001)[2]


def test_a_task_goes_on_from_itself_and_otherwise_says_that_it_starts_again(caplog):
    task, text = ka.load(TRAINED / "lm"), ["un quetzal"] * 20
    words = set(task.next_words())
    task.fit(text, epochs=1, start_from=task, verbose=False)
    assert set(task.next_words()) == words and "starts again" not in caplog.text
    task.fit(text, epochs=1, verbose=False)
    assert "quetzal" in task.next_words() and "start_from=task" in caplog.text


@pytest.mark.parametrize(
    ("task", "data", "source", "message"),
    [
        (ka.Translator(units=8), PAIRS, TRAINED / "translate", "`units` cannot change to 8"),
        (ka.Translator(), PAIRS, TRAINED / "lm", "cannot start from one of the kind 'lm'"),
        (ka.Translator(), PAIRS, ka.Translator(), "is not trained"),
        (ka.Translator(), PAIRS, 3, "`start_from` must be"),
        (ka.LanguageModel(), ["a"], FIXTURES / "format-1/lm-ngram.keras", "keeps no counts"),
        (ka.QuestionAnswerer(), [("A.", "B?", "moon")], TRAINED / "qa", "cannot give.*'moon'"),
    ],
)
def test_what_cannot_go_on_is_refused(task, data, source, message, tmp_path):
    settings = task.settings
    with pytest.raises(ka.InputError, match=message):
        task.fit(data, start_from=source, run_folder=tmp_path / "run")
    assert task.settings == settings and not list(tmp_path.iterdir())


@pytest.mark.integration
def test_a_dialog_agent_takes_new_entities_of_the_relations_that_it_knows():
    agent, kb = ka.DialogAgent(units=4, num_hops=1), [("inn", "city", "Oslo")]
    agent.fit(generate_dialogs(3, ["Oslo"]), kb=kb, epochs=1, verbose=False)
    options = {"start_from": agent, "epochs": 1, "verbose": False}
    with pytest.raises(ka.InputError, match="no values of the relation 'price'"):
        agent.fit(generate_dialogs(3, ["Lima"]), kb=[("inn", "price", "low")], **options)
    agent.fit(generate_dialogs(3, ["Lima"]), kb=[("pub", "city", "Lima")], **options)
    assert agent._metadata["features"]["entities"] == ["inn", "oslo", "pub", "lima"]
    assert all(city in " ".join(agent._metadata["candidates"]) for city in ("Oslo", "Lima"))
