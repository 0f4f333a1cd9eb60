"""The names of pretrained models. Nothing here loads Keras."""

import re
from pathlib import PureWindowsPath

RECOMMENDED_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RECOMMENDED_READER = "deepset/tinyroberta-squad2"
_HUB_NAME = r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?"


def shown_name(name: str) -> str:
    """What others are told. A model in a folder is shown by the folder's name alone."""
    return name if re.fullmatch(_HUB_NAME, name) else PureWindowsPath(name).name
