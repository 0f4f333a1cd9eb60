"""bAbI, dialog bAbI, Multi30k, the Penn Treebank and BANKING77, through the library's readers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from keras_attnmem.data import read_dialogs, read_pairs, read_stories, read_table
from keras_attnmem.data.corpus import as_lines
from keras_attnmem.data.dialogs import as_candidates, as_facts
from keras_attnmem.datasets.file_builder import FileBuilder, Source

Examples = Iterable[dict[str, Any]]


def _configs(names: Iterable[str]) -> list[Any]:
    return [tfds.core.BuilderConfig(name=name) for name in names]


def _fields(rows: Iterable[Any], names: tuple[str, ...]) -> Examples:
    return (dict(zip(names, row, strict=False)) for row in rows)


class Babi(FileBuilder):
    """The 20 bAbI tasks, v1.2: `qa1` to `qa20`, and with 10,000 questions `qa1-10k` and so on.

    A tensorflow-datasets builder with the splits `train` and `test`, and the text features
    `story`, `question` and `answer`.

    Args:
        config: The task, such as `"qa2"` or `"qa2-10k"`. Defaults to `"qa1"`.
        data_dir: Folder of the prepared data. Defaults to `$TFDS_DATA_DIR`, or else
            `~/tensorflow_datasets`.

    Example:

    ```python
    splits = keras_attnmem.datasets.load("babi/qa2")
    ```
    """

    BUILDER_CONFIGS = _configs(f"qa{n}{size}" for size in ("", "-10k") for n in range(1, 21))
    URL = "http://www.thespermwhale.com/jaseweston/babi/tasks_1-20_v1-2.tar.gz"
    HOMEPAGE = "https://github.com/facebookarchive/bAbI-tasks"
    CITATION = (
        "Weston, Bordes, Chopra, Rush, van Merriënboer, Joulin and Mikolov 2015. "
        "Towards AI-Complete Question Answering: A Set of Prerequisite Toy Tasks."
    )
    LICENSE = "CC BY 3.0"
    FIELDS = ("story", "question", "answer")

    def _sources(self) -> dict[str, list[Source]]:
        task, dash, size = self.builder_config.name.partition("-")
        return {
            split: [Source(self.URL, f"en{dash}{size}/{task}_*_{split}.txt")]
            for split in ("train", "test")
        }

    def _read(self, *paths: Path) -> Examples:
        return _fields(read_stories(paths[0]), self.FIELDS)


class DialogBabi(FileBuilder):
    """Dialog bAbI, `task1` to `task6`, an example for each response. Tasks 1 to 5 also have the
    split `test_oov`. The metadata holds the `candidates` and the knowledge base, `kb`.

    A tensorflow-datasets builder with the splits `train`, `validation` and `test`, and the text
    features `history`, `message` and `response`.

    Args:
        config: The task, such as `"task5"`. Defaults to `"task1"`.
        data_dir: Folder of the prepared data. Defaults to `$TFDS_DATA_DIR`, or else
            `~/tensorflow_datasets`.

    Example:

    ```python
    splits = keras_attnmem.datasets.load("dialog_babi/task5")
    ```
    """

    BUILDER_CONFIGS = _configs(f"task{n}" for n in range(1, 7))
    URL = "http://parl.ai/downloads/dialog_babi/dialog_babi.tar.gz"
    HOMEPAGE = "https://arxiv.org/abs/1605.07683"
    CITATION = (
        "Bordes, Boureau and Weston 2017. Learning End-to-End Goal-Oriented Dialog. "
        "Task 6 derives from DSTC2, by Henderson, Thomson and Williams 2014."
    )
    LICENSE = "CC BY 3.0"
    FIELDS = ("history", "message", "response")

    def _sources(self) -> dict[str, list[Source]]:
        task = self.builder_config.name
        ends = {"train": "trn", "validation": "dev", "test": "tst"}
        if task == "task6":
            shared = ["task6-dstc2-candidates", "task6-dstc2-kb"]
        else:
            shared, ends["test_oov"] = ["candidates", "kb-all"], "tst-OOV"
        return {
            split: [
                Source(self.URL, f"dialog-babi-{name}.txt") for name in (f"{task}-*-{end}", *shared)
            ]
            for split, end in ends.items()
        }

    def _read(self, *paths: Path) -> Examples:
        self.info.metadata.update(candidates=as_candidates(paths[1]), kb=as_facts(paths[2]))
        return _fields(read_dialogs(paths[0]), self.FIELDS)


class Multi30k(FileBuilder):
    """Image captions in English, French and German, raw. `en-fr` translates English to French.
    The test split is test2016.

    A tensorflow-datasets builder with the splits `train`, `validation` and `test`, and a text
    feature for each of the two languages. `load` renames those to `source` and `target`.

    Args:
        config: `"en-fr"`, `"en-de"`, `"fr-en"` or `"de-en"`. Defaults to `"en-fr"`.
        data_dir: Folder of the prepared data. Defaults to `$TFDS_DATA_DIR`, or else
            `~/tensorflow_datasets`.

    Example:

    ```python
    splits = keras_attnmem.datasets.load("multi30k/en-de")
    ```
    """

    BUILDER_CONFIGS = _configs(["en-fr", "en-de", "fr-en", "de-en"])
    URL = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw"
    HOMEPAGE = "https://github.com/multi30k/dataset"
    CITATION = (
        "Elliott, Frank, Sima'an and Specia 2016. Multi30K: Multilingual English-German Image "
        "Descriptions. French: Elliott, Frank, Barrault, Bougares and Specia 2017."
    )
    LICENSE = "No licence file. Its publishers allow non-commercial research and education."

    @property
    def _languages(self) -> tuple[str, str]:
        return tuple(self.builder_config.name.split("-"))

    def _features(self) -> tuple[Any, tuple[str, str]]:
        return tfds.features.Translation(self._languages), self._languages

    def _sources(self) -> dict[str, list[Source]]:
        names = {"train": "train", "validation": "val", "test": "test_2016_flickr"}
        return {
            split: [Source(f"{self.URL}/{name}.{language}.gz") for language in self._languages]
            for split, name in names.items()
        }

    def _read(self, *paths: Path) -> Examples:
        return _fields(read_pairs(*paths), self._languages)


class Ptb(FileBuilder):
    """Mikolov's split of the Penn Treebank: a tokenised sentence for each example.

    A tensorflow-datasets builder with the splits `train`, `validation` and `test`, and the feature
    `text`.

    Args:
        data_dir: Folder of the prepared data. Defaults to `$TFDS_DATA_DIR`, or else
            `~/tensorflow_datasets`.

    Example:

    ```python
    splits = keras_attnmem.datasets.load("ptb")
    ```
    """

    URL = "http://www.fit.vutbr.cz/~imikolov/rnnlm/simple-examples.tgz"
    HOMEPAGE = "http://www.fit.vutbr.cz/~imikolov/rnnlm/"
    CITATION = (
        "Marcus, Santorini and Marcinkiewicz 1993. Building a Large Annotated Corpus of English: "
        "The Penn Treebank. Split by Mikolov."
    )
    LICENSE = "No licence file. It derives from LDC99T42, so assume no right to redistribute it."
    FIELDS = ("text",)

    def _sources(self) -> dict[str, list[Source]]:
        names = {"train": "train", "validation": "valid", "test": "test"}
        return {split: [Source(self.URL, f"ptb.{name}.txt")] for split, name in names.items()}

    def _read(self, *paths: Path) -> Examples:
        return ({"text": line.strip()} for line in as_lines(paths[0]))


class Banking77(FileBuilder):
    """Questions to a bank, each with one of 77 intents as its response.

    A tensorflow-datasets builder with the splits `train` and `test`, and the text features
    `message` and `response`.

    Args:
        data_dir: Folder of the prepared data. Defaults to `$TFDS_DATA_DIR`, or else
            `~/tensorflow_datasets`.

    Example:

    ```python
    splits = keras_attnmem.datasets.load("banking77")
    ```
    """

    URL = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data"
    HOMEPAGE = "https://github.com/PolyAI-LDN/task-specific-datasets"
    CITATION = (
        "Casanueva, Temčinas, Gerz, Henderson and Vulić 2020. "
        "Efficient Intent Detection with Dual Sentence Encoders."
    )
    LICENSE = "CC BY 4.0"
    FIELDS = ("message", "response")

    def _sources(self) -> dict[str, list[Source]]:
        return {split: [Source(f"{self.URL}/{split}.csv")] for split in ("train", "test")}

    def _read(self, *paths: Path) -> Examples:
        return _fields(read_table(paths[0], "text", "category"), self.FIELDS)
