"""The supported releases of TF Serving, and what each links. This imports no TensorFlow."""

import functools
import tomllib
from importlib import resources

SERVER_VERSIONS = ("2.19", "2.20")
NEWEST = SERVER_VERSIONS[-1]
WITH_ICU_DATA = ("2.19",)
"""The releases whose build files link ICU's tables for NFKC and case folding."""


@functools.cache
def linked_ops(server_version: str) -> frozenset[str]:
    """The names of the ops in the stock server of that release."""
    text = resources.files(__package__).joinpath("server_ops.toml").read_text("utf-8")
    ops = tomllib.loads(text)
    return frozenset(ops["common"].split() + ops["further"][server_version].split())
