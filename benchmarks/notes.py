"""The default question answerer on generated delivery notes, tested on new names and numbers.

python benchmarks/notes.py [--renaming off]
"""

import argparse

from keras_attnmem import QuestionAnswerer
from keras_attnmem.data import generate_notes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--renaming", choices=["on", "off"])
answerer = QuestionAnswerer(renaming=parser.parse_args().renaming)
log = answerer.fit(generate_notes(3000), budget_minutes=5)["log"]
print(f"Trained for {log[-1]['seconds']:.0f} s")
for has_new_words in (False, True):
    print(f"New words: {has_new_words}.", answerer.evaluate(generate_notes(1000, 7, has_new_words)))
