"""Rebuilds the SavedModels in this folder, or those named, from generated data alone."""

import shutil
import sys
from pathlib import Path

from shrink import shrink

import keras_attnmem as ka
from keras_attnmem import data

CITIES = ["Oslo", "Rome", "Lima", "Cairo", "Hanoi", "Quito"]
WAYS_TO_ASK = ["How do I {}?", "I want to {}.", "Help me {}, please.", "Can I {}?", "{}"]
HELP = {
    "reset my password": "Choose 'Forgot password' when you sign in.",
    "track my order": "Your orders are under Account.",
    "return an item": "Print a label under Returns.",
    "change my address": "Edit it under Account, then Addresses.",
}


def qa():
    task = ka.QuestionAnswerer()
    task.fit(data.generate_stories(2000), epochs=10)
    return task


def translate():
    task = ka.Translator(units=24, embedding_size=24, dropout=0.1, learning_rate=0.01)
    task.fit(data.generate_pairs(3000), epochs=16)
    return task


def respond():
    task = ka.Responder(units=16)
    task.fit([(way.format(wish), reply) for wish, reply in HELP.items() for way in WAYS_TO_ASK])
    return task


def dialog():
    task = ka.DialogAgent(units=16, learning_rate=0.01)
    task.fit(data.generate_dialogs(400, CITIES), kb=[("trips", "city", city) for city in CITIES])
    return task


def lm():
    task = ka.LanguageModel(model="attention", tokens="words", units=32, embedding_size=32)
    task.fit([pair.source for pair in data.generate_pairs(3000)], epochs=8)
    return task


def copy():
    task = ka.AlgorithmLearner(task="copy", cell="dnc")
    task.fit()
    return task.with_memory_size(48)


for train in (qa, translate, respond, dialog, lm, copy):
    if train.__name__ in (sys.argv[1:] or [train.__name__]):
        trained, folder = train(), Path(__file__).parent / train.__name__
        shutil.rmtree(folder, ignore_errors=True)
        shrink(trained.export(folder))
