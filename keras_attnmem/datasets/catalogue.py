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
    """A data set's splits by name. `files` holds what else `fit` takes, such as `candidates`."""

    files: dict[str, Any]

    def __missing__(self, split: str) -> tf.data.Dataset:
        raise checks.refuse("split", f"one of {', '.join(self)}", split)


def load(name: str, directory: FilePath | None = None) -> Splits:
    """Prepares a data set once, under `$TFDS_DATA_DIR`, and returns its splits.

    An example is a dict of features. Those of a translation set become `source` and `target`.

    Args:
        name: as tensorflow-datasets spells it, such as `"babi/qa1"`, `"multi30k/en-fr"`, `"ptb"`
            or `"ted_hrlr_translate/pt_to_en"`.
        directory: where to look for the files before downloading them.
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
