"""Rebuilds the SavedModels in this folder, from generated data alone."""

import shutil
from pathlib import Path

from keras_attnmem import AlgorithmLearner, QuestionAnswerer, data

HERE = Path(__file__).parent

answerer = QuestionAnswerer()
answerer.fit(data.generate_stories(4000))
copier = AlgorithmLearner(task="copy", cell="dnc")
copier.fit()
for name, task in {"qa": answerer, "copy": copier.with_memory_size(128)}.items():
    shutil.rmtree(HERE / name, ignore_errors=True)
    print(task.export(HERE / name))
