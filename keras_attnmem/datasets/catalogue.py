"""Any data set of tensorflow-datasets, in the form that the tasks take."""

import contextlib
import difflib
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_datasets as tfds

from keras_attnmem import checks
from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError


class Splits(dict[str, tf.data.Dataset]):
    """What `load` returns: a dict from each split's name to its `tf.data.Dataset`.

    Asking for a split that does not exist raises an `InputError` that lists those which do.

    Attributes:
        files: The other data that `fit` takes as keyword arguments, such as the `candidates` and
            the `kb` of a dialog dataset. Empty for most datasets.
    """

    files: dict[str, Any]

    def __missing__(self, split: str) -> tf.data.Dataset:
        raise checks.refuse("split", f"one of {', '.join(self)}", split)


def load(name: str, directory: FilePath | None = None) -> Splits:
    """Prepares a dataset once, under `$TFDS_DATA_DIR`, and returns its splits.

    Args:
        name: The name as tensorflow-datasets spells it, such as `"babi/qa1"`, `"multi30k/en-fr"`,
            `"ptb"` or `"ted_hrlr_translate/pt_to_en"`.
        directory: Folder to search for the files before downloading them. Defaults to `None`.

    Returns:
        `Splits`, with an unbatched `tf.data.Dataset` for each split. An example is a dict of
            features. Those of a translation dataset are renamed to `source` and `target`.

    Raises:
        InputError: If the name is unknown, or the dataset cannot be downloaded or prepared.

    Example:

    ```python
    splits = keras_attnmem.datasets.load("dialog_babi/task1")
    agent = keras_attnmem.DialogAgent()
    agent.fit(splits["train"], validation_data=splits["validation"], **splits.files)
    agent.evaluate(splits["test"])
    ```
    """
    if directory is not None and not Path(directory).is_dir():
        raise checks.refuse("directory", "a folder that exists", str(directory))
    try:
        builder = _builder(name)
        with contextlib.redirect_stdout(sys.stderr):
            config = tfds.download.DownloadConfig(manual_dir=directory, try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
        splits = Splits(builder.as_dataset())
    except InputError:
        raise
    except Exception as error:  # The catalogue's builders share no class of errors.
        raise InputError(f"tensorflow-datasets cannot prepare {name}: {error}") from error
    splits.files = dict(builder.info.metadata or {})
    if isinstance(builder.info.features, tfds.features.Translation):
        source, target = builder.info.supervised_keys or builder.info.features.languages[:2]
        for split, rows in splits.items():
            splits[split] = rows.map(lambda row: {"source": row[source], "target": row[target]})
    return splits


def _builder(name: str) -> Any:
    known = tfds.list_builders(with_community_datasets=False)
    family, _, config = name.partition("/")
    if family not in known:
        near = difflib.get_close_matches(family, known) or ["babi/qa1"]
        raise checks.refuse("dataset", f"a data set such as {' or '.join(near)}", name)
    builder = tfds.builder_cls(family)
    if config and config not in builder.builder_configs:
        names = [f"{family}/{each}" for each in builder.builder_configs] or [family]
        raise checks.refuse("dataset", f"one of {', '.join(names[:40])}", name)
    return builder(config=config or None)
