"""`demo`: from generated stories to an export that answers raw text."""

import sys
import tempfile
from pathlib import Path

from keras_attnmem.cli.display import print_hops
from keras_attnmem.data import generate_stories
from keras_attnmem.serving.session import run_in_session
from keras_attnmem.serving.signature import as_rows
from keras_attnmem.tasks.qa.inference import unpadded
from keras_attnmem.tasks.qa.task import QuestionAnswerer

QUESTIONS = {
    "Where is Ada?": "Ada went to the garden. Bruno moved to the attic. Ada walked to the café.",
    "Where is the violin?": (
        "Zoë went to the cellar. Chen moved to the kitchen. Zoë picked up the violin. "
        "Zoë walked to the music room. Chen went to the garden."
    ),
    "WHERE IS THE KEY, please?": (
        "Bruno went to the attic! Bruno took the key! Ada moved to the cellar!"
    ),
    "Where is the kazoo?": (
        "Imogen went to the boathouse. Imogen took the kazoo. Chen moved to the attic."
    ),
}


def run_demo(out: str | None) -> None:
    """Trains, exports, and prints what the export attends to. Files stay only if `out` is given."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch)
        print("Training a memory network on 2,000 generated stories.", file=sys.stderr)
        task = QuestionAnswerer()
        task.fit(generate_stories(2000), epochs=10, run_folder=folder / "run")
        accuracy = task.evaluate(generate_stories(1000, seed=1))["accuracy"]
        print(f"Accuracy on 1,000 new stories: {accuracy:.1%}")
        version = task.export(folder / "export")
        print(f"Asking the SavedModel{f' in {version}' if out else ''}, with raw text:\n")
        request = {"story": list(QUESTIONS.values()), "question": list(QUESTIONS)}
        reply = run_in_session(version, {"explain": request})["explain"]
        for question, row in zip(QUESTIONS, as_rows(reply), strict=True):
            print_hops(question, unpadded(row))
